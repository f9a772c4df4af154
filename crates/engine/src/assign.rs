//! Choosing a flavor for each pod set and resource group.

use smallvec::SmallVec;

use crate::capacity::Capacity;
use crate::placement::{PlacementRequest, View};
use crate::preempt::Search;
use crate::{
    Admission, Amount, FlavorId, FlavorResource, Fungibility, Grant, Obstacle, PodSet,
    PreemptionPolicy, PreemptionReason, QueueSpec, ResourceGroup, ResourceId, Shape, Shortage,
};

/// Where the scans of flavors that stopped early resume, if the flavors that they chose do not work out.
pub(crate) type LastTriedFlavors = SmallVec<[LastTriedFlavor; 2]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LastTriedFlavor {
    pod_set: u16,
    group: u16,
    next_flavor: u16,
}

#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    /// The admission. If it is incomplete, it has what the pod sets before the failure were given.
    pub admission: Admission,
    pub complete: bool,
    /// The chosen flavor resources that have no room as things stand.
    pub contested: SmallVec<[FlavorResource; 2]>,
    /// The highest borrow level among the chosen flavor resources.
    pub borrow_level: u32,
    pub last_tried: LastTriedFlavors,
    pub placement_request: Option<PlacementRequest>,
    /// A pod set for which the nodes of its flavor have no room as things stand.
    pub unplaced: Option<(usize, FlavorId)>,
}

impl Assignment {
    /// The room that is held for a head that cannot start. A head that could not take its quota back later keeps others
    /// from borrowing it now.
    pub fn held_room(&self, spec: &QueueSpec, capacity: &mut Capacity) -> Option<Admission> {
        if spec.preemption.within_cohort == PreemptionPolicy::Anybody || spec.yields() {
            return None;
        }
        let queue = self.admission.queue;
        let grants = self.admission.totals().map(|(flavor_resource, wanted)| {
            let cell = capacity.ledger.cell(queue, flavor_resource);
            let extra = if self.borrow_level > 0 { cell.borrowing_limit } else { Amount::ZERO };
            Grant {
                pod_set: 0,
                flavor_resource,
                amount: wanted.min(cell.quota + extra - cell.usage).max(Amount::ZERO),
            }
        });
        let mut held_room = Admission::of(queue, grants);
        if let Some(placement_request) = &self.placement_request {
            held_room.placements = capacity
                .inventory
                .place_in(placement_request, View::Cleared)
                .unwrap_or_default()
                .into();
        }
        Some(held_room)
    }
}

/// How an amount can be obtained, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum FitMode {
    /// The workload would be entitled to preempt, but there is nobody to evict.
    NoCandidates,
    Preempt,
    Reclaim,
    Fits,
}

#[derive(Clone, Copy, Debug)]
struct Fit {
    mode: FitMode,
    borrow_level: u32,
}

impl Fit {
    /// The rank among flavors. Greater is better.
    fn rank(self, rules: Fungibility) -> (bool, i64, i64) {
        let (mode, least_borrowing) = (self.mode as i64, -i64::from(self.borrow_level));
        let (first, second) =
            if rules.prefer_preemption { (least_borrowing, mode) } else { (mode, least_borrowing) };
        (self.mode != FitMode::NoCandidates, first, second)
    }

    fn ends_scan(self, rules: Fungibility) -> bool {
        let mode_will_do = match self.mode {
            FitMode::Fits => true,
            FitMode::Reclaim | FitMode::Preempt => rules.stop_at_preemption,
            FitMode::NoCandidates => false,
        };
        mode_will_do && (self.borrow_level == 0 || rules.stop_at_borrowing)
    }
}

type Requests = SmallVec<[(ResourceId, Amount); 4]>;

/// A usable flavor, with how each requested resource of the group fits in it.
struct FlavorFit {
    flavor: FlavorId,
    fits: SmallVec<[(FlavorResource, Fit); 4]>,
    worst: Fit,
}

pub(crate) struct Assigner<'a, 's> {
    pub search: &'s mut Search<'a>,

    pub shape: &'s Shape,
    pub last_tried: &'s [LastTriedFlavor],
    /// Pod sets, and flavors on whose nodes they have already failed to find room.
    pub refused: &'s [(usize, FlavorId)],
    /// The shortages, filled in only when somebody asks why a workload waits, which keeps text and allocation out of
    /// cycles.
    pub shortages: Option<&'s mut Vec<Shortage>>,
}

impl Assigner<'_, '_> {
    /// Assigns flavors to the pod sets, in order and greedily. The first that finds no flavor ends
    /// the attempt. The result is boxed, since it is large and is passed up through many calls.
    pub fn assign(&mut self, counts: SmallVec<[u32; 4]>) -> Box<Assignment> {
        let mut result = Box::new(Assignment {
            admission: Admission { counts, ..Admission::of(self.search.queue, []) },
            complete: true,
            contested: SmallVec::new(),
            borrow_level: 0,
            last_tried: LastTriedFlavors::new(),
            placement_request: None,
            unplaced: None,
        });
        for first in 0..self.shape.pod_sets().len() {
            let (grants, contested) = (result.admission.grants.len(), result.contested.len());
            let (borrow_level, last_tried) = (result.borrow_level, result.last_tried.len());
            if let Some(shortages) = &mut self.shortages {
                let pod_set = self.shape.pod_sets()[first].name.clone();
                shortages.push(Shortage { pod_set, obstacles: Vec::new() });
            }
            if !self.assign_together(first, &mut result) {
                result.admission.grants.truncate(grants);
                result.last_tried.truncate(last_tried);
                (result.complete, result.borrow_level) = (false, borrow_level);
                return result;
            }
            if result.contested.len() == contested
                && let Some(shortages) = &mut self.shortages
            {
                shortages.pop();
            }
        }
        result
    }

    /// Assigns flavors to the pod sets that choose theirs together with `first`, and returns whether it found any.
    fn assign_together(&mut self, first: usize, result: &mut Assignment) -> bool {
        let spec = self.search.spec();
        let members = self.shape.led_by(first);
        let requests = self.joint_requests(first, &result.admission, None);
        let uncovered =
            requests.iter().find(|(it, amount)| *amount > Amount::ZERO && !spec.covers(*it));
        if !self.search.policy.ignore_uncovered
            && let Some((resource, _)) = uncovered
        {
            note(&mut self.shortages, || Obstacle::Uncovered(*resource));
            return false;
        }

        for (index, group) in spec.groups.iter().enumerate() {
            let in_group =
                |(resource, _): &(ResourceId, Amount)| group.resources.contains(resource);
            let wanted: Requests = requests.iter().copied().filter(in_group).collect();
            if wanted.is_empty() {
                continue;
            }
            let Some(flavor_fit) = self.scan(first, index, group, &wanted, result) else {
                return false;
            };
            for (flavor_resource, fit) in flavor_fit.fits {
                result.borrow_level = result.borrow_level.max(fit.borrow_level);
                if fit.mode != FitMode::Fits {
                    result.contested.push(flavor_resource);
                }
            }
            for pod_set in members.clone() {
                let own = self.requests(
                    pod_set,
                    result.admission.counts[pod_set],
                    Some(flavor_fit.flavor),
                );
                let grants = own.filter(in_group).map(|(resource, amount)| Grant {
                    pod_set,
                    flavor_resource: FlavorResource { resource, flavor: flavor_fit.flavor },
                    amount,
                });
                result.admission.grants.extend(grants);
            }
        }
        true
    }

    /// The summed requests of all the pod sets that choose their flavors together with `first`.
    fn joint_requests(
        &self,
        first: usize,
        so_far: &Admission,
        flavor: Option<FlavorId>,
    ) -> Requests {
        let mut requests = Requests::new();
        for member in self.shape.led_by(first) {
            for (resource, amount) in self.requests(member, so_far.counts[member], flavor) {
                match requests.iter_mut().find(|(known, _)| *known == resource) {
                    Some((_, total)) => *total += amount,
                    None => requests.push((resource, amount)),
                }
            }
        }
        requests
    }

    fn requests(
        &self,
        pod_set: usize,
        count: u32,
        flavor: Option<FlavorId>,
    ) -> impl Iterator<Item = (ResourceId, Amount)> {
        let pods = self.search.spec().covers(ResourceId::PODS).then_some((ResourceId::PODS, 1));
        let per_pod = self.shape.pod_sets()[pod_set].per_pod_in(flavor).iter().copied().chain(pods);
        per_pod.map(move |(it, each)| (it, Amount::from(each.max(0)) * count))
    }

    /// Takes the first flavor that is good enough, or failing that the best.
    fn scan(
        &mut self,
        first: usize,
        index: usize,
        group: &ResourceGroup,
        wanted: &Requests,
        result: &mut Assignment,
    ) -> Option<FlavorFit> {
        let rules = self.search.spec().fungibility;
        let here = LastTriedFlavor { pod_set: first as u16, group: index as u16, next_flavor: 0 };
        let resumed =
            self.last_tried.iter().find(|it| LastTriedFlavor { next_flavor: 0, ..**it } == here);
        let start = usize::from(resumed.unwrap_or(&here).next_flavor);
        let mut best: Option<FlavorFit> = None;
        for (position, flavor) in group.flavors.iter().enumerate().skip(start) {
            let Some(flavor_fit) = self.flavor_fit(first, *flavor, wanted, &result.admission)
            else {
                continue;
            };
            if flavor_fit.worst.ends_scan(rules) {
                if position + 1 < group.flavors.len() {
                    result
                        .last_tried
                        .push(LastTriedFlavor { next_flavor: position as u16 + 1, ..here });
                }
                return Some(flavor_fit);
            }
            if best
                .as_ref()
                .is_none_or(|best| flavor_fit.worst.rank(rules) > best.worst.rank(rules))
            {
                best = Some(flavor_fit);
            }
        }
        best
    }

    fn flavor_fit(
        &mut self,
        first: usize,
        id: FlavorId,
        wanted: &Requests,
        so_far: &Admission,
    ) -> Option<FlavorFit> {
        let (shape, flavor) = (self.shape, self.search.capacity.inventory.flavor(id));
        for member in shape.led_by(first) {
            let set @ PodSet { filter, .. } = &shape.pod_sets()[member];
            if self.refused.contains(&(member, id)) {
                return None;
            }
            if let Some(obstacle) = self.topology_conflict(id, set, wanted) {
                note(&mut self.shortages, || obstacle);
                return None;
            }
            if let Some(taint) = filter.untolerated(flavor) {
                note(&mut self.shortages, || Obstacle::Taint(id, taint.clone()));
                return None;
            }
            if !filter.accepts(id, flavor) {
                note(&mut self.shortages, || Obstacle::Affinity(id));
                return None;
            }
        }

        let varies = shape.led_by(first).any(|it| !shape.pod_sets()[it].variants.is_empty());
        let varied = varies.then(|| {
            let mut all = self.joint_requests(first, so_far, Some(id));
            all.retain(|(resource, _)| wanted.iter().any(|(it, _)| it == resource));
            all
        });
        let mut fits = SmallVec::new();
        for (resource, request) in varied.as_ref().unwrap_or(wanted) {
            let flavor_resource = FlavorResource { resource: *resource, flavor: id };
            match self.fit(flavor_resource, so_far.amount_of(flavor_resource), *request) {
                Some(fit) => fits.push((flavor_resource, fit)),
                None if self.shortages.is_none() => return None,
                None => {}
            }
        }
        let rules = self.search.spec().fungibility;
        let worst = fits.iter().map(|(_, it): &(_, Fit)| *it).min_by_key(|it| it.rank(rules))?;
        (fits.len() == wanted.len()).then_some(FlavorFit { flavor: id, fits, worst })
    }

    fn topology_conflict(&self, id: FlavorId, set: &PodSet, wanted: &Requests) -> Option<Obstacle> {
        let topology = |id: &FlavorId| self.search.capacity.inventory.flavor(*id).topology.as_ref();
        // A budget that a transformation charges is on no node, so its flavor needs no topology.
        let is_on_node = |resource: &ResourceId| {
            *resource == ResourceId::PODS
                || set.on_node.as_ref().is_none_or(|size| size.iter().any(|(it, _)| it == resource))
        };
        match (set.topology_request.as_deref(), topology(&id)) {
            (None, None) => None,
            (None, Some(_)) => {
                let mut all = self.search.spec().groups.iter().flat_map(|group| &group.flavors);
                all.any(|it| topology(it).is_none()).then_some(Obstacle::TopologyOnly(id))
            }
            (Some(_), None) => wanted
                .iter()
                .any(|(resource, amount)| *amount > Amount::ZERO && is_on_node(resource))
                .then_some(Obstacle::NoTopology(id)),
            (Some(asked), Some(topology)) => {
                let missing = asked.levels().find(|level| !topology.levels.contains(level))?;
                Some(Obstacle::MissingLevel(id, missing.clone()))
            }
        }
    }

    fn fit(
        &mut self,
        flavor_resource: FlavorResource,
        earlier: Amount,
        request: Amount,
    ) -> Option<Fit> {
        let (queue, amount) = (self.search.queue, earlier + request);
        let ledger = &self.search.capacity.ledger;
        if self.search.within_nominal
            && amount.is_positive()
            && !ledger.within_nominal(queue, flavor_resource, amount)
        {
            return None;
        }
        let missing = amount - ledger.available(queue, flavor_resource);
        let reach = ledger.reach(queue, flavor_resource, amount);
        if missing <= Amount::ZERO {
            return Some(Fit { mode: FitMode::Fits, borrow_level: reach.borrow_level });
        }
        let (maximum, nominal) = (
            ledger.maximum(queue.into(), flavor_resource),
            ledger.cell(queue, flavor_resource).quota,
        );
        if amount > maximum {
            note(&mut self.shortages, || Obstacle::OverMaximum {
                flavor_resource,
                earlier,
                request,
                maximum,
            });
            return None;
        }
        note(&mut self.shortages, || Obstacle::Short { flavor_resource, missing });

        let preemption = self.search.spec().preemption;
        let may_preempt = amount <= nominal
            || reach.below_root
            || preemption.while_borrowing.is_some()
            || (self.search.policy.is_fair()
                && preemption.within_cohort != PreemptionPolicy::Nobody);
        (may_preempt || self.can_take_from_yielding(flavor_resource, amount))
            .then(|| self.fit_by_preemption(flavor_resource, amount, reach.borrow_level))
    }

    /// Whether holders that yield help to make room for an amount, which they do even for a workload that would borrow.
    fn can_take_from_yielding(&mut self, flavor_resource: FlavorResource, amount: Amount) -> bool {
        self.search.has_yielding_holders()
            && (self.search.victims_for(flavor_resource, amount).iter().flatten())
                .any(|it| it.reason == PreemptionReason::OverBudget)
    }

    fn fit_by_preemption(
        &mut self,
        flavor_resource: FlavorResource,
        amount: Amount,
        borrow_level: u32,
    ) -> Fit {
        let (queue, spec) = (self.search.queue, self.search.spec());
        // The answer would rank no flavor, order no head, and size no room that is held.
        if self.search.policy.is_fair()
            && spec.preemption.within_cohort == PreemptionPolicy::Anybody
            && spec.group_of(flavor_resource.resource).is_some_and(|it| it.flavors.len() == 1)
        {
            return Fit { mode: FitMode::Preempt, borrow_level };
        }
        let Some(victims) = self.search.victims_for(flavor_resource, amount) else {
            return Fit { mode: FitMode::NoCandidates, borrow_level };
        };
        let evicts_own = victims.iter().any(|victim| victim.admission.queue == queue);
        let gone = victims.iter().map(|victim| victim.admission);
        Fit {
            mode: if evicts_own { FitMode::Preempt } else { FitMode::Reclaim },
            borrow_level: self
                .search
                .capacity
                .without(gone, |it| it.ledger.reach(queue, flavor_resource, amount).borrow_level),
        }
    }
}

/// Adds an obstacle to the last shortage, if anybody has asked for shortages.
fn note(shortages: &mut Option<&mut Vec<Shortage>>, obstacle: impl FnOnce() -> Obstacle) {
    if let Some(shortage) = shortages.as_mut().and_then(|all| all.last_mut()) {
        shortage.obstacles.push(obstacle());
    }
}
