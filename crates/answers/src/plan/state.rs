//! What a plan compares: a cluster's quotas, and who runs or never could.

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::Kind;
use quotum_api::tensor_fusion::Measure;
use quotum_control::{WaitCategory, to_quantity};
use quotum_engine::Amount;
use quotum_reconcile::{Key, Name};
use quotum_simulator::{Fate, SimulatedCluster};
use quotum_views::{Edit, Effects, Grant, Hardware, Plan, RejectedGrant};
use serde_json::Value;

use super::access::Abilities;
use crate::hardware::{Balance, balances};
use crate::outlook::outlook;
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

fn add_effects(plan: &mut Plan, effects: Effects) {
    plan.starts.extend_from_slice(&effects.starts);
    plan.evicts.extend_from_slice(&effects.evicts);
    if !(effects.starts.is_empty() && effects.evicts.is_empty()) {
        plan.timeline.push(effects);
    }
}

#[derive(Default)]
pub struct ClusterState {
    running: BTreeMap<String, i64>,
    admitted: BTreeMap<String, u64>,
    /// How many interruptions the run has had.
    interruptions: usize,
    figures: BTreeMap<Subject, String>,
    /// The rest of each queue's spec, which is compared only if the queue exists both before and after.
    policies: BTreeMap<Key, BTreeMap<Subject, String>>,
    never_start: BTreeSet<String>,
    /// The names of the Workloads of those jobs.
    their_workloads: Vec<String>,
    inactive: BTreeSet<String>,
    /// The rejected QuotaGrants, by their names.
    rejected: BTreeMap<String, RejectedGrant>,
    /// The abilities of the ClusterQueues, and those of the LocalQueues.
    abilities: [Abilities; 2],
    /// The balances of quota and hardware, by flavor and resource. Empty without Nodes.
    balances: BTreeMap<(String, String), Balance>,
}

impl ClusterState {
    pub fn of(cluster: &mut SimulatedCluster) -> Self {
        let mut state = Self { abilities: Abilities::of(cluster), ..Self::default() };
        state.follow_restart(cluster);
        state.add_queues(cluster);
        state.add_policies(cluster);
        state.add_grants(cluster);
        state.add_namespaces(cluster);
        state.add_hardware(cluster);
        state.add_jobs_that_never_start(cluster);
        state
    }

    /// Takes note of who runs, in terms that last only as long as one cluster.
    pub fn follow_restart(&mut self, cluster: &SimulatedCluster) {
        self.admitted = cluster.admitted();
        // A Workload goes by its own name once its kind of job is no longer queued.
        self.never_start.extend(std::mem::take(&mut self.their_workloads));
        (self.running, self.interruptions) =
            (cluster.running(), cluster.measurements().interrupted().len());
    }

    /// Leaves out the jobs that have since ended by themselves, which nothing has evicted.
    pub fn forget_ended_jobs(&mut self, cluster: &mut SimulatedCluster) {
        let mut ended = Vec::new();
        cluster.for_each_outcome(|it| {
            ended.extend(matches!(it.fate, Fate::Finished | Fate::TimedOut).then_some(it.name));
        });
        ended.iter().for_each(|it| _ = self.admitted.remove(&cluster.name(it)));
    }

    /// Adds to a plan how the state `after` a part of the change differs. That part has `deleted` some objects, and applies
    /// `at` a time if it is not the first.
    pub fn compare(
        mut self,
        after: &Self,
        cluster: &SimulatedCluster,
        deleted: &[Key],
        at: Option<String>,
        plan: &mut Plan,
    ) {
        let jobs = deleted.iter().filter(|it| it.kind.is_job() || it.kind == Kind::Workload);
        let deleted: BTreeSet<_> = jobs.map(|it| it.name.to_string()).collect();
        let stopped =
            self.admitted.iter().filter(|(name, mark)| after.admitted.get(*name) != Some(mark));
        let evicts = stopped.map(|(name, _)| name.clone()).filter(|it| !deleted.contains(it));
        let starts = after.running.keys().filter(|it| !self.running.contains_key(*it)).cloned();
        let time = at.clone().unwrap_or(plan.at.clone());
        add_effects(plan, Effects { at: time, starts: starts.collect(), evicts: evicts.collect() });
        let rejected = after.rejected.iter().filter(|(name, _)| {
            !self.rejected.contains_key(*name)
                || self.figures_of_grant(name).ne(after.figures_of_grant(name))
        });
        plan.rejects.extend(rejected.map(|(_, it)| it.clone()));
        let interrupted = cluster.measurements().interrupted().iter().skip(self.interruptions);
        plan.interrupts.extend(
            interrupted.map(|it| cluster.name(it)).filter(|it| self.admitted.contains_key(it)),
        );
        plan.strands.extend(after.never_start.difference(&self.never_start).cloned());
        plan.deactivates.extend(after.inactive.difference(&self.inactive).cloned());
        plan.deactivates.extend(self.abilities[0].lessened(&after.abilities[0]));
        plan.locks_out.extend(self.abilities[1].lessened(&after.abilities[1]));
        self.compare_hardware(after, cluster, plan);

        let mut figures = after.figures.clone();
        for (queue, policies) in self.policies {
            if let Some(new) = after.policies.get(&queue) {
                self.figures.extend(policies);
                figures.extend(new.clone());
            }
        }
        let subjects: BTreeSet<_> = self.figures.keys().chain(figures.keys()).collect();
        plan.quotas.extend(subjects.into_iter().filter_map(|subject| {
            let [from, to] = [&self.figures, &figures].map(|it| it.get(subject).cloned());
            let (kind, name, resource, flavor, field) = subject.clone();
            let (kind, at) = (kind.into(), at.clone());
            (from != to).then_some(Edit {
                kind,
                name,
                field,
                flavor,
                resource,
                from,
                to,
                at,
                priority_class: None,
            })
        }));
    }

    pub fn abilities(&self) -> [Abilities; 2] {
        self.abilities.clone()
    }

    /// The QuotaGrants that are rejected in this state, and not in the one `after` it.
    pub fn accepted_in(&self, after: &Self) -> impl Iterator<Item = Key> {
        let accepted = self.rejected.keys().filter(|it| !after.rejected.contains_key(*it));
        accepted.map(|it| Name::global(it).key(Kind::QuotaGrant))
    }

    /// Takes out of a plan the harm that a later part of the change has undone. This is the state after the last part.
    pub fn keep_lasting(&self, at_first: &[Abilities; 2], plan: &mut Plan) {
        let [queues, local] =
            [0, 1].map(|it| at_first[it].lessened(&self.abilities[it]).collect::<BTreeSet<_>>());
        plan.strands.retain(|it| self.never_start.contains(it));
        plan.deactivates.retain(|it| queues.contains(it) || self.inactive.contains(it));
        plan.locks_out.retain(|it| local.contains(it));
        let lasting =
            self.rejected.values().filter(|it| plan.rejects.iter().any(|new| new.name == it.name));
        plan.rejects = lasting.cloned().collect();
    }

    fn figures_of_grant(&self, grant: &str) -> impl Iterator<Item = (&Subject, &String)> {
        self.figures
            .iter()
            .filter(move |((kind, name, ..), _)| *kind == Kind::QuotaGrant.name() && name == grant)
    }

    fn compare_hardware(&self, after: &Self, cluster: &SimulatedCluster, plan: &mut Plan) {
        let add = |all: &mut Vec<Hardware>, it: &Balance| {
            all.extend((!all.contains(&it.view)).then(|| it.view.clone()));
        };
        for (key, new) in &after.balances {
            let old = self.balances.get(key);
            let (was, is_gpu) = (
                old.map_or(Amount::ZERO, |it| it.excess),
                cluster.control().capacity().resource_type(new.pair.resource).is_gpu(),
            );
            // Hand-written Nodes often leave out all but their GPUs.
            let is_known = is_gpu || new.is_on_any_node || old.is_some_and(|it| it.is_on_any_node);
            if is_known && new.excess > was.max(Amount::ZERO) {
                add(&mut plan.overcommits, new);
            } else if is_gpu && !new.is_shared && new.excess < was.min(Amount::ZERO) {
                add(&mut plan.beyond_quota, new);
            }
        }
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
            let own = quotum_api::policies::KEYS.iter().filter_map(|it| {
                let subject = (key.kind.name(), key.name.to_string(), None, None, (*it).into());
                Some((subject, text_of(object["metadata"]["annotations"].get(it)?)))
            });
            self.policies.insert(key.clone(), given.chain(own).collect());
        }
    }

    fn add_grants(&mut self, cluster: &SimulatedCluster) {
        for (name, grant) in cluster.control().catalog().quotas().grants() {
            if let Some(it) = grant.rejection() {
                let (name, reason, message) =
                    (name.to_string(), it.reason.clone(), it.message.clone());
                self.rejected.insert(name.clone(), RejectedGrant { name, reason, message });
            }
        }
        for Grant { name, cluster_queue, from, start, end, resources, .. } in
            outlook(cluster, |_| true).grants
        {
            let subject = |resource, flavor, field: &str| {
                (Kind::QuotaGrant.name(), name.clone(), resource, flavor, field.into())
            };
            let fields = [
                ("clusterQueue", Some(cluster_queue)),
                ("from", from),
                ("start", Some(start)),
                ("end", Some(end)),
            ];
            self.figures.extend(
                fields
                    .into_iter()
                    .filter_map(|(field, value)| Some((subject(None, None, field), value?))),
            );
            self.figures.extend(
                resources.into_iter().map(|it| {
                    (subject(Some(it.resource), Some(it.flavor), "quantity"), it.quantity)
                }),
            );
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
        if cluster.has_nodes() {
            self.balances =
                balances(engine).into_iter().map(|it| (names(engine, it.pair), it)).collect();
        }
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

    fn add_jobs_that_never_start(&mut self, cluster: &mut SimulatedCluster) {
        let mut jobs = Vec::new();
        cluster.for_each_outcome(|job| {
            let category = job.why.map(|it| it.reason.category());
            if matches!(
                (job.fate, category),
                (Fate::Waiting, Some(WaitCategory::NeverFits | WaitCategory::Inadmissible))
            ) {
                jobs.push(job.name);
            }
        });
        self.never_start = jobs.iter().map(|it| cluster.name(it)).collect();
        let workloads = cluster.objects_of(Kind::Workload).map(|(key, _)| &key.name);
        let never_starts = |it: &&Name| {
            self.never_start.contains(&cluster.control().workloads().job_name(it).to_string())
        };
        self.their_workloads = workloads.filter(never_starts).map(ToString::to_string).collect();
    }
}
