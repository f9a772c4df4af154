//! What an equivalence class needs at the least, in a form that is quick to compare with what its queue can get.

use smallvec::SmallVec;

use crate::placement::NodeInventory;
use crate::{Amount, Charge, FlavorId, PodSet, Policy, QueueSpec, ResourceId, Shape};

/// What one pod set needs of one resource group, in any one flavor.
///
/// A flavor's offset and a resource's add up to a position in [`crate::cache::Queue::flavor_resources`].
#[derive(Clone)]
pub(crate) struct GroupNeed {
    /// The offsets of the flavors that the pod set may take.
    pub flavors: SmallVec<[u32; 4]>,
    pub amounts: SmallVec<[(u32, Amount); 3]>,
    /// A try that fails for this need leaves no flavors for another.
    pub fails_in_one_cycle: bool,
}

impl GroupNeed {
    /// Whether some flavor has enough of every resource. `most` is asked by position among the queue's flavor resources.
    #[inline]
    pub fn fits(&self, most: impl Fn(usize) -> Amount) -> bool {
        self.flavors.iter().any(|flavor| {
            self.amounts.iter().all(|(resource, amount)| {
                *amount <= most((flavor + resource) as usize).max(Amount::ZERO)
            })
        })
    }
}

#[derive(Clone)]
pub(crate) struct Needs {
    /// The charges to namespace limits, whatever flavors the class is given.
    pub charges: SmallVec<[Charge; 1]>,
    pub groups: SmallVec<[GroupNeed; 1]>,
    /// The most that all its pods can take of each resource. Listed only if there are charges.
    pub totals: Vec<(ResourceId, Amount)>,
    /// No try leaves flavors for another.
    pub fails_in_one_cycle: bool,
    /// Once it has failed, it is checked again after every start, which may have given it victims.
    pub is_rechecked: bool,
}

impl Needs {
    pub fn of(shape: &Shape, spec: &QueueSpec, policy: &Policy, inventory: &NodeInventory) -> Self {
        let sets = shape.pod_sets();
        let (mut groups, mut offset) = (SmallVec::<[GroupNeed; 1]>::new(), 0);
        // The scans that have flavors to resume at, and the need that the last of them is for.
        let (mut scans, mut scanned) = (0, 0);
        for group in &spec.groups {
            let stride = group.resources.len() as u32;
            for set in sets {
                let amounts = group.resources.iter().zip(0..).filter_map(|(resource, position)| {
                    Some((position, per_pod(set, *resource).min()? * set.fewest_pods()))
                });
                let amounts: SmallVec<_> = amounts.collect();
                if amounts.is_empty() {
                    continue;
                }
                if group.flavors.len() > 1 {
                    (scans, scanned) = (scans + 1, groups.len());
                }
                let allowed = (group.flavors.iter().zip(0..))
                    .filter(|(id, _)| set.filter.may_take(**id, inventory.flavor(**id)));
                let flavors = allowed.map(|(_, position)| offset + position * stride).collect();
                groups.push(GroupNeed { flavors, amounts, fails_in_one_cycle: false });
            }
            offset += stride * group.flavors.len() as u32;
        }
        let mut requests = sets.iter().filter(|it| it.fewest_pods() > 0 && it.variants.is_empty());
        let is_uncovered = |&(resource, each): &(_, i64)| each > 0 && !spec.covers(resource);
        if !policy.ignore_uncovered && requests.any(|it| it.per_pod.iter().any(is_uncovered)) {
            let (flavors, amounts) = Default::default();
            groups.push(GroupNeed { flavors, amounts, fails_in_one_cycle: false });
        }
        let is_only_scan = scans == 1 && !spec.fungibility.stop_at_preemption;
        for (index, need) in groups.iter_mut().enumerate() {
            need.fails_in_one_cycle = scans == 0 || (is_only_scan && index == scanned);
        }

        let has_charges = shape.all_charges().next().is_some();
        let has_topology = |it: &FlavorId| inventory.flavor(*it).topology.is_some();
        let is_placed = sets.iter().any(|it| it.topology_request.is_some())
            || spec.groups.iter().flat_map(|it| &it.flavors).all(has_topology);
        let total = |resource: &ResourceId| {
            let each = |set: &PodSet| Some(per_pod(set, *resource).max()? * set.count);
            (*resource, sets.iter().filter_map(each).sum())
        };
        let resources = spec.groups.iter().flat_map(|it| &it.resources);
        Self {
            charges: least_charges(sets),
            groups,
            totals: resources.filter(|_| has_charges).map(total).collect(),
            fails_in_one_cycle: scans == 0,
            is_rechecked: spec.preemption.evicts() && (has_charges || is_placed),
        }
    }
}

/// What a pod is charged of a resource that its queue covers, once for each way in which it can be charged.
fn per_pod(set: &PodSet, resource: ResourceId) -> impl Iterator<Item = Amount> {
    let lists = set.variants.iter().map(|it| &it.per_pod).chain([&set.per_pod]);
    lists.filter_map(move |list| {
        let pods = (resource == ResourceId::PODS).then_some(1);
        let listed = list.iter().filter(|(it, _)| *it == resource).map(|(_, each)| *each.max(&0));
        listed.chain(pods).map(Amount::from).reduce(|sum, it| sum + it)
    })
}

fn least_charges(sets: &[PodSet]) -> SmallVec<[Charge; 1]> {
    let mut all = SmallVec::<[Charge; 1]>::new();
    for set in sets {
        for &(id, each) in &set.charges {
            let in_variants = set.variants.iter().map(|variant| {
                variant.charges.iter().find(|(it, _)| *it == id).map_or(0, |(_, each)| *each)
            });
            let amount = Amount::from(in_variants.fold(each, i64::min)) * set.fewest_pods();
            match all.iter_mut().find(|(it, _)| *it == id) {
                Some((_, total)) => *total += amount,
                None if amount.is_positive() => all.push((id, amount)),
                None => {}
            }
        }
    }
    all
}
