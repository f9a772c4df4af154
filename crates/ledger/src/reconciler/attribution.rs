//! Which job a pod belongs to, and which account its GPUs are charged to.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use quotum_reconcile::{Key, Name};

use super::capacity::Capacity;
use super::owners::{Labels, Owners};
use super::pod::PodRecord;
use super::workloads::{State, Workloads};
use crate::{Account, Holding, JobId, Meter, Millis, RunId};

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
    /// The chosen labels of the Namespaces and ClusterQueues that have any.
    labels: HashMap<Key, Labels>,
    label_sets: HashMap<Arc<str>, HashSet<Labels>>,
    /// Whether a webhook keeps tenants from writing who created a job.
    trusts_creators: bool,
}

impl Attribution {
    pub fn new(capacity: Capacity, trusts_creators: bool) -> Self {
        let (workloads, owners, labels, label_sets) = Default::default();
        Self { capacity, workloads, owners, labels, label_sets, trusts_creators }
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
        match self.workload_of(pod).and_then(|it| self.workloads.get(it)) {
            Some(it) => matches!(it.state, State::Evicted(at) if at <= started),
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
        // After a restart, the job's last run is all that is left of a Workload that has been deleted or evicted.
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
            (None, None) => Default::default(),
        };
        let was = old.map(|it| &it.holding.account).or(last.map(|(_, account)| account));
        let chain = self.owners.chain(&pod.namespace, &pod.origin);
        let found = chain.clone().find_map(|it| it.user.clone()).filter(|_| self.trusts_creators);
        let known = was.map(|it| it.user.clone()).filter(|it| !it.is_empty());
        let user = if old.is_some() { known.or(found) } else { found.or(known) };
        // A pod can outlast its Node for a moment.
        let model = old.map(|it| it.holding.account.model.clone()).filter(|it| !it.is_empty());
        let on_node = pod.node.as_ref().and_then(|it| self.capacity.model_of_node(it)).cloned();
        let model =
            on_node.or(model).or_else(|| self.capacity.model_of(None, &flavor, &pod.demand));
        let model = model.unwrap_or_default();

        let top = chain.clone().last().unwrap_or(&pod.origin);
        let unqueued =
            old.map(|it| it.job).unwrap_or(JobId(top.owner.as_ref().map_or(top.uid, |it| it.uid)));
        let own_labels = match old {
            Some(old) => old.own_labels.clone(),
            // The job that was submitted counts before what was made from it.
            None => self.limited(&pod.namespace, chain.flat_map(|it| it.labels.clone()).collect()),
        };
        let mut labels = own_labels.clone();
        // Tenants cannot label these, so they count before anything that tenants write.
        for key in [
            Name::global(&queue).key(quotum_api::Kind::ClusterQueue),
            Name::global(&pod.namespace).key(quotum_api::Kind::Namespace),
        ] {
            labels.extend(self.labels.get(&key).cloned().unwrap_or_default());
        }
        let gpus = pod.demand.on(&self.capacity.gpu(&model));
        let job = workload.filter(|_| !queue.is_empty()).unwrap_or(unqueued);
        let (namespace, user, cohort) =
            (pod.namespace.clone(), user.unwrap_or_default(), Arc::default());
        let account = Arc::new(Account { queue, cohort, namespace, user, flavor, model, labels });
        Charge { job, holding: Holding { account, gpus, run }, own_labels }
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
