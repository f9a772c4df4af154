//! Finding new places for the pods of lost nodes, and leaving every other pod where it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::choose::{Chooser, SearchLevel};
use super::layout::View;
use super::request::{RequestPart, pods_by_leaf};
use super::tally::Query;
use super::{Domain, NodeInventory, Placement, Size};
use crate::{Admission, ResourceId, Shape};

/// The number of pods in each leaf.
type PodCounts = BTreeMap<u32, u32>;
/// Room that has been excluded from the search, and has to be given back.
type Excluded = Vec<(Size, Vec<(Domain, u32)>)>;

impl NodeInventory {
    /// An admission's placements with the pods of the `lost` domains moved, unless some pod has
    /// nowhere to go. The admission must be charged.
    pub fn replace_nodes(
        &mut self,
        shape: &Shape,
        admission: &Admission,
        lost: &[Domain],
    ) -> Option<Vec<Placement>> {
        self.refresh();
        // A lost node may still look usable, as when it has room for some of the pods.
        let closed: Vec<_> = lost.iter().map(|domain| (domain.clone(), u32::MAX)).collect();
        let mut excluded = vec![(vec![(ResourceId::PODS, 1)], closed)];
        self.exclude(&excluded[0].0, &excluded[0].1, 1);
        let regrouped = self.regroup(shape, admission, lost, &mut excluded);
        let replaced = regrouped.and_then(|regrouped| {
            let replaced = admission.placements.iter().map(|old| {
                let afresh = regrouped.iter().find(|it| it.pod_set == old.pod_set).cloned();
                afresh
                    .or_else(|| self.replace_in_pod_set(shape, admission, old, lost, &mut excluded))
            });
            replaced.collect()
        });
        for (size, domains) in &excluded {
            self.exclude(size, domains, -1);
        }
        replaced
    }

    /// Places afresh each leader and its workers, if none of their pods is left to anchor the group.
    fn regroup(
        &mut self,
        shape: &Shape,
        admission: &Admission,
        lost: &[Domain],
        excluded: &mut Excluded,
    ) -> Option<Vec<Placement>> {
        let domains_of = |pod_set: usize| {
            admission
                .placements
                .iter()
                .filter(move |it| it.pod_set == pod_set)
                .flat_map(|it| &it.domains)
        };
        let mut placements = Vec::new();
        for mut part in self.request(shape, admission).ok()??.0 {
            let Some(leader) = &part.leader else { continue };
            let mut domains = domains_of(part.pod_set).chain(domains_of(leader.pod_set)).peekable();
            if domains.peek().is_none() || !domains.all(|(domain, _)| lost.contains(domain)) {
                continue;
            }
            // Pods that have finished keep their places in the assignment.
            part.count =
                domains_of(part.pod_set).fold(0, |sum, (_, pods)| pods.saturating_add(sum));
            let first = placements.len();
            if !self.place_part(&part, View::Soon, &mut placements) {
                return None;
            }
            for Placement { size, domains, .. } in &placements[first..] {
                self.exclude(size, domains, 1);
                excluded.push((size.clone(), domains.clone()));
            }
        }
        Some(placements)
    }

    fn replace_in_pod_set(
        &mut self,
        shape: &Shape,
        admission: &Admission,
        old: &Placement,
        lost: &[Domain],
        excluded: &mut Excluded,
    ) -> Option<Placement> {
        if !old.domains.iter().any(|(domain, _)| lost.contains(domain)) {
            return Some(old.clone());
        }
        let set = shape.pod_sets().get(old.pod_set)?;
        let part = self.part(old.pod_set, set, admission).ok()??;
        let is_in_group = |it: &&Placement| {
            it.pod_set == old.pod_set
                || (set.group.is_some()
                    && shape.pod_sets().get(it.pod_set).is_some_and(|it| it.group == set.group))
        };
        let mut in_group =
            admission.placements.iter().filter(is_in_group).flat_map(|it| &it.domains);
        let anchor = match in_group.find(|(domain, _)| !lost.contains(domain)) {
            Some((domain, _)) => Some(self.leaf_in(part.flavor, domain)?),
            None => None,
        };
        Replacement { part, placed: PodCounts::new(), missing: 0, excluded }
            .run(self, old, lost, anchor)
    }
}

struct Replacement<'a> {
    part: RequestPart,
    placed: PodCounts,
    missing: u32,
    excluded: &'a mut Excluded,
}

impl Replacement<'_> {
    /// Moves the lost pods of one pod set. `anchor` is the leaf of a pod that stays, from this pod
    /// set or its group.
    fn run(
        &mut self,
        inventory: &mut NodeInventory,
        old: &Placement,
        lost: &[Domain],
        anchor: Option<u32>,
    ) -> Option<Placement> {
        for (domain, count) in &old.domains {
            if lost.contains(domain) {
                self.missing += count;
            } else {
                let leaf = inventory.leaf_in(self.part.flavor, domain)?;
                *self.placed.entry(leaf).or_default() += count;
            }
        }
        // Broken slices are made whole where they lie, from the innermost layer outwards.
        let layers = self.part.query.layers.clone();
        for (index, (depth, size)) in layers.iter().enumerate().rev() {
            let tree = &inventory.layout(self.part.flavor)?.tree;
            let mut by_domain = PodCounts::new();
            for (leaf, pods) in &self.placed {
                *by_domain.entry(tree.ancestor(*leaf, *depth)).or_default() += pods;
            }
            let mut inner = layers[index + 1..].to_vec();
            if inner.is_empty() {
                inner.push((tree.depth(), 1));
            }
            for (domain, pods) in by_domain {
                let short = u64::from(pods).next_multiple_of(*size) - u64::from(pods);
                let pods = short.min(self.missing.into()) as u32;
                if !self.add(inventory, &inner, Some((*depth, domain)), pods) {
                    return None;
                }
            }
        }
        let tree = &inventory.layout(self.part.flavor)?.tree;
        let within = match (self.part.search_level, anchor) {
            (SearchLevel::Required(depth), Some(leaf)) => Some((depth, tree.ancestor(leaf, depth))),
            _ => None,
        };
        if !self.add(inventory, &layers, within, self.missing) {
            return None;
        }
        let tree = &inventory.layout(self.part.flavor)?.tree;
        Some(self.part.placement(
            tree,
            old.pod_set,
            &old.size,
            &Vec::from_iter(self.placed.clone()),
        ))
    }

    /// Places some of the missing pods, and returns whether there was room.
    fn add(
        &mut self,
        inventory: &mut NodeInventory,
        layers: &[(usize, u64)],
        within: Option<(usize, u32)>,
        pods: u32,
    ) -> bool {
        if pods == 0 {
            return true;
        }
        let query = Arc::new(Query { layers: layers.to_vec(), ..Query::clone(&self.part.query) });
        let Some(layout) = inventory.layout(self.part.flavor) else { return false };
        let (tree, tally) = layout.tally(&query, View::Soon);
        let chooser =
            Chooser { tree, query: &query, tally, led: None, search_level: self.part.search_level };
        let slices = u64::from(pods).div_ceil(query.slice_size());
        let portions = match within {
            Some((depth, domain)) => chooser.choose_within(depth, domain, slices),
            None => chooser.choose(slices),
        };
        let Some(portions) = portions else { return false };
        let leaves = pods_by_leaf(&portions, pods);
        let Placement { size, domains, .. } = self.part.placement(tree, 0, &query.size, &leaves);
        inventory.exclude(&size, &domains, 1);
        self.excluded.push((size, domains));
        for (leaf, pods) in leaves {
            *self.placed.entry(leaf).or_default() += pods;
        }
        self.missing -= pods;
        true
    }
}
