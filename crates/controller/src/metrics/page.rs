//! Samples, and how they are named on the page.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use quotum_reconcile::{Gauge, Name};

use super::Subject;

pub type Labels = Vec<(&'static str, String)>;
/// Samples, by name and labels. The labels that name a queue come from the subject.
pub type Samples = BTreeMap<(&'static str, Labels), Sample>;

#[derive(Clone, Debug)]
pub enum Sample {
    Gauge(f64),
    /// A counter, whose name gains `_total`.
    Counter(u64),
    /// Each bucket's upper bound, and how many fell in that bucket alone.
    Histogram {
        sum: f64,
        buckets: Vec<(f64, u64)>,
    },
}

#[derive(Debug)]
pub struct Page(BTreeMap<String, Vec<(Labels, Sample)>>);

impl Page {
    pub(super) fn new<'a>(
        all: impl Iterator<Item = (&'a Subject, &'a Samples)>,
        role: &str,
    ) -> Self {
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for (subject, samples) in all {
            for ((name, own_labels), sample) in samples {
                let (prefix, mut labels) = describe(subject, name);
                labels.extend(own_labels.iter().cloned());
                labels.extend((*name != "build_info").then(|| ("replica_role", role.into())));
                families
                    .entry(format!("{prefix}{name}"))
                    .or_default()
                    .push((labels, sample.clone()));
            }
        }
        Self(families)
    }

    pub fn add(&mut self, gauges: Vec<Gauge>) {
        for Gauge { name, labels, value } in gauges {
            self.0.entry(name.into()).or_default().push((labels, Sample::Gauge(value)));
        }
    }

    pub fn into_text(self) -> Result<String, fmt::Error> {
        let (mut registry, mut page) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        text::encode(&mut page, &registry).map(|()| page)
    }
}

fn describe(subject: &Subject, name: &str) -> (&'static str, Labels) {
    let namespaced =
        |it: &Name| vec![("name", it.name.to_string()), ("namespace", it.namespace.to_string())];
    match subject {
        Subject::Controller if name.starts_with("quotum_") => ("", Vec::new()),
        Subject::Controller => ("kueue_", Vec::new()),
        Subject::Cohort(cohort) => ("kueue_cohort_", vec![("cohort", cohort.to_string())]),
        Subject::ClusterQueue(queue) if name == "preempted_workloads" => {
            ("kueue_", vec![("preempting_cluster_queue", queue.to_string())])
        }
        Subject::ClusterQueue(queue) => ("kueue_", vec![("cluster_queue", queue.to_string())]),
        Subject::LocalQueue(it) => ("kueue_local_queue_", namespaced(it)),
        Subject::GpuQuota(it) => ("quotum_gpu_quota_", namespaced(it)),
    }
}

impl Collector for Page {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        for (name, series) in &self.0 {
            let type_ = match series.first() {
                Some((_, Sample::Counter(_))) => MetricType::Counter,
                Some((_, Sample::Histogram { .. })) => MetricType::Histogram,
                _ => MetricType::Gauge,
            };
            let help = name.split('_').skip(1).collect::<Vec<_>>().join(" ");
            let mut family = page.encode_descriptor(name, &help, None, type_)?;
            for (labels, sample) in series {
                let mut line = family.encode_family(labels)?;
                match sample {
                    Sample::Gauge(value) => line.encode_gauge(value)?,
                    Sample::Counter(count) => {
                        line.encode_counter::<NoLabelSet, _, u64>(count, None)?;
                    }
                    Sample::Histogram { sum, buckets } => {
                        let count = buckets.iter().map(|(_, count)| count).sum();
                        line.encode_histogram::<NoLabelSet>(*sum, count, buckets, None)?;
                    }
                }
            }
        }
        Ok(())
    }
}
