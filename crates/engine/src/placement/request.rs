//! Placing all the pod sets of a workload, each in the room that the earlier ones leave.

use std::sync::Arc;

use super::choose::{Chooser, Portion, SearchLevel};
use super::layout::{DomainTree, View};
use super::tally::Query;
use super::{Domain, Extent, HOSTNAME, NodeInventory, NodePool, Placement, Size, TopologyRequest};
use crate::{Admission, FlavorId, FlavorResource, Grant, NodeFilter, Obstacle, PodSet, Shape};

/// A pod set that has a flavor with a topology, with its leader if it has one.
#[derive(Clone, Debug)]
pub(super) struct RequestPart {
    pub pod_set: usize,
    pub count: u32,
    pub flavor: FlavorId,
    /// All the flavors of the pod set, sorted, including `flavor`.
    pub flavors: Vec<FlavorId>,
    pub search_level: SearchLevel,
    pub query: Arc<Query>,
    pub leader: Option<Box<RequestPart>>,
}

impl RequestPart {
    /// The number of slices. A last slice that is not full is given the room of a full one.
    pub fn slices(&self) -> u64 {
        u64::from(self.count).div_ceil(self.query.slice_size())
    }

    pub fn placement(
        &self,
        tree: &DomainTree,
        pod_set: usize,
        size: &Size,
        leaves: &[(u32, u32)],
    ) -> Placement {
        let domain = |leaf: u32| match &tree.leaves[leaf as usize] {
            leaf if tree.has_hosts => Domain::Host(leaf.name.clone()),
            leaf => {
                let values = tree.values_of(leaf).cloned().collect();
                Domain::Pool(Arc::new(NodePool { flavors: self.flavors.clone(), values }))
            }
        };
        Placement {
            pod_set,
            levels: if tree.has_hosts {
                vec![HOSTNAME.into()]
            } else {
                tree.topology.levels.clone()
            },
            size: size.clone(),
            domains: leaves.iter().map(|(leaf, count)| (domain(*leaf), *count)).collect(),
        }
    }
}

/// The pods of each leaf, with any beyond `count` taken off the end.
pub(super) fn pods_by_leaf(portions: &[Portion], mut count: u32) -> Vec<(u32, u32)> {
    let leaves = portions.iter().map(|portion| {
        let pods = portion.amount.min(count.into()) as u32;
        count -= pods;
        (portion.domain, pods)
    });
    leaves.filter(|(_, pods)| *pods > 0).collect()
}

/// What a workload needs placed, given its flavors.
#[derive(Clone, Debug)]
pub(crate) struct PlacementRequest(pub(super) Vec<RequestPart>);

impl PlacementRequest {
    /// Whether it has one kind of pod. More room then never makes it fail, as it can when pod sets are placed in turn.
    pub fn is_simple(&self) -> bool {
        matches!(self.0[..], [RequestPart { leader: None, .. }])
    }

    fn has_pod_set(&self, index: usize) -> bool {
        self.0.iter().any(|it| {
            it.pod_set == index || it.leader.as_ref().is_some_and(|it| it.pod_set == index)
        })
    }

    pub fn flavor_resources<'a>(
        &'a self,
        admission: &'a Admission,
    ) -> impl Iterator<Item = FlavorResource> + 'a {
        admission
            .grants
            .iter()
            .filter(|it| self.has_pod_set(it.pod_set))
            .map(|it| it.flavor_resource)
    }
}

impl NodeInventory {
    /// What an admission needs placed, if anything. Fails with a pod set whose request cannot be
    /// met anywhere.
    pub fn request(
        &self,
        shape: &Shape,
        admission: &Admission,
    ) -> Result<Option<PlacementRequest>, (usize, Obstacle)> {
        let is_placing = |it: &Grant| self.flavor(it.flavor_resource.flavor).topology.is_some();
        if !admission.grants.iter().any(is_placing)
            && shape.pod_sets().iter().all(|it| it.topology_request.is_none())
        {
            return Ok(None);
        }
        let mut parts = Vec::new();
        for (index, set) in shape.pod_sets().iter().enumerate() {
            parts.extend(self.part(index, set, admission).map_err(|it| (index, it))?);
        }
        for first in 0..shape.pod_sets().len() {
            if parts.len() < 2 {
                break;
            }
            let members: Vec<_> = shape.led_by(first).collect();
            let position = |set| parts.iter().position(|it: &RequestPart| it.pod_set == set);
            if let [a, b] = members[..]
                && let (Some(a), Some(b)) = (position(a), position(b))
                && parts[a].flavor == parts[b].flavor
                && parts[a].count.min(parts[b].count) == 1
            {
                let mut leader = parts.remove(b);
                if leader.count > 1 {
                    std::mem::swap(&mut leader, &mut parts[a]);
                }
                parts[a].leader = Some(Box::new(leader));
            }
        }
        Ok((!parts.is_empty()).then_some(PlacementRequest(parts)))
    }

    pub(super) fn part(
        &self,
        index: usize,
        set: &PodSet,
        admission: &Admission,
    ) -> Result<Option<RequestPart>, Obstacle> {
        let grants = admission.grants.iter().filter(|grant| grant.pod_set == index);
        let flavors = grants.map(|grant| grant.flavor_resource.flavor);
        let mut placing =
            flavors.clone().filter_map(|id| Some((id, self.flavor(id).topology.as_ref()?)));
        let count = admission.counts.get(index).copied().unwrap_or(0);
        let (id, topology) = match placing.next() {
            _ if count == 0 => return Ok(None),
            None if set.topology_request.is_none() => return Ok(None),
            Some(first) if placing.all(|(other, ..)| other == first.0) => first,
            _ => return Err(Obstacle::NotOneTopology),
        };
        let depth_of = |level: &String| match topology.levels.iter().position(|it| it == level) {
            Some(index) => Ok(index + 1),
            None => Err(Obstacle::MissingLevel(id, level.clone())),
        };
        let TopologyRequest { extent, layers } =
            set.topology_request.as_deref().cloned().unwrap_or_default();
        let last = topology.levels.len();
        let (search_level, first) = match &extent {
            Extent::Required(level) => (SearchLevel::Required as fn(_) -> _, depth_of(level)?),
            Extent::Preferred(level) => (SearchLevel::Preferred as _, depth_of(level)?),
            Extent::Anywhere => {
                let level = match self.packs_unconstrained_tightly {
                    true => SearchLevel::AnywhereTightly,
                    false => SearchLevel::Anywhere,
                };
                (level as _, if layers.is_empty() { last } else { 1 })
            }
        };
        let layers = layers.iter().map(|(level, size)| Ok((depth_of(level)?, u64::from(*size))));
        let mut layers = layers.collect::<Result<Vec<_>, _>>()?;
        if layers.is_empty() {
            layers.push((last, 1));
        }
        let nests = layers.iter().all(|(_, size)| *size > 0)
            && layers.is_sorted_by(|outer, inner| outer.0 < inner.0 && outer.1 % inner.1 == 0);
        if layers[0].0 < first || !nests {
            return Err(Obstacle::SlicesDoNotNest);
        }
        let filter = self.filter_for(&set.filter, index, admission);
        let mut flavors: Vec<_> = flavors.collect();
        flavors.sort_unstable();
        flavors.dedup();
        let query = Arc::new(Query { size: set.size(), filter, layers });
        Ok(Some(RequestPart {
            pod_set: index,
            count,
            flavor: id,
            flavors,
            search_level: search_level(first),
            query,
            leader: None,
        }))
    }

    pub fn filter_for(
        &self,
        own: &NodeFilter,
        pod_set: usize,
        admission: &Admission,
    ) -> NodeFilter {
        let mut filter = own.clone();
        for grant in admission.grants.iter().filter(|grant| grant.pod_set == pod_set) {
            for added in &self.flavor(grant.flavor_resource.flavor).tolerations {
                if !filter.tolerations.contains(added) {
                    filter.tolerations.push(added.clone());
                }
            }
        }
        filter
    }

    /// A pod set that has no room, and its flavor. A request of one pod set needs only a look at a tally.
    pub fn first_unplaced(
        &mut self,
        request: &PlacementRequest,
        view: View,
    ) -> Option<(usize, FlavorId)> {
        let failed = match &request.0[..] {
            [part @ RequestPart { leader: None, .. }] => {
                let depth =
                    if let SearchLevel::Required(depth) = part.search_level { depth } else { 0 };
                let tally = self.layout(part.flavor).map(|it| it.tally(&part.query, view).1);
                tally.is_none_or(|it| !it.any_has(depth, part.slices())).then_some(part)?
            }
            parts => &parts[self.place_in(request, view).err()?],
        };
        Some((failed.pod_set, failed.flavor))
    }

    /// Places the pods, clear of departing pods if that is possible.
    pub fn place(&mut self, request: &PlacementRequest) -> Option<Vec<Placement>> {
        let at_once = self.has_departing_pods().then(|| self.place_in(request, View::Now).ok());
        at_once.flatten().or_else(|| self.place_in(request, View::Soon).ok())
    }

    pub fn place_in(
        &mut self,
        request: &PlacementRequest,
        view: View,
    ) -> Result<Vec<Placement>, usize> {
        self.place_or_ask(request, view, |_, index| index)
    }

    /// Places the pods, or calls `ask` on the part that fails, with the room that the earlier ones
    /// left it.
    pub(super) fn place_or_ask<T>(
        &mut self,
        request: &PlacementRequest,
        view: View,
        ask: impl FnOnce(&mut Self, usize) -> T,
    ) -> Result<Vec<Placement>, T> {
        let (mut placements, mut excluded) = (Vec::<Placement>::new(), 0);
        let failed = request.0.iter().position(|part| {
            for placement in &placements[excluded..] {
                self.exclude(&placement.size, &placement.domains, 1);
            }
            excluded = placements.len();
            !self.place_part(part, view, &mut placements)
        });
        let answer = failed.map(|index| ask(self, index));
        for placement in &placements[..excluded] {
            self.exclude(&placement.size, &placement.domains, -1);
        }
        placements.sort_unstable_by_key(|it| it.pod_set);
        answer.map_or(Ok(placements), Err)
    }

    /// Adds the placements of one part, and returns whether there was room.
    pub(super) fn place_part(
        &mut self,
        part: &RequestPart,
        view: View,
        into: &mut Vec<Placement>,
    ) -> bool {
        let query = &part.query;
        let Some(layout) = self.layout(part.flavor) else {
            debug_assert!(false, "a flavor with a topology has a layout");
            return false;
        };
        let (tree, tally) = layout.tally(query, view);
        part.search_level.depths().for_each(|depth| _ = tally.sort(depth));
        let led = part.leader.as_ref().map(|it| tally.beside(tree, query, view, &it.query));
        let chooser = Chooser { tree, query, tally, led, search_level: part.search_level };
        let Some(portions) = chooser.choose(part.slices()) else { return false };
        into.push(part.placement(
            tree,
            part.pod_set,
            &query.size,
            &pods_by_leaf(&portions, part.count),
        ));
        if let Some(leader) = &part.leader {
            let Some(Portion { domain, .. }) = portions.iter().find(|it| it.leads) else {
                debug_assert!(false, "one portion has the leader");
                return false;
            };
            into.push(part.placement(tree, leader.pod_set, &leader.query.size, &[(*domain, 1)]));
        }
        true
    }
}
