//! The state that control keeps, and the calls by which a shell gets decisions and writes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::LimitRangeItem;
use quotum_api::Kind;
use quotum_api::config::{Configuration, PreemptionStrategy, QuotaCheckStrategy};
use quotum_engine::{
    Decision, Engine, FairStrategy, Labels, Policy, QueueId, Second, Shape, WorkloadId,
};

use crate::ceilings::Ceilings;
use crate::consumption::Consumption;
use crate::default_queues::DefaultQueues;
use crate::groups::Groups;
use crate::jobs::{JobRecord, Ownership};
use crate::placement::Placing;
use crate::pod_usage::PodUsage;
use crate::pods::{NeedsCache, ResourceList};
use crate::pool::Pool;
use crate::priorities::Priorities;
use crate::quotas::Quotas;
use crate::tally::Tallies;
use crate::workloads::WorkloadRecord;
use crate::{Event, Key, Milestone, Name, Outcome, Ticket, Write};
use quotum_reconcile::Meta;
use quotum_reconcile::Stamp;
use quotum_reconcile::Step;
use quotum_reconcile::WorkQueue;

/// Holds digests of objects, never the objects.
pub struct Control {
    pub(crate) configuration: Configuration,
    pub(crate) now: Timestamp,
    pub(crate) is_leading: bool,
    /// The end of time until it leads.
    pub(crate) leading_since: Timestamp,
    pub(crate) engine: Engine,
    pub(crate) work_queue: WorkQueue,
    pub(crate) warnings: VecDeque<Event>,
    pub(crate) milestones: Option<Vec<Milestone>>,

    pub(crate) quotas: Quotas,
    pub(crate) ceilings: Ceilings,
    pub(crate) priorities: Priorities,
    pub(crate) namespaces: HashMap<Arc<str>, Labels>,
    pub(crate) limit_ranges: BTreeMap<Name, Vec<LimitRangeItem>>,
    pub(crate) overheads: HashMap<Arc<str>, ResourceList>,

    pub(crate) job_kinds: Vec<Kind>,
    pub(crate) jobs: BTreeMap<Key, Box<JobRecord>>,
    pub(crate) groups: Groups,
    /// A prebuilt Workload's name, and the job that asks for it.
    pub(crate) prebuilt_for: HashMap<Name, Key>,
    /// Holders whose pods are not ready, where those block admission.
    pub(crate) unready: usize,
    pub(crate) consumption: Consumption,
    pub(crate) workloads: BTreeMap<Name, Box<WorkloadRecord>>,
    pub(crate) workload_by_id: HashMap<WorkloadId, Name>,
    pub(crate) ownership: Ownership,
    pub(crate) pod_usage: PodUsage,
    pub(crate) default_queues: DefaultQueues,
    pub(crate) placing: Placing,
    pub(crate) needs: NeedsCache,
    pub(crate) shapes: Pool<Shape>,
    pub(crate) queue_tallies: Tallies<QueueId>,
    pub(crate) local_tallies: Tallies<Name>,
}

impl Control {
    pub fn new(configuration: Configuration, now: Timestamp) -> Self {
        Self {
            engine: Engine::new(policy(&configuration)),
            job_kinds: configuration.job_kinds(),
            ceilings: Ceilings::new(&configuration),
            configuration,
            now,
            is_leading: false,
            leading_since: Timestamp::MAX,
            work_queue: WorkQueue::default(),
            warnings: VecDeque::new(),
            milestones: None,
            quotas: Quotas::default(),
            priorities: Priorities::default(),
            namespaces: HashMap::default(),
            limit_ranges: BTreeMap::new(),
            overheads: HashMap::default(),
            jobs: BTreeMap::new(),
            groups: Groups::default(),
            prebuilt_for: HashMap::default(),
            unready: 0,
            consumption: Consumption::default(),
            workloads: BTreeMap::new(),
            workload_by_id: HashMap::default(),
            ownership: Ownership::default(),
            pod_usage: PodUsage::default(),
            default_queues: DefaultQueues::default(),
            placing: Placing::default(),
            needs: NeedsCache::default(),
            shapes: Pool::default(),
            queue_tallies: Tallies::default(),
            local_tallies: Tallies::default(),
        }
    }

    /// Moves time on. It never runs backwards.
    pub fn advance(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
        while let Some(key) = self.work_queue.pop_alarm(self.now) {
            if key.kind == Kind::Workload {
                self.sync_workload(&key.name);
                self.groups.review_later(&key.name);
                self.mark_owner(&key.name);
            }
            if key.kind == Kind::Pod {
                self.pod_usage.review_pod(&key.name);
            }
            let of_pod = self.workload_of_pod(&key.name).filter(|_| key.kind == Kind::Pod);
            if let Some(workload) = of_pod.or_else(|| self.workload_of(&key)).cloned() {
                // A pod counts as started only while a write to it is in doubt.
                self.groups.review_later(&workload);
                self.work_queue.mark(workload.key(Kind::Workload));
            }
            self.mark(key);
        }
        self.engine.advance(Second(self.now.as_second()));
        if self.is_leading && self.next_sample().is_some_and(|at| at <= self.now) {
            self.sample_consumption();
        }
    }

    pub(crate) fn stamp(&self, meta: &Meta) -> Stamp {
        Stamp { now: self.now, generation: meta.generation }
    }

    pub(crate) fn mark(&mut self, key: Key) {
        let has_report = match key.kind {
            Kind::Workload => {
                self.engine.policy().one_at_a_time
                    || self.workloads.get(&key.name).is_some_and(|it| it.has_news())
            }
            kind => matches!(kind, Kind::ClusterQueue | Kind::LocalQueue | Kind::Cohort),
        };
        if has_report {
            self.work_queue.mark_for_report(key.clone(), self.now);
        }
        self.work_queue.mark(key);
    }
}

/// Decisions and writes. Nothing comes of these before [`Control::lead`].
impl Control {
    /// Everything has been observed and nobody else decides. A half-loaded cluster would look
    /// like free quota, so this must not come earlier.
    pub fn lead(&mut self) {
        // Pods from before quotum came are charged first. Only a leader finds room for the others.
        self.review_pods();
        self.pod_usage.review_every_workload();
        (self.is_leading, self.leading_since) = (true, self.now);
        // The first decisions are about to outdate them.
        self.work_queue.postpone_reports(self.now);
        self.review_ceilings();
        self.restore_claims();
        self.restore_truces();
        self.sample_consumption();
    }

    pub fn is_leading(&self) -> bool {
        self.is_leading
    }

    /// Whether the component leaves admission to the Kueue operator's Kueue.
    pub fn stands_aside(&self) -> bool {
        self.default_queues.component.is_unmanaged()
    }

    fn acts(&self) -> bool {
        self.is_leading && !self.stands_aside()
    }

    pub fn decision_due(&self) -> bool {
        self.acts() && (self.engine.decision_due() || self.ceilings.are_stale())
    }

    /// Runs one round of the engine, and appends what it decided to `decisions`.
    pub fn decide(&mut self, decisions: &mut Vec<Decision>) {
        self.decide_while(decisions, &|| true);
    }

    /// See [`Engine::decide_while`].
    pub fn decide_while(&mut self, decisions: &mut Vec<Decision>, has_time: &dyn Fn() -> bool) {
        if self.acts() {
            self.review_pods();
            self.review_ceilings();
            self.review_placements();
            let first = decisions.len();
            self.engine.decide_while(Second(self.now.as_second()), decisions, has_time);
            decisions[first..].iter().for_each(|decision| self.carry_out(*decision));
            self.engine.set_blocked(self.unready > 0);
        }
    }

    /// The next write that starts, stops or frees something.
    pub fn next_write(&mut self) -> Option<Write> {
        while self.acts() {
            self.review_pods();
            self.review_groups();
            self.review_placements();
            let key = self.work_queue.pop_urgent()?;
            if let Some(write) = self.write(key, Self::next_step) {
                return Some(write);
            }
        }
        None
    }

    /// The next write that only informs, among those wanted since `marked_by` or earlier.
    /// Leaving them a moment lets one write cover many changes, or makes it needless.
    pub fn next_report(&mut self, marked_by: Timestamp) -> Option<Write> {
        while self.acts() {
            let key = self.work_queue.pop_report(marked_by)?;
            if let Some(write) = self.write(key, Self::next_status) {
                return Some(write);
            }
        }
        None
    }

    /// A warning that goes with no write.
    pub fn next_warning(&mut self) -> Option<Event> {
        self.warnings.pop_front()
    }

    pub fn settle(&mut self, target: &Key, ticket: Ticket, outcome: &Outcome) {
        let retry_at = self.work_queue.settle(target, ticket, outcome, self.now);
        retry_at.and_then(|at| self.note_failure(target, outcome, at));
    }

    pub fn wake_at(&self) -> Option<Timestamp> {
        self.next_alarm().into_iter().chain(self.next_sample()).min()
    }

    /// Like [`wake_at`](Self::wake_at), without the samples of usage, which never end.
    pub fn next_alarm(&self) -> Option<Timestamp> {
        let of_engine = self.engine.wake_at().and_then(|at| Timestamp::from_second(at.0).ok());
        self.work_queue.next_alarm().into_iter().chain(of_engine).min()
    }

    fn next_sample(&self) -> Option<Timestamp> {
        self.consumption.next_sample.filter(|_| self.is_leading)
    }

    /// Since when the oldest report has been wanted.
    pub fn oldest_report(&self) -> Option<Timestamp> {
        self.work_queue.oldest_report().filter(|_| self.is_leading)
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// For workloads that have no object. The caller acts on the decisions about those, and calls
    /// [`Control::report_queues`] when statuses should count them.
    pub fn engine_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }

    fn next_step(&mut self, key: &Key) -> Option<Step> {
        match key.kind {
            Kind::Workload => self.workload_step(&key.name),
            Kind::Job | Kind::Custom(_) => self.job_step(key).or_else(|| self.warn_of_server(key)),
            Kind::Pod => (self.member_step(&key.name))
                .or_else(|| self.pod_usage.step(&key.name, self.now, &mut self.warnings))
                .or_else(|| self.pod_step(&key.name)),
            Kind::Namespace => self.namespace_step(&key.name),
            _ => self.finalizer_step(key),
        }
    }

    fn next_status(&mut self, key: &Key) -> Option<Step> {
        match key.kind {
            Kind::Workload => self.workload_report(&key.name),
            Kind::ClusterQueue => self.cluster_queue_report(&key.name),
            Kind::LocalQueue => self.local_queue_report(&key.name),
            Kind::Cohort => self.cohort_report(&key.name),
            _ => None,
        }
    }

    /// A blocked object is marked again when its write is superseded or its retry is due.
    fn write(&mut self, key: Key, step: fn(&mut Self, &Key) -> Option<Step>) -> Option<Write> {
        if self.work_queue.is_blocked(&key, self.now) {
            return None;
        }
        let Step { change, creates, events } = step(self, &key)?;
        let (target, resource_version) = match creates {
            Some(new) if self.work_queue.must_wait_for(&new, &key, self.now) => return None,
            Some(new) => (new, String::new()),
            None => (key.clone(), self.meta(&key)?.version.to_string()),
        };
        if target.kind == Kind::Pod {
            // A pod whose gate may be gone holds quota.
            self.pod_usage.review_pod(&target.name);
        }
        let ticket = self.work_queue.begin(&target, key);
        Some(Write { ticket, target, resource_version, change, events })
    }
}

fn policy(configuration: &Configuration) -> Policy {
    let strategies = configuration.fair_sharing.iter().flat_map(|it| &it.preemption_strategies);
    let fair_strategies = strategies.map(|strategy| match strategy {
        PreemptionStrategy::LessThanOrEqualToFinalShare => FairStrategy::AtMostFinalShare,
        PreemptionStrategy::LessThanInitialShare => FairStrategy::BelowInitialShare,
    });
    let strategy = &configuration.resources.quota_check_strategy;
    Policy {
        fair_strategies: fair_strategies.collect(),
        one_at_a_time: configuration
            .effective_wait_for_pods_ready()
            .is_some_and(|it| it.block_admission),
        ignore_uncovered: *strategy == QuotaCheckStrategy::IgnoreUndeclared,
    }
}
