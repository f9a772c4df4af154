//! What a plan compares: a cluster's quotas, and who runs or never could.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use quotum_api::Kind;
use quotum_api::tensor_fusion::Measure;
use quotum_control::{WaitCategory, to_quantity};
use quotum_engine::{Amount, State};
use quotum_reconcile::{Key, Name};
use quotum_simulator::Simulation;
use serde_json::Value;

use crate::{names, quantity};

/// The kind and name of an object, a resource, a flavor and a field.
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
pub struct Picture {
    pub running: BTreeMap<String, i64>,
    pub figures: BTreeMap<Subject, String>,
    /// The rest of each queue's spec, which is news only if the queue is there before and after.
    pub policies: BTreeMap<Key, BTreeMap<Subject, String>>,
    pub hopeless: BTreeSet<String>,
    pub inactive: BTreeSet<String>,
}

impl Picture {
    pub fn of(simulation: &mut Simulation) -> Self {
        let mut picture = Self { running: simulation.running(), ..Self::default() };
        picture.add_queues(simulation);
        picture.add_policies(simulation);
        picture.add_namespaces(simulation);
        picture.add_hardware(simulation);
        picture.add_hopeless(simulation);
        picture
    }

    fn add_queues(&mut self, simulation: &mut Simulation) {
        let control = simulation.control();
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
            engine.path(id).nth(1).map(|it| set(None, None, "cohort", engine.name_of(it).into()));
            for (pair, quota) in engine.quotas_of(id) {
                let (flavor, resource) = names(engine, *pair);
                for (field, amount) in [
                    ("nominalQuota", Some(quota.nominal)),
                    ("borrowingLimit", quota.borrowing_limit),
                    ("lendingLimit", quota.lending_limit),
                ] {
                    amount.map(|it| {
                        set(
                            Some(resource.clone()),
                            Some(flavor.clone()),
                            field,
                            quantity(engine, *pair, it).to_string(),
                        )
                    });
                }
            }
            self.inactive.extend(
                engine
                    .as_queue(id)
                    .and_then(|it| census.cluster_queues.get(&it))
                    .filter(|it| !it.is_active)
                    .map(|_| name.to_owned()),
            );
        }
    }

    fn add_policies(&mut self, simulation: &Simulation) {
        let all = [Kind::Cohort, Kind::ClusterQueue].map(|kind| simulation.objects_of(kind));
        for (key, object) in all.into_iter().flatten() {
            let given = POLICIES.iter().filter_map(|field| {
                let value = field.split('.').try_fold(&object["spec"], |it, key| it.get(key))?;
                let subject = (key.kind.name(), key.name.to_string(), None, None, (*field).into());
                Some((subject, text_of(value)))
            });
            self.policies.insert(key.clone(), given.collect());
        }
    }

    fn add_namespaces(&mut self, simulation: &mut Simulation) {
        let mut set = |kind: Kind, name: &Name, field: &str, value| {
            self.figures.insert((kind.name(), name.to_string(), None, None, field.into()), value)
        };
        for (key, quota) in simulation.objects_of(Kind::ResourceQuota) {
            for (field, amount) in quota["spec"]["hard"].as_object().into_iter().flatten() {
                set(key.kind, &key.name, field, text_of(amount));
            }
        }
        for quota in simulation.control().limits().gpu_quotas() {
            for measure in Measure::ALL {
                quota.spec.ceiling(measure).map(|it| {
                    set(
                        Kind::GpuResourceQuota,
                        &quota.name,
                        measure.name(),
                        measure.quantity(it.into()).to_string(),
                    )
                });
            }
        }
    }

    fn add_hardware(&mut self, simulation: &mut Simulation) {
        let engine = simulation.control().capacity();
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

    /// Finds the jobs and rows that can never start. Equal ones in a queue fare alike, so only one of
    /// each shape is asked about.
    fn add_hopeless(&mut self, simulation: &mut Simulation) {
        let mut never_fits = HashMap::new();
        for id in simulation.control().lifecycle().ids().collect::<Vec<_>>() {
            let control = simulation.control();
            let state = control.capacity().workload(id).map(|it| it.state.clone());
            let mut is_of =
                |category| control.explain(id).is_some_and(|it| it.reason.category() == category);
            let is_hopeless = match state {
                Some(State::Pending { queue, shape }) => *never_fits
                    .entry((queue, shape))
                    .or_insert_with(|| is_of(WaitCategory::NeverFits)),
                _ => is_of(WaitCategory::Inadmissible),
            };
            if is_hopeless {
                let job = control.workloads().job_name_of(id).map(|it| it.to_string());
                self.hopeless.extend(job.or_else(|| simulation.row_name(id)));
            }
        }
    }
}
