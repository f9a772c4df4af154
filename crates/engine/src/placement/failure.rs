//! Why pods cannot be placed, with the numbers.

use std::collections::BTreeMap;

use super::choose::SearchLevel;
use super::layout::View;
use super::request::RequestPart;
use super::{NodeInventory, PlacementRequest};
use crate::{FlavorId, ResourceId, Taint};

#[derive(Clone, Debug, PartialEq)]
pub struct PlacementFailure {
    pub flavor: FlavorId,
    /// The number of pods in a slice, which is 1 if they are not sliced.
    pub slice_size: u64,
    pub wanted_slices: u64,
    /// The slices that fit: in the best domain for a required level, otherwise in all.
    pub fitting_slices: u64,
    /// The most pods that would fit with no workload on the nodes, if that is still too few.
    pub at_most: Option<u64>,
    /// Usable nodes with the labels of the flavor and of every level.
    pub nodes: u32,
    pub excluded: BTreeMap<Exclusion, u32>,
    /// Nodes of the flavor that lack a level's label.
    pub unlabelled: u32,
}

/// The first reason for which a node takes no pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exclusion {
    Taint(Taint),
    Selector,
    Affinity,
    Resource(ResourceId),
}

impl NodeInventory {
    /// The first pod set that has no room, and why. Absent if all can be placed.
    pub fn failure(&mut self, request: &PlacementRequest) -> Option<(usize, PlacementFailure)> {
        let mut failure_in = |view| {
            self.place_or_ask(request, view, |inventory, index| {
                inventory.failed_pod_set(&request.0[index], view)
            })
            .err()?
        };
        let (never, now) = (failure_in(View::Cleared), failure_in(View::Soon)?);
        let Some((hopeless, cleared)) = never else { return Some(now) };
        let at_most = Some(cleared.fitting_slices * cleared.slice_size);
        let failure = if now.0 == hopeless { now.1 } else { cleared };
        Some((hopeless, PlacementFailure { at_most, ..failure }))
    }

    /// The pod set to blame for a part that has no room: its leader if that fits nowhere even alone, or else the part
    /// itself.
    fn failed_pod_set(
        &mut self,
        part: &RequestPart,
        view: View,
    ) -> Option<(usize, PlacementFailure)> {
        let leader =
            part.leader.as_ref().and_then(|it| Some((it.pod_set, self.describe(it, view)?)));
        let leader = leader.filter(|(_, failure)| failure.fitting_slices == 0);
        leader.or_else(|| Some((part.pod_set, self.describe(part, view)?)))
    }

    fn describe(&mut self, part: &RequestPart, view: View) -> Option<PlacementFailure> {
        let (query, layout) = (&part.query, self.layout(part.flavor)?);
        let unlabelled = layout.unlabelled;
        let (tree, tally) = layout.tally(query, view);
        let depth = if let SearchLevel::Required(depth) = part.search_level { depth } else { 0 };
        let best = match &part.leader {
            Some(leader) => {
                let led = tally.beside(tree, query, view, &leader.query);
                led[depth].iter().flatten().map(|it| it.slices).max()
            }
            None => tally.counts[depth].iter().map(|it| it.slices).max(),
        };
        let mut excluded = BTreeMap::new();
        for leaf in &tree.leaves {
            let mut short = query
                .size
                .iter()
                .filter(|(it, each)| *each > 0 && leaf.free(*it, view) < (*each).into());
            let short = short.next_back().map(|(it, _)| Exclusion::Resource(*it));
            let nodes = leaf.usable_nodes.iter();
            for why in nodes.filter_map(|it| query.filter.exclusion(it).or(short.clone())) {
                *excluded.entry(why).or_default() += 1;
            }
        }
        Some(PlacementFailure {
            flavor: part.flavor,
            slice_size: query.slice_size(),
            wanted_slices: part.slices(),
            fitting_slices: best.unwrap_or(0),
            at_most: None,
            nodes: tree.leaves.iter().map(|leaf| leaf.usable_nodes.len() as u32).sum(),
            excluded,
            unlabelled,
        })
    }
}
