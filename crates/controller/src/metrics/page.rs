//! Series, and how they are named on the page.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::{Metric, Registry};
use quotum_control::Control;
use quotum_reconcile::{Gauge, Name};

use super::Subject;

pub type Labels = Vec<(String, String)>;
/// A subject's series, by name and labels. The labels that name a queue come from the subject.
pub type Series<T> = BTreeMap<(&'static str, Labels), T>;
type Family = Vec<(Labels, Box<dyn Metric>)>;

pub fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Labels {
    pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    #[default]
    Prometheus,
    OpenMetrics,
}

impl Format {
    /// The format for an `Accept` header. A client that takes both gets the one that Kueue serves, since Prometheus 2
    /// stores the bucket `le="1"` as `le="1.0"` if it comes as OpenMetrics.
    pub fn accepted_by(header: &str) -> Self {
        let takes = |wanted: &[&str]| {
            header.split(',').any(|range| {
                let mut parts = range.split(';').map(str::trim);
                parts
                    .next()
                    .is_some_and(|it| wanted.iter().any(|type_| it.eq_ignore_ascii_case(type_)))
                    && !parts
                        .any(|it| it.strip_prefix("q=").is_some_and(|it| it.parse() == Ok(0.0)))
            })
        };
        match takes(&["application/openmetrics-text"]) && !takes(&["text/plain", "text/*"]) {
            true => Self::OpenMetrics,
            false => Self::Prometheus,
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Prometheus => prometheus_text::CONTENT_TYPE,
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

/// The families, by their name and whether they are counters. Kueue has a gauge and a counter of one name.
#[derive(Debug, Default)]
pub struct Page(BTreeMap<(String, bool), Family>);

impl Page {
    pub(super) fn add_series<T, M: Metric>(
        &mut self,
        control: &Control,
        all: &BTreeMap<Subject, Series<T>>,
        role: &str,
        to_metric: impl Fn(&T) -> M,
    ) {
        for (subject, series) in all {
            let custom = subject
                .key()
                .map(|it| control.metric_subjects().custom_labels(&it, control.configuration()));
            for ((name, own_labels), value) in series {
                let (prefix, mut labels) = describe(subject, name);
                labels.extend(own_labels.iter().cloned());
                labels
                    .extend((*name != "build_info").then(|| ("replica_role".into(), role.into())));
                labels.extend(custom.iter().flatten().cloned());
                self.push(format!("{prefix}{name}"), labels, to_metric(value));
            }
        }
    }

    pub fn add(&mut self, gauges: Vec<Gauge>) {
        for Gauge { name, labels: own, value } in gauges {
            let own = labels(own.iter().map(|(name, value)| (*name, &**value)));
            self.push(name.into(), own, ConstGauge::new(value));
        }
    }

    fn push(&mut self, name: String, labels: Labels, metric: impl Metric) {
        let is_counter = metric.metric_type() == MetricType::Counter;
        self.0.entry((name, is_counter)).or_default().push((labels, Box::new(metric)));
    }

    pub fn into_text(self, format: Format) -> Result<String, fmt::Error> {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(Encoded(self, format)));
        match format {
            Format::Prometheus => prometheus_text::encode(&mut text, &registry)?,
            Format::OpenMetrics => text::encode(&mut text, &registry)?,
        }
        Ok(text)
    }
}

fn describe(subject: &Subject, name: &str) -> (&'static str, Labels) {
    let namespaced = |it: &Name| labels([("name", &*it.name), ("namespace", &it.namespace)]);
    match subject {
        Subject::Controller if name.starts_with("quotum_") => ("", Vec::new()),
        Subject::Controller => ("kueue_", Vec::new()),
        Subject::Cohort(cohort) => ("kueue_cohort_", labels([("cohort", &**cohort)])),
        Subject::ClusterQueue(queue) if name == "preempted_workloads" => {
            ("kueue_", labels([("preempting_cluster_queue", &**queue)]))
        }
        Subject::ClusterQueue(queue) => ("kueue_", labels([("cluster_queue", &**queue)])),
        Subject::LocalQueue(it) => ("kueue_local_queue_", namespaced(it)),
        Subject::GpuQuota(it) => ("quotum_gpu_quota_", namespaced(it)),
    }
}

#[derive(Debug)]
struct Encoded(Page, Format);

impl Collector for Encoded {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        let Self(Page(families), format) = self;
        for ((name, is_counter), series) in families {
            let Some((_, first)) = series.first() else { continue };
            let help = name.split('_').skip(1).collect::<Vec<_>>().join(" ");
            // OpenMetrics would take the gauge and the counter for one family, unless the gauge has no type.
            let has_twin = !is_counter && families.contains_key(&(name.clone(), true));
            let type_ = if has_twin && *format == Format::OpenMetrics {
                MetricType::Unknown
            } else {
                first.metric_type()
            };
            let mut family = page.encode_descriptor(name, &help, None, type_)?;
            for (labels, metric) in series {
                metric.encode(family.encode_family(labels)?)?;
            }
        }
        Ok(())
    }
}
