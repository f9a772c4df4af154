//! Series, and how they are named on the page.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::{Metric, Registry};
use quotum_reconcile::{Gauge, Name};

use super::Subject;

pub type Labels = Vec<(&'static str, String)>;
/// A subject's series, by name and labels. The labels that name a queue come from the subject.
pub type Series<T> = BTreeMap<(&'static str, Labels), T>;
type Family = Vec<(Labels, Box<dyn Metric>)>;

#[derive(Debug, Default)]
pub struct Page(BTreeMap<String, Family>);

impl Page {
    pub(super) fn add_series<T, M: Metric>(
        &mut self,
        all: &BTreeMap<Subject, Series<T>>,
        role: &str,
        to_metric: impl Fn(&T) -> M,
    ) {
        for (subject, series) in all {
            for ((name, own_labels), value) in series {
                let (prefix, mut labels) = describe(subject, name);
                labels.extend(own_labels.iter().cloned());
                labels.extend((*name != "build_info").then(|| ("replica_role", role.into())));
                self.push(format!("{prefix}{name}"), labels, to_metric(value));
            }
        }
    }

    pub fn add(&mut self, gauges: Vec<Gauge>) {
        for Gauge { name, labels, value } in gauges {
            self.push(name.into(), labels, ConstGauge::new(value));
        }
    }

    fn push(&mut self, name: String, labels: Labels, metric: impl Metric) {
        self.0.entry(name).or_default().push((labels, Box::new(metric)));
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
            let Some((_, first)) = series.first() else { continue };
            let help = name.split('_').skip(1).collect::<Vec<_>>().join(" ");
            let mut family = page.encode_descriptor(name, &help, None, first.metric_type())?;
            for (labels, metric) in series {
                metric.encode(family.encode_family(labels)?)?;
            }
        }
        Ok(())
    }
}
