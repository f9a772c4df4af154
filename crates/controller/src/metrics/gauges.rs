//! Gauges, read from a census.

use std::collections::BTreeMap;

use quotum_api::config::{Configuration, Gate};
use quotum_api::tensor_fusion::Measure;
use quotum_control::{BudgetStanding, Control, QueueCensus, to_quantity};
use quotum_engine::{Amount, Engine, FlavorResource, QueueId, QuotaNodeId, ResourceId};
use quotum_gpu_quota::QuotaFigures;

use super::Subject;
use super::page::{Series, labels};

type Samples = Series<f64>;

/// Reads the gauges. Every subject that exists has an entry.
pub(super) fn read(control: &Control) -> BTreeMap<Subject, Samples> {
    let configuration = control.configuration();
    let (engine, census) = (control.capacity(), control.census());
    let gauges = || Gauges { engine, configuration, samples: Samples::new() };
    let mut all = BTreeMap::from([(Subject::Controller, gauges().build())]);
    let mut below = BTreeMap::<_, Vec<_>>::new();
    for (id, queue) in &census.cluster_queues {
        let samples = gauges().cluster_queue(*id, queue);
        all.insert(Subject::ClusterQueue(engine.name_of(*id).into()), samples);
        engine.path(*id).skip(1).for_each(|cohort| below.entry(cohort).or_default().push(queue));
    }
    for id in census.cohorts.iter().filter(|_| configuration.is_on(Gate::MetricsForCohorts)) {
        let samples = gauges().cohort(*id, &below.remove(id).unwrap_or_default());
        all.insert(Subject::Cohort(engine.name_of(*id).into()), samples);
    }
    for (name, queue) in &census.local_queues {
        if queue.cluster_queue.is_none() {
            let mut own = gauges();
            own.unadmitted(queue, &[]);
            for (series, count) in own.samples {
                *all.entry(Subject::ClusterQueue(queue.cluster_queue_name.as_str().into()))
                    .or_default()
                    .entry(series)
                    .or_default() += count;
            }
        }
        if configuration.has_local_queue_metrics() && control.metric_subjects().is_selected(name) {
            all.insert(Subject::LocalQueue(name.clone()), gauges().local_queue(queue));
        }
    }
    for quota in control.limits().gpu_quotas() {
        all.insert(Subject::GpuQuota(quota.name.clone()), gauges().gpu_quota(&quota));
    }
    for budget in control.budgets() {
        all.insert(
            Subject::Budget(budget.kind.name(), budget.name.as_str().into()),
            gauges().budget(&budget),
        );
    }
    all
}

struct Gauges<'a> {
    engine: &'a Engine,
    configuration: &'a Configuration,
    samples: Samples,
}

impl<'a> Gauges<'a> {
    fn build(mut self) -> Samples {
        let platform = format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH);
        let version = concat!("quotum-", env!("CARGO_PKG_VERSION"));
        let labels = [("git_version", version), ("compiler", "rustc"), ("platform", &platform)];
        self.set("build_info", &labels, 1.0);
        self.samples
    }

    fn cluster_queue(mut self, id: QueueId, queue: &QueueCensus) -> Samples {
        self.workloads(queue);
        if self.configuration.is_on(Gate::MetricsForCohorts) {
            self.lineage("cluster_queue_info", id.into());
        }
        self.unadmitted(queue, &[]);
        self.set(
            "admission_cycle_preemption_skips",
            &[],
            self.engine.has_skipped_preemption(id).into(),
        );
        let status = match queue {
            QueueCensus { is_deleting: true, .. } => "terminating",
            QueueCensus { is_active: true, .. } => "active",
            _ => "pending",
        };
        for each in ["pending", "active", "terminating"] {
            self.set("cluster_queue_status", &[("status", each)], (each == status).into());
        }
        if !self.configuration.metrics.enable_cluster_queue_resources {
            return self.samples;
        }
        let (engine, spec) = (self.engine, self.engine.queue_spec(id));
        let cohort = ("cohort", spec.cohort.map_or("", |it| engine.name_of(it)));
        for (pair, quota) in &spec.quotas {
            for (name, amount) in [
                ("cluster_queue_resource_reservation", Some(queue.count.held(*pair))),
                ("cluster_queue_resource_usage", Some(queue.count.admitted.amount(*pair))),
                ("cluster_queue_nominal_quota", Some(quota.nominal)),
                ("cluster_queue_borrowing_limit", quota.borrowing_limit),
                ("cluster_queue_lending_limit", quota.lending_limit),
            ] {
                let [flavor, resource] = self.pair(*pair);
                let value = amount.map_or(f64::INFINITY, |it| self.value(pair.resource, it));
                self.set(name, &[cohort, flavor, resource], value);
            }
        }
        let covered = spec.quotas.iter().map(|(pair, _)| (pair.resource, Amount::ZERO));
        for (resource, amount) in covered.chain(queue.wanted.clone()) {
            let labels = [("resource", engine.resource_name(resource))];
            self.set("cluster_queue_resource_pending", &labels, self.value(resource, amount));
        }
        self.share("cluster_queue_weighted_share", &[cohort], id.into());
        self.samples
    }

    fn local_queue(mut self, queue: &QueueCensus) -> Samples {
        self.workloads(queue);
        let active = if queue.is_active { "True" } else { "False" };
        for each in ["True", "False", "Unknown"] {
            self.set("status", &[("active", each)], (each == active).into());
        }
        let engine = self.engine;
        let fed = [("cluster_queue", &*queue.cluster_queue_name)];
        self.unadmitted(queue, &fed);
        if let Some(usage) = queue.fair_sharing_usage {
            self.set("admission_fair_sharing_usage", &fed, usage);
        }
        for (pair, _) in queue.cluster_queue.iter().flat_map(|id| &engine.queue_spec(*id).quotas) {
            self.amount("resource_reservation", *pair, queue.count.held(*pair));
            self.amount("resource_usage", *pair, queue.count.admitted.amount(*pair));
        }
        self.samples
    }

    fn cohort(mut self, id: QuotaNodeId, queues: &[&QueueCensus]) -> Samples {
        self.lineage("info", id);
        self.share("weighted_share", &[], id);
        let admitted: i64 = queues.iter().map(|it| it.count.admitted.count).sum();
        self.set("subtree_admitted_active_workloads", &[], admitted as f64);
        for balance in self.engine.quota_usages(id) {
            let reserved = queues.iter().map(|it| it.count.held(balance.flavor_resource)).sum();
            for (name, amount) in
                [("subtree_quota", balance.quota), ("subtree_resource_reservations", reserved)]
            {
                // As in Kueue, an amount of nothing has no series.
                if amount.is_positive() {
                    self.amount(name, balance.flavor_resource, amount);
                }
            }
        }
        self.samples
    }

    fn workloads(&mut self, queue: &QueueCensus) {
        self.set("pending_workloads", &[("status", "active")], queue.active_workloads as f64);
        self.set(
            "pending_workloads",
            &[("status", "inadmissible")],
            queue.inadmissible_workloads() as f64,
        );
        self.set("reserving_active_workloads", &[], queue.count.holders() as f64);
        if queue.admitted_by_labels.is_empty() {
            self.set("admitted_active_workloads", &[], queue.count.admitted.count as f64);
        }
        for (labels, count) in &queue.admitted_by_labels {
            self.samples.insert(("admitted_active_workloads", labels.clone()), *count as f64);
        }
        self.set("finished_workloads", &[], queue.finished as f64);
    }

    fn unadmitted(&mut self, queue: &QueueCensus, labels: &[(&str, &str)]) {
        for ((reason, cause), count) in &queue.unadmitted {
            let labels = [labels, &[("reason", reason), ("underlying_cause", cause)]].concat();
            self.set("unadmitted_workloads", &labels, *count as f64);
        }
    }

    fn gpu_quota(mut self, quota: &QuotaFigures) -> Samples {
        for measure in Measure::ALL {
            let ceiling = quota.spec.ceiling(measure).map(|it| ("ceiling", it.into()));
            for (name, amount) in ceiling.into_iter().chain([("used", quota.used[measure])]) {
                self.set(name, &[("resource", measure.name())], measure.quantity(amount).to_f64());
            }
        }
        self.set("gated_pods", &[], quota.gated_pods as f64);
        self.samples
    }

    fn budget(mut self, it: &BudgetStanding) -> Samples {
        let terms = [("period", it.budget.period.name()), ("over_budget", it.over_budget.name())];
        self.set("info", &terms, 1.0);
        self.set("gpu_hours", &[], it.budget.hours());
        self.set("spent_gpu_hours", &[], it.spent.hours());
        self.set("committed_gpu_hours", &[], it.committed.hours());
        self.set("held_workloads", &[], it.held_workloads as f64);
        self.set("period_end_timestamp_seconds", &[], it.period.end.as_second() as f64);
        if let Some(at) = it.runs_out_at {
            self.set("runs_out_timestamp_seconds", &[], at.as_second() as f64);
        }
        self.samples
    }

    fn lineage(&mut self, name: &'static str, id: QuotaNodeId) {
        let engine = self.engine;
        let above: Vec<_> = engine.path(id).map(|it| engine.name_of(it)).collect();
        let is_lone_queue = name == "cluster_queue_info" && above.len() == 1;
        let root = if is_lone_queue { None } else { above.last() };
        let [parent, root] = [above.get(1), root].map(|it| it.copied().unwrap_or(""));
        self.set(name, &[("parent_cohort", parent), ("root_cohort", root)], 1.0);
    }

    fn share(&mut self, name: &'static str, labels: &[(&'static str, &str)], id: QuotaNodeId) {
        if self.engine.policy().is_fair() {
            let share = self.engine.share(id).as_f64();
            self.set(name, labels, if share.is_finite() { share } else { f64::NAN });
        }
    }

    fn amount(&mut self, name: &'static str, pair: FlavorResource, amount: Amount) {
        self.set(name, &self.pair(pair), self.value(pair.resource, amount));
    }

    fn pair(&self, pair: FlavorResource) -> [(&'static str, &'a str); 2] {
        let engine = self.engine;
        [
            ("flavor", engine.flavor_name(pair.flavor)),
            ("resource", engine.resource_name(pair.resource)),
        ]
    }

    fn value(&self, resource: ResourceId, amount: Amount) -> f64 {
        to_quantity(self.engine.resource_name(resource), amount).to_f64()
    }

    fn set(&mut self, name: &'static str, own: &[(&str, &str)], value: f64) {
        self.samples.insert((name, labels(own.iter().copied())), value);
    }
}
