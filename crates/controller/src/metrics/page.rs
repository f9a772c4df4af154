//! Series, and how they are named on the page.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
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

    /// Adds a reconciler's series. One whose name ends in `_total` is a counter, and gets that ending back when encoded.
    pub fn add(&mut self, gauges: Vec<Gauge>) {
        for Gauge { name, labels: own, value } in gauges {
            let own = labels(own.iter().map(|(name, value)| (*name, &**value)));
            match name.strip_suffix("_total") {
                Some(family) => self.push(family.into(), own, ConstCounter::new(value)),
                None => self.push(name.into(), own, ConstGauge::new(value)),
            }
        }
    }

    fn push(&mut self, name: String, labels: Labels, metric: impl Metric) {
        let is_counter = metric.metric_type() == MetricType::Counter;
        self.0.entry((name, is_counter)).or_default().push((labels, Box::new(metric)));
    }

    pub fn into_text(self, format: Format) -> Result<String, fmt::Error> {
        let has_gauge = |name: &String| self.0.contains_key(&(name.clone(), false));
        let twins: Vec<_> = self
            .0
            .keys()
            .filter(|(name, is_counter)| *is_counter && has_gauge(name))
            .map(|(name, _)| name.clone())
            .collect();
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        match format {
            Format::Prometheus => prometheus_text::encode(&mut text, &registry)?,
            Format::OpenMetrics => {
                text::encode(&mut text, &registry)?;
                // OpenMetrics names a counter's family without `_total`, which would make it the gauge's.
                for name in twins {
                    text = rename_counter(&text, &name);
                }
            }
        }
        Ok(text)
    }
}

/// Makes a counter a family of no type, under the name of its samples.
fn rename_counter(text: &str, name: &str) -> String {
    let heading =
        |family: &str, type_| format!("# HELP {family} {}\n# TYPE {family} {type_}\n", help(name));
    text.replace(&heading(name, "counter"), &heading(&format!("{name}_total"), "unknown"))
}

fn help(name: &str) -> String {
    name.split('_').skip(1).collect::<Vec<_>>().join(" ")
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
        Subject::Budget(kind, name) => {
            ("quotum_budget_", labels([("kind", *kind), ("name", name)]))
        }
    }
}

impl Collector for Page {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        for ((name, _), series) in &self.0 {
            let Some((_, first)) = series.first() else { continue };
            let mut family =
                page.encode_descriptor(name, &help(name), None, first.metric_type())?;
            for (labels, metric) in series {
                metric.encode(family.encode_family(labels)?)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_metrics_goes_only_to_a_client_that_takes_no_plain_text() {
        let both =
            "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5,*/*;q=0.1";
        for header in ["", "*/*", "text/plain", both, "application/openmetrics-text;q=0"] {
            assert_eq!(Format::accepted_by(header), Format::Prometheus, "{header}");
        }
        for header in [
            "application/openmetrics-text; version=1.0.0",
            "Application/OpenMetrics-Text, text/plain; q=0",
        ] {
            assert_eq!(Format::accepted_by(header), Format::OpenMetrics, "{header}");
        }
    }

    #[test]
    fn a_gauge_and_a_counter_of_one_name_are_two_families() {
        let types = |format| {
            let mut page = Page::default();
            page.push("kueue_finished".into(), labels([("team", "a\"\n")]), ConstGauge::new(1.0));
            page.push("kueue_finished".into(), Vec::new(), ConstCounter::new(2u64));
            let text = page.into_text(format).unwrap();
            assert!(text.contains(r#"kueue_finished{team="a\"\n"} 1"#), "{text}");
            assert!(text.contains("kueue_finished_total 2"), "{text}");
            text.lines().filter_map(|it| it.strip_prefix("# TYPE ")).collect::<Vec<_>>().join(", ")
        };
        assert_eq!(types(Format::Prometheus), "kueue_finished gauge, kueue_finished_total counter");
        assert_eq!(
            types(Format::OpenMetrics),
            "kueue_finished gauge, kueue_finished_total unknown"
        );
    }
}
