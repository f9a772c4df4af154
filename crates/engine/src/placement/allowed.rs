//! Whether flavors and nodes that were chosen earlier could still be chosen, however full they are.

use std::collections::{BTreeMap, BTreeSet};

use super::NodeInventory;
use super::choose::SearchLevel;
use super::request::RequestPart;
use crate::{Admission, Shape};

impl NodeInventory {
    /// Whether the pods may take an admission's flavors and domains, by their present labels and taints.
    pub fn allows(&mut self, shape: &Shape, admission: &Admission) -> bool {
        let may_take_flavors = admission.grants.iter().all(|grant| {
            let (id, set) = (grant.flavor_resource.flavor, shape.pod_sets().get(grant.pod_set));
            set.is_some_and(|it| it.filter.may_take(id, self.flavor(id)))
        });
        may_take_flavors
            && match self.request(shape, admission) {
                Ok(Some(request)) => request.0.iter().all(|it| self.allows_part(it, admission)),
                Ok(None) => admission.placements.is_empty(),
                Err(_) => false,
            }
    }

    fn allows_part(&mut self, part: &RequestPart, admission: &Admission) -> bool {
        let required = if let SearchLevel::Required(depth) = part.search_level { depth } else { 0 };
        let mut required_domains = BTreeSet::new();
        for member in std::iter::once(part).chain(part.leader.as_deref()) {
            let Some(leaves) = self.leaves_of(member, admission) else { return false };
            let Some(tree) = self.layout(part.flavor).map(|it| &it.tree) else { return false };
            let takes_its_pods = |&(leaf, pods): &(u32, u64)| {
                member.query.allowed_in(&tree.leaves[leaf as usize], pods) == pods
            };
            let has_whole_slices = |&(depth, size): &(usize, u64)| {
                let mut by_domain = BTreeMap::<u32, u64>::new();
                for (leaf, pods) in &leaves {
                    *by_domain.entry(tree.ancestor(*leaf, depth)).or_default() += pods;
                }
                // The last slice need not be full.
                let slices: u64 = by_domain.values().map(|it| it.div_ceil(size)).sum();
                slices == by_domain.values().sum::<u64>().div_ceil(size)
            };
            if !leaves.iter().all(takes_its_pods)
                || !member.query.layers.iter().all(has_whole_slices)
            {
                return false;
            }
            required_domains.extend(leaves.iter().map(|(leaf, _)| tree.ancestor(*leaf, required)));
        }
        required_domains.len() == 1
    }

    /// The leaves of a pod set, with its pods in each. Absent if it is not placed, or its flavor lacks a domain.
    fn leaves_of(&mut self, part: &RequestPart, admission: &Admission) -> Option<Vec<(u32, u64)>> {
        self.refresh();
        let placement = admission.placements.iter().find(|it| it.pod_set == part.pod_set)?;
        let domains = placement.domains.iter();
        domains.map(|(it, pods)| Some((self.leaf_in(part.flavor, it)?, u64::from(*pods)))).collect()
    }
}
