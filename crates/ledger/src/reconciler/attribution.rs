//! Which job a pod belongs to, and which account its GPUs are charged to.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use quotum_api::Kind;
use quotum_api::config::Configuration;
use quotum_reconcile::{Key, Name};

use super::WATCH_DELAY;
use super::capacity::Capacity;
use super::local_queues::LocalQueues;
use super::owners::{Labels, Owners};
use super::pod::PodRecord;
use super::workloads::{State, Workloads};
use crate::{Account, Holding, JobId, Meter, Millis, RunId, RunningPod};

/// How far the clocks of the API server and of whoever admits may differ.
const CLOCK_SKEW: Millis = Millis(5000);
/// The run of a pod that was left from before an eviction. It is below that of any admission.
const EARLIER_RUN: RunId = RunId(1);
/// How many sets of label values the jobs of one namespace may bring in a period. Tenants write those, and could
/// otherwise fill etcd with rows.
const MAX_LABEL_SETS: usize = 200;
/// The value of such a label beyond that limit. No label can have it.
const OTHER_VALUE: &str = "(other)";

/// A pod's job, and what the pod adds to that job's holdings.
#[derive(Clone, PartialEq)]
pub(super) struct Charge {
    pub job: JobId,
    pub holding: Holding,
    /// The labels that come from the pod and its jobs. They are kept, since the jobs may be deleted first.
    own_labels: Labels,
}

/// Everything that a pod's charge depends on.
#[derive(Clone)]
pub(super) struct Attribution {
    pub capacity: Capacity,
    pub workloads: Workloads,
    pub owners: Owners,
    pub local_queues: LocalQueues,
    /// The time before which a Workload may have been admitted and lost its admission unseen.
    pub unwatched_until: Millis,
    /// A time before the Workloads were first listed.
    listed_after: Millis,
    /// The chosen labels of the Namespaces and ClusterQueues that have any.
    labels: HashMap<Key, Labels>,
    label_keys: Vec<String>,
    label_sets: HashMap<Arc<str>, HashSet<Labels>>,
    /// Whether a webhook keeps tenants from writing who created a job.
    trusts_creators: bool,
}

impl Attribution {
    pub fn new(configuration: &Configuration, trusts_creators: bool, now: Millis) -> Self {
        let capacity = Capacity::new(&configuration.quotum.gpu_models);
        let (workloads, owners, local_queues, unwatched_until, labels, label_sets) =
            Default::default();
        Self {
            capacity,
            workloads,
            owners,
            local_queues,
            unwatched_until,
            listed_after: now,
            labels,
            label_keys: configuration.quotum.ledger.labels.clone(),
            label_sets,
            trusts_creators,
        }
    }

    pub fn set_labels(&mut self, key: &Key, labels: Labels) {
        match labels.is_empty() {
            true => self.labels.remove(key),
            false => self.labels.insert(key.clone(), labels),
        };
    }

    pub fn begin_period(&mut self) {
        self.label_sets.clear();
    }

    /// Whether a pod seems to have been started by an admission that has not been seen. Watches are not in step.
    pub fn awaits_workload(&self, pod: &PodRecord, started: Millis) -> bool {
        if started + CLOCK_SKEW < self.listed_after {
            return false;
        }
        match self.workload_of(pod).and_then(|it| self.workloads.get(it)) {
            Some(it) => {
                matches!(it.state, State::Evicted(at) | State::Deleted(at) if at <= started)
            }
            None => pod.named_workload.is_some() || pod.pod_set.is_some(),
        }
    }

    /// The Workload of the pod or of its nearest owner, or else the one that the pod names.
    fn workload_of(&self, pod: &PodRecord) -> Option<JobId> {
        let chain = self.owners.chain(&pod.namespace, &pod.origin);
        let owners = chain.filter_map(|it| Some(it.owner.as_ref()?.uid));
        let mut uids = [pod.origin.uid].into_iter().chain(owners);
        let named =
            || Some(JobId::of_workload(&Name::new(&pod.namespace, pod.named_workload.as_ref()?)));
        uids.find_map(|it| self.workloads.owned_by(it)).or_else(named)
    }

    /// The charge that a stored head has for a pod.
    pub fn resumed(&mut self, pod: &PodRecord, stored: RunningPod) -> Charge {
        let RunningPod { job, holding, .. } = stored;
        let (mut own_labels, given) =
            (self.own_labels(pod), self.given_labels(pod, &holding.account.queue));
        let is_own = |key: &Arc<str>| {
            self.label_keys.iter().any(|it| **it == **key) && !given.contains_key(key)
        };
        own_labels
            .extend(holding.account.labels.clone().into_iter().filter(|(key, _)| is_own(key)));
        Charge { job, holding, own_labels }
    }

    /// A pod's charge. A pod keeps its job and its user, so that editing or deleting its owners changes no bill.
    pub fn charge(
        &mut self,
        pod: &PodRecord,
        started: Millis,
        old: Option<&Charge>,
        meter: &Meter,
    ) -> Charge {
        let queued = old.filter(|it| it.holding.account.is_queued());
        let workload = queued.map(|it| it.job).or_else(|| self.workload_of(pod));
        // The job's last run is all that is left of a Workload that was deleted or evicted in a gap.
        let last = match queued {
            Some(it) => Some((it.holding.run, &it.holding.account)),
            None => workload.and_then(|it| meter.last_run(it)),
        };
        let admission = workload.and_then(|it| self.workloads.get(it)?.admission.as_ref());
        let (run, queue, flavor) = match (admission, last) {
            (Some(it), _) if !it.follows_eviction || started + CLOCK_SKEW >= it.reserved => {
                (it.run, it.queue.clone(), it.flavor_of(pod.pod_set.as_deref()))
            }
            (Some(it), Some((run, was))) if run == it.run && queued.is_none() => {
                (EARLIER_RUN, was.queue.clone(), was.flavor.clone())
            }
            (_, Some((run, was))) => (run, was.queue.clone(), was.flavor.clone()),
            (Some(it), None) => (EARLIER_RUN, it.queue.clone(), it.flavor_of(None)),
            (None, None) => {
                let unseen = workload.filter(|_| old.is_none());
                unseen.and_then(|it| self.unseen_admission(pod, it)).unwrap_or_default()
            }
        };
        let was = old.map(|it| &it.holding.account).or(last.map(|(_, account)| account));
        let chain = self.owners.chain(&pod.namespace, &pod.origin);
        let found = chain.clone().find_map(|it| it.user.clone()).filter(|_| self.trusts_creators);
        let known = was.map(|it| it.user.clone()).filter(|it| !it.is_empty());
        let user =
            if old.is_some() { known.or(found) } else { found.or(known) }.unwrap_or_default();
        // A pod can outlast its Node.
        let model = old.map(|it| it.holding.account.model.clone()).filter(|it| !it.is_empty());
        let model = self.model_of_node(pod).cloned().or(model);
        let model = model
            .or_else(|| self.capacity.model_of(None, &flavor, &pod.demand))
            .unwrap_or_default();
        // The meter puts the queue's present cohorts in their place, unless the queue is gone.
        let cohorts =
            was.filter(|it| it.queue == queue).map(|it| (it.cohort.clone(), it.ancestors.clone()));
        let (cohort, ancestors) = cohorts.unwrap_or_default();

        let top = chain.last().unwrap_or(&pod.origin);
        let unqueued =
            old.map(|it| it.job).unwrap_or(JobId(top.owner.as_ref().map_or(top.uid, |it| it.uid)));
        let job = workload.filter(|_| !queue.is_empty()).unwrap_or(unqueued);
        let own_labels = old.map_or_else(|| self.own_labels(pod), |it| it.own_labels.clone());
        let labels = own_labels.clone().into_iter().chain(self.given_labels(pod, &queue)).collect();
        let (gpus, namespace) = (pod.demand.on(&self.capacity.gpu(&model)), pod.namespace.clone());
        let account = Account { queue, cohort, ancestors, namespace, user, flavor, model, labels };
        Charge { job, holding: Holding { account: Arc::new(account), gpus, run }, own_labels }
    }

    /// The run, queue and flavor of a pod whose Workload may have been admitted, and then evicted or deleted, in a gap.
    fn unseen_admission(
        &self,
        pod: &PodRecord,
        workload: JobId,
    ) -> Option<(RunId, Arc<str>, Arc<str>)> {
        let mut chain = self.owners.chain(&pod.namespace, &pod.origin);
        let local_queue = match self.workloads.get(workload) {
            Some(it) => &it.local_queue,
            // A job's controller hears of an admission late, and may make pods after the gap.
            None if pod.created > self.unwatched_until + WATCH_DELAY => return None,
            None => chain.find_map(|it| it.local_queue.as_ref())?,
        };
        let queue = self.local_queues.fed_by(&Name::new(&pod.namespace, local_queue))?;
        Some((
            EARLIER_RUN,
            queue.clone(),
            self.capacity.only_flavor(queue, self.model_of_node(pod)),
        ))
    }

    fn model_of_node(&self, pod: &PodRecord) -> Option<&Arc<str>> {
        self.capacity.model_of_node(pod.node.as_ref()?)
    }

    /// The labels of a pod and its jobs. The job that was submitted counts before what was made from it.
    fn own_labels(&mut self, pod: &PodRecord) -> Labels {
        let chain = self.owners.chain(&pod.namespace, &pod.origin);
        self.limited(&pod.namespace, chain.flat_map(|it| it.labels.clone()).collect())
    }

    /// The labels of a pod's queue and namespace. Tenants cannot write these, so they count before a pod's own.
    fn given_labels(&self, pod: &PodRecord, queue: &str) -> Labels {
        let keys = [
            Name::global(queue).key(Kind::ClusterQueue),
            Name::global(&pod.namespace).key(Kind::Namespace),
        ];
        keys.iter().filter_map(|it| self.labels.get(it)).flat_map(Labels::clone).collect()
    }

    fn limited(&mut self, namespace: &Arc<str>, mut labels: Labels) -> Labels {
        if labels.is_empty() {
            return labels;
        }
        let sets = self.label_sets.entry(namespace.clone()).or_default();
        if sets.len() < MAX_LABEL_SETS {
            sets.insert(labels.clone());
        } else if !sets.contains(&labels) {
            labels.values_mut().for_each(|it| *it = OTHER_VALUE.into());
        }
        labels
    }
}
