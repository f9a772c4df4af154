//! What a plan compares: a cluster's quotas, and who runs or never could.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use quotum_api::Kind;
use quotum_api::tensor_fusion::Measure;
use quotum_control::{WaitCategory, to_quantity};
use quotum_engine::{Amount, State};
use quotum_reconcile::{Key, Name};
use quotum_simulator::SimulatedCluster;
use serde_json::Value;

use crate::{names, quantity};

/// What a figure is about: the kind and name of an object, a resource, a flavor and a field.
pub type Subject = (&'static str, String, Option<String>, Option<String>, String);

const POLICIES: [&str; 6] = [
    "fairSharing.weight",
    "preemption.borrowWithinCohort.policy",
    "preemption.reclaimWithinCohort",
    "preemption.withinClusterQueue",
    "queueingStrategy",
    "stopPolicy",
];

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

#[derive(Default)]
pub struct ClusterState {
    pub running: BTreeMap<String, i64>,
    pub figures: BTreeMap<Subject, String>,
    /// The rest of each queue's spec, which is compared only if the queue exists both before and after.
    pub policies: BTreeMap<Key, BTreeMap<Subject, String>>,
    pub never_start: BTreeSet<String>,
    pub inactive: BTreeSet<String>,
}

impl ClusterState {
    pub fn of(cluster: &mut SimulatedCluster) -> Self {
        let mut state = Self { running: cluster.running(), ..Self::default() };
        state.add_queues(cluster);
        state.add_policies(cluster);
        state.add_namespaces(cluster);
        state.add_hardware(cluster);
        state.add_jobs_that_never_start(cluster);
        state
    }

    fn add_queues(&mut self, cluster: &SimulatedCluster) {
        let control = cluster.control();
        let (engine, census) = (control.capacity(), control.census());
        let cohorts = census.cohorts.iter().map(|it| (Kind::Cohort, *it));
        for (kind, id) in
            cohorts.chain(census.cluster_queues.keys().map(|it| (Kind::ClusterQueue, (*it).into())))
        {
            let name = engine.name_of(id);
            let mut set = |resource, flavor, field: &str, value| {
                self.figures
                    .insert((kind.name(), name.into(), resource, flavor, field.into()), value)
            };
            if let Some(cohort) = engine.path(id).nth(1) {
                set(None, None, "cohort", engine.name_of(cohort).into());
            }
            for (pair, quota) in engine.quotas_of(id) {
                let (flavor, resource) = names(engine, *pair);
                for (field, amount) in [
                    ("nominalQuota", Some(quota.nominal)),
                    ("borrowingLimit", quota.borrowing_limit),
                    ("lendingLimit", quota.lending_limit),
                ] {
                    if let Some(amount) = amount {
                        let value = quantity(engine, *pair, amount).to_string();
                        set(Some(resource.clone()), Some(flavor.clone()), field, value);
                    }
                }
            }
            let queue = engine.as_queue(id).and_then(|it| census.cluster_queues.get(&it));
            if queue.is_some_and(|it| !it.is_active) {
                self.inactive.insert(name.to_owned());
            }
        }
    }

    fn add_policies(&mut self, cluster: &SimulatedCluster) {
        let all = [Kind::Cohort, Kind::ClusterQueue].map(|kind| cluster.objects_of(kind));
        for (key, object) in all.into_iter().flatten() {
            let given = POLICIES.iter().filter_map(|field| {
                let value = field.split('.').try_fold(&object["spec"], |it, key| it.get(key))?;
                let subject = (key.kind.name(), key.name.to_string(), None, None, (*field).into());
                Some((subject, text_of(value)))
            });
            self.policies.insert(key.clone(), given.collect());
        }
    }

    fn add_namespaces(&mut self, cluster: &SimulatedCluster) {
        let mut set = |kind: Kind, name: &Name, field: &str, value| {
            self.figures.insert((kind.name(), name.to_string(), None, None, field.into()), value)
        };
        for (key, quota) in cluster.objects_of(Kind::ResourceQuota) {
            for (field, amount) in quota["spec"]["hard"].as_object().into_iter().flatten() {
                set(key.kind, &key.name, field, text_of(amount));
            }
        }
        for quota in cluster.control().limits().gpu_quotas() {
            for measure in Measure::ALL {
                if let Some(limit) = quota.spec.ceiling(measure) {
                    let value = measure.quantity(limit.into()).to_string();
                    set(Kind::GpuResourceQuota, &quota.name, measure.name(), value);
                }
            }
        }
    }

    fn add_hardware(&mut self, cluster: &SimulatedCluster) {
        let engine = cluster.control().capacity();
        let (nodes, mut gpus) =
            (engine.nodes().filter(|it| it.node.is_usable), BTreeMap::<_, Amount>::new());
        for (resource, amount) in nodes
            .flat_map(|it| &it.node.allocatable)
            .filter(|it| engine.resource_type(it.0).is_gpu())
        {
            *gpus.entry(engine.resource_name(*resource)).or_default() += Amount::from(*amount);
        }
        for (resource, amount) in gpus {
            let subject =
                ("Nodes", String::new(), Some(resource.into()), None, "allocatable".into());
            self.figures.insert(subject, to_quantity(resource, amount).to_string());
        }
    }

    /// Finds the jobs and rows that can never start. Equal ones in a queue get the same answer, so only one of each
    /// shape is asked about.
    fn add_jobs_that_never_start(&mut self, cluster: &mut SimulatedCluster) {
        let mut never_fits = HashMap::new();
        for id in cluster.control().lifecycle().ids().collect::<Vec<_>>() {
            let control = cluster.control_mut();
            let state = control.capacity().workload(id).map(|it| it.state.clone());
            let mut is_of =
                |category| control.explain(id).is_some_and(|it| it.reason.category() == category);
            let never_starts = match state {
                Some(State::Pending { queue, shape }) => *never_fits
                    .entry((queue, shape))
                    .or_insert_with(|| is_of(WaitCategory::NeverFits)),
                _ => is_of(WaitCategory::Inadmissible),
            };
            if never_starts {
                let job = control.workloads().job_name_of(id).map(|it| it.to_string());
                self.never_start.extend(job.or_else(|| cluster.row_name(id)));
            }
        }
    }
}
