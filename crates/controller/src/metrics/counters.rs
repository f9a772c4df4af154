//! Counters and histograms, from the milestones of Workloads and the cycles of the engine.

use std::time::Duration;

use jiff::SignedDuration;
use prometheus_client::metrics::histogram::Histogram;
use quotum_api::config::Gate;
use quotum_control::{Control, Milestone, Reached};
use quotum_engine::Decision;

use super::page::{Labels, labels};
use super::{Metrics, Subject};

impl Metrics {
    pub fn count_cycle(&mut self, decisions: &[Decision], took: Duration) {
        let any_reserved = decisions.iter().any(|it| matches!(it, Decision::Reserved(_)));
        let result = labels([("result", if any_reserved { "success" } else { "inadmissible" })]);
        let (own, took) = (&[Subject::Controller], took.try_into().unwrap_or_default());
        self.count(own, "admission_attempts", &result);
        self.time(own, "admission_attempt_duration_seconds", &result, took);
    }

    pub fn count_milestones(&mut self, control: &mut Control) {
        for milestone in control.take_milestones() {
            if matches!(milestone.reached, Reached::Admitted { .. }) {
                let cohorts = control.cohorts_above(&milestone.cluster_queue);
                let cohorts: Vec<_> = cohorts.map(|it| Subject::Cohort(it.into())).collect();
                let class = labels([("priority_class", &*milestone.priority_class)]);
                self.count(&cohorts, "subtree_admitted_workloads", &class);
            }
            self.count_milestone(milestone, control);
        }
        // A queue that is made again before the next scrape starts from nothing too.
        for subject in control.take_deleted_queues().into_iter().filter_map(Subject::of) {
            self.counters.remove(&subject);
            self.histograms.remove(&subject);
        }
    }

    fn count_milestone(&mut self, milestone: Milestone, control: &Control) {
        let Milestone { cluster_queue, local_queue, priority_class, reached } = milestone;
        let configuration = control.configuration();
        let is_selected = configuration.has_local_queue_metrics()
            && control.metric_subjects().is_selected(&local_queue);
        let both = [Subject::ClusterQueue(cluster_queue), Subject::LocalQueue(local_queue)];
        let (queue, queues) = (&both[..1], &both[..1 + usize::from(is_selected)]);
        let class = labels([("priority_class", &*priority_class)]);
        match reached {
            Reached::Created { .. }
                if !configuration.is_on(Gate::MetricForWorkloadCreationLatency) => {}
            Reached::Created { job_kind, after_job } => {
                let (own, kind) = (&[Subject::Controller], labels([("job_kind", job_kind)]));
                self.time(own, "workload_creation_latency_seconds", &kind, after_job);
            }
            Reached::Reserved { waited } => {
                self.count(queues, "quota_reserved_workloads", &class);
                self.time(queues, "quota_reserved_wait_time_seconds", &class, waited);
            }
            Reached::Admitted { waited, for_checks } => {
                self.count(queues, "admitted_workloads", &class);
                self.time(queues, "admission_wait_time_seconds", &class, waited);
                if let Some(waited) = for_checks {
                    self.time(queues, "admission_checks_wait_time_seconds", &class, waited);
                }
            }
            Reached::Ready { waited, since_admitted } => {
                self.time(queues, "ready_wait_time_seconds", &class, waited);
                self.time(queues, "admitted_until_ready_wait_time_seconds", &class, since_admitted);
            }
            Reached::Evicted { reason, cause, is_first, was_ready } => {
                let why = labels([("reason", &*reason), ("underlying_cause", &*cause)]);
                if let Some(ready) = was_ready {
                    self.time(queue, "pods_ready_to_evicted_time_seconds", &why, ready);
                }
                let labels = [why, class].concat();
                self.count(queues, "evicted_workloads", &labels);
                if is_first {
                    self.count(queue, "evicted_workloads_once", &labels);
                }
            }
            Reached::Preempted { by_queue, reason } => {
                let preemptor = &[Subject::ClusterQueue(by_queue.into())];
                self.count(preemptor, "preempted_workloads", &labels([("reason", &*reason)]));
            }
            Reached::Released { reason, since_evicted } => {
                let reason = labels([("reason", &*reason)]);
                self.time(queue, "workload_eviction_latency_seconds", &reason, since_evicted);
            }
            Reached::Ungated { gate, is_group, since_admitted } => {
                let labels = labels([("name", gate), ("is_group", &is_group.to_string())]);
                self.time(queue, "pod_scheduling_gate_removal_seconds", &labels, since_admitted);
            }
            Reached::Recovered { after } => {
                self.time(queues, "workload_recovery_wait_time_seconds", &class, after);
            }
            Reached::Finished { ran } => {
                self.count(queues, "finished_workloads", &class);
                if let Some(ran) = ran {
                    self.time(queues, "execution_time_seconds", &class, ran);
                }
            }
        }
    }

    /// Adds one to a counter, whose name gains `_total` on the page.
    fn count(&mut self, subjects: &[Subject], name: &'static str, labels: &Labels) {
        for subject in subjects {
            let series = self.counters.entry(subject.clone()).or_default();
            *series.entry((name, labels.clone())).or_default() += 1;
        }
    }

    fn time(
        &mut self,
        subjects: &[Subject],
        name: &'static str,
        labels: &Labels,
        took: SignedDuration,
    ) {
        for subject in subjects {
            let series = self.histograms.entry(subject.clone()).or_default();
            let empty = || Histogram::new(bounds(subject, name));
            let histogram = series.entry((name, labels.clone())).or_insert_with(empty);
            histogram.observe(took.as_secs_f64().max(0.0));
        }
    }
}

/// The bucket bounds of a histogram. They are Kueue's, since alerts name them.
fn bounds(subject: &Subject, name: &str) -> Vec<f64> {
    let doubling = |first: f64, count| (0..count).map(move |step| first * 2f64.powi(step));
    match (subject, name) {
        (_, "admission_attempt_duration_seconds" | "pod_scheduling_gate_removal_seconds") => {
            vec![0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0]
        }
        (_, "workload_creation_latency_seconds") => doubling(0.01, 11).collect(),
        (Subject::ClusterQueue(_), "admission_wait_time_seconds") => {
            [1.0].into_iter().chain(doubling(2.5, 15)).collect()
        }
        _ => [1.0].into_iter().chain(doubling(2.5, 13)).collect(),
    }
}
