//! What a workload asks for.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::FixedState;

use crate::{
    Admission, Amount, Charge, FlavorId, LimitId, LocalQueueGroup, NodeFilter, QueueSpec,
    ResourceId, Size, TopologyRequest,
};

/// A set of identical pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSet {
    pub name: String,
    pub count: u32,
    /// The fewest pods that the pod set will start with. Only one pod set of a workload may shrink.
    pub min_count: Option<u32>,
    pub per_pod: Vec<(ResourceId, i64)>,
    /// What a pod takes under each namespace limit.
    pub charges: Vec<(LimitId, i64)>,
    /// The flavors in which a pod is charged differently.
    pub variants: Vec<Variant>,
    /// What a pod takes of a node, where that is not what it is charged.
    pub on_node: Option<Size>,
    pub filter: NodeFilter,
    /// How close together the pods must be. Without a request, they are placed only in a queue
    /// whose flavors all have a topology.
    pub topology_request: Option<Box<TopologyRequest>>,
    /// The pod set group. Its pod sets get the same flavors, and are placed together.
    pub group: Option<String>,
}

/// The requests and charges that replace a pod set's own in one flavor. `per_pod` has the same resources as the pod
/// set's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub flavor: FlavorId,
    pub per_pod: Vec<(ResourceId, i64)>,
    pub charges: Vec<(LimitId, i64)>,
}

impl PodSet {
    pub fn fewest_pods(&self) -> u32 {
        self.min_count.map_or(self.count, |it| it.min(self.count))
    }

    pub fn per_pod_in(&self, flavor: Option<FlavorId>) -> &[(ResourceId, i64)] {
        self.variants
            .iter()
            .find(|it| Some(it.flavor) == flavor)
            .map_or(&self.per_pod, |it| &it.per_pod)
    }

    /// The variant that applies, if this is pod set number `index` of the admission.
    pub(crate) fn variant_in(&self, index: usize, admission: &Admission) -> Option<&Variant> {
        let is_given = |flavor| {
            admission
                .grants
                .iter()
                .any(|it| (it.pod_set, it.flavor_resource.flavor) == (index, flavor))
        };
        self.variants.iter().find(|it| is_given(it.flavor))
    }

    /// What one pod takes of a node, its place among the node's pods included. Sorted.
    pub fn size(&self) -> Size {
        let requests = self.on_node.as_ref().unwrap_or(&self.per_pod).iter().copied();
        let mut size: Size =
            requests.filter(|(it, each)| *each > 0 && *it != ResourceId::PODS).collect();
        size.push((ResourceId::PODS, 1));
        size.sort_unstable();
        size
    }
}

/// A workload's pod sets. Cheap to clone and to hash, since equal shapes wait as one.
#[derive(Clone, Debug)]
pub struct Shape(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    hash: u64,
    local_queue_group: LocalQueueGroup,
    may_evict: bool,
    pod_sets: Vec<PodSet>,
}

impl Shape {
    pub fn new(pod_sets: Vec<PodSet>) -> Self {
        Self::in_group(pod_sets, LocalQueueGroup::NONE)
    }

    /// A shape in a LocalQueue group. A queue serves its groups in the order of their usage: see
    /// [`crate::Engine::set_local_queue_usage`].
    pub fn in_group(pod_sets: Vec<PodSet>, group: LocalQueueGroup) -> Self {
        Self::of(pod_sets, group, true)
    }

    /// The same shape, for a workload that starts only in room that is free.
    pub fn without_preemption(&self) -> Self {
        Self::of(self.0.pod_sets.clone(), self.0.local_queue_group, false)
    }

    fn of(pod_sets: Vec<PodSet>, local_queue_group: LocalQueueGroup, may_evict: bool) -> Self {
        let hash = FixedState::default().hash_one((&pod_sets, local_queue_group, may_evict));
        Self(Arc::new(Inner { hash, local_queue_group, may_evict, pod_sets }))
    }

    pub fn may_evict(&self) -> bool {
        self.0.may_evict
    }

    /// Whether an admission has all that the pods ask of a queue and no more, in flavors that the queue lists.
    pub(crate) fn asks_for(&self, admission: &Admission, queue: &QueueSpec) -> bool {
        let sets = self.pod_sets().iter().zip(&admission.counts).enumerate();
        admission.counts.len() == self.pod_sets().len()
            && admission.grants.iter().all(|it| queue.lists(it.flavor_resource))
            && sets.into_iter().all(|(index, (set, count))| {
                let flavor = set.variant_in(index, admission).map(|it| it.flavor);
                let asked = set.per_pod_in(flavor).iter().copied().chain([(ResourceId::PODS, 1)]);
                let asked = asked
                    .filter(|it| queue.covers(it.0))
                    .map(|(it, each)| (it, Amount::from(each.max(0)) * *count));
                let given = admission.grants.iter().filter(|it| it.pod_set == index);
                let given = given.map(|it| (it.flavor_resource.resource, it.amount));
                (set.fewest_pods()..=set.count).contains(count)
                    && BTreeMap::from_iter(asked) == BTreeMap::from_iter(given)
            })
    }

    /// A hash that is the same in every run.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.0.hash
    }

    pub fn has_clones(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn local_queue_group(&self) -> LocalQueueGroup {
        self.0.local_queue_group
    }

    pub fn pod_sets(&self) -> &[PodSet] {
        &self.0.pod_sets
    }

    /// The charges of one pod of each set, in every flavor.
    pub(crate) fn all_charges(&self) -> impl Iterator<Item = &(LimitId, i64)> {
        let sets = self.pod_sets().iter();
        sets.flat_map(|set| {
            set.charges.iter().chain(set.variants.iter().flat_map(|it| &it.charges))
        })
    }

    /// What the workload takes under each namespace limit with these counts and flavors.
    pub fn charges(&self, admission: &Admission) -> Vec<Charge> {
        let mut all: Vec<Charge> = Vec::new();
        for (index, (set, count)) in self.pod_sets().iter().zip(&admission.counts).enumerate() {
            for (id, each) in
                set.variant_in(index, admission).map_or(&set.charges, |it| &it.charges)
            {
                let amount = Amount::from(*each) * *count;
                match all.binary_search_by_key(id, |(it, _)| *it) {
                    Ok(at) => all[at].1 += amount,
                    Err(at) if amount.is_positive() => all.insert(at, (*id, amount)),
                    Err(_) => {}
                }
            }
        }
        all
    }

    /// The pod sets that choose their flavors together with this one, if it is the first of them.
    pub(crate) fn led_by(&self, first: usize) -> impl Iterator<Item = usize> + Clone {
        let sets = self.pod_sets();
        let group = &sets[first].group;
        let together = move |other: &usize| group.is_some() && sets[*other].group == *group;
        let leads = !(0..first).any(|other| together(&other));
        (first..sets.len()).filter(move |other| leads && (*other == first || together(other)))
    }

    /// The pod set that may shrink, and by how many pods at most.
    pub(crate) fn slack(&self) -> Option<(usize, u32)> {
        let mut sets = self.pod_sets().iter().enumerate();
        sets.find_map(|(index, set)| Some((index, set.count.saturating_sub(set.min_count?))))
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.0.hash == other.0.hash
                && self.0.local_queue_group == other.0.local_queue_group
                && self.0.may_evict == other.0.may_evict
                && self.0.pod_sets == other.0.pod_sets)
    }
}

impl Eq for Shape {}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}
