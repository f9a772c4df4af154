//! Choosing a flavor for each pod set and resource group.

use smallvec::SmallVec;

use crate::placement::{Gang, View};
use crate::preempt::Search;
use crate::room::Room;
use crate::{
    Admission, Amount, Flavor, FlavorId, FlavorResource, Fungibility, Grant, Obstacle, PodSet,
    PreemptionPolicy, QueueSpec, ResourceGroup, ResourceId, Shape, Shortage, TopologyRequest,
};

/// Where scans that stopped early go on, if what they chose comes to nothing.
pub(crate) type Bookmarks = SmallVec<[Bookmark; 2]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bookmark {
    pod_set: u16,
    group: u16,
    next_flavor: u16,
}

#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    /// If incomplete, what the pod sets before the failure were given.
    pub admission: Admission,
    pub complete: bool,
    /// The chosen pairs that have no room as things stand.
    pub contested: SmallVec<[FlavorResource; 2]>,
    /// The highest borrow level among the chosen pairs.
    pub level: u32,
    pub bookmarks: Bookmarks,
    pub gang: Option<Gang>,
    /// A pod set for which the nodes of its flavor have no room as things stand.
    pub unplaced: Option<(usize, FlavorId)>,
}

impl Assignment {
    /// A stuck head that could not take its quota back later keeps others from borrowing it now.
    pub fn held(&self, spec: &QueueSpec, room: &mut Room) -> Option<Admission> {
        if spec.preemption.within_cohort == PreemptionPolicy::Anybody {
            return None;
        }
        let queue = self.admission.queue;
        let grants = self.admission.totals().map(|(pair, wanted)| {
            let cell = room.ledger.cell(queue, pair);
            let extra = if self.level > 0 { cell.borrowing_limit } else { Amount::ZERO };
            Grant {
                pod_set: 0,
                flavor_resource: pair,
                amount: wanted.min(cell.quota + extra - cell.usage).max(Amount::ZERO),
            }
        });
        let mut held = Admission::of(queue, grants);
        if let Some(gang) = &self.gang {
            held.placements = room.floor.place_in(gang, View::Cleared).unwrap_or_default().into();
        }
        Some(held)
    }
}

/// How an amount can be had, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    /// It would be entitled to preempt, but there is nobody to evict.
    Stuck,
    Evict,
    Reclaim,
    Fits,
}

#[derive(Clone, Copy, Debug)]
struct Verdict {
    way: Way,
    level: u32,
}

impl Verdict {
    /// Greater is better.
    fn rank(self, rules: Fungibility) -> (bool, i64, i64) {
        let (way, topology_request) = (self.way as i64, -i64::from(self.level));
        let (first, second) =
            if rules.prefer_preemption { (topology_request, way) } else { (way, topology_request) };
        (self.way != Way::Stuck, first, second)
    }

    fn ends_scan(self, rules: Fungibility) -> bool {
        let way_will_do = match self.way {
            Way::Fits => true,
            Way::Reclaim | Way::Evict => rules.stop_at_preemption,
            Way::Stuck => false,
        };
        way_will_do && (self.level == 0 || rules.stop_at_borrowing)
    }
}

type Requests = SmallVec<[(ResourceId, Amount); 4]>;

/// A usable flavor, with a verdict for each requested resource of the group.
struct Offer {
    flavor: FlavorId,
    verdicts: SmallVec<[(FlavorResource, Verdict); 4]>,
    worst: Verdict,
}

pub(crate) struct Assigner<'a, 's> {
    pub search: &'s mut Search<'a>,
    pub flavors: &'a [Flavor],
    pub shape: &'s Shape,
    pub bookmarks: &'s [Bookmark],
    /// Pod sets, and flavors on whose nodes they have already failed to find room.
    pub refused: &'s [(usize, FlavorId)],
    /// Filled in only when somebody asks why, which keeps text and allocation out of cycles.
    pub shortages: Option<&'s mut Vec<Shortage>>,
}

impl Assigner<'_, '_> {
    /// Pod sets choose in order and greedily. The first that finds no flavor ends the attempt.
    pub fn assign(&mut self, counts: SmallVec<[u32; 4]>) -> Assignment {
        let mut result = Assignment {
            admission: Admission { counts, ..Admission::of(self.search.queue, []) },
            complete: true,
            contested: SmallVec::new(),
            level: 0,
            bookmarks: Bookmarks::new(),
            gang: None,
            unplaced: None,
        };
        for first in 0..self.shape.pod_sets().len() {
            let (grants, contested) = (result.admission.grants.len(), result.contested.len());
            let (level, bookmarks) = (result.level, result.bookmarks.len());
            if let Some(shortages) = &mut self.shortages {
                let pod_set = self.shape.pod_sets()[first].name.clone();
                shortages.push(Shortage { pod_set, obstacles: Vec::new() });
            }
            if self.assign_together(first, &mut result).is_none() {
                result.admission.grants.truncate(grants);
                result.bookmarks.truncate(bookmarks);
                return Assignment { complete: false, level, ..result };
            }
            if let Some(shortages) = &mut self.shortages {
                shortages.pop_if(|_| result.contested.len() == contested);
            }
        }
        result
    }

    fn assign_together(&mut self, first: usize, result: &mut Assignment) -> Option<()> {
        let spec = self.search.spec();
        let members = self.shape.led_by(first);
        let requests = self.joint_requests(first, &result.admission, None);
        let uncovered =
            requests.iter().find(|(it, amount)| *amount > Amount::ZERO && !spec.covers(*it));
        if let Some((resource, _)) = uncovered.filter(|_| !self.search.policy.ignore_uncovered) {
            self.note(|| Obstacle::Uncovered(*resource));
            return None;
        }

        for (index, group) in spec.groups.iter().enumerate() {
            let in_group =
                |(resource, _): &(ResourceId, Amount)| group.resources.contains(resource);
            let wanted: Requests = requests.iter().copied().filter(in_group).collect();
            if wanted.is_empty() {
                continue;
            }
            let offer = self.scan(first, index, group, &wanted, result)?;
            for (pair, verdict) in offer.verdicts {
                result.level = result.level.max(verdict.level);
                if verdict.way != Way::Fits {
                    result.contested.push(pair);
                }
            }
            for pod_set in members.clone() {
                let own =
                    self.requests(pod_set, result.admission.counts[pod_set], Some(offer.flavor));
                let grants = own.filter(in_group).map(|(resource, amount)| Grant {
                    pod_set,
                    flavor_resource: FlavorResource { resource, flavor: offer.flavor },
                    amount,
                });
                result.admission.grants.extend(grants);
            }
        }
        Some(())
    }

    /// Those of all the pod sets that choose with `first`.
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
    ) -> Option<Offer> {
        let rules = self.search.spec().fungibility;
        let here = Bookmark { pod_set: first as u16, group: index as u16, next_flavor: 0 };
        let resumed = self.bookmarks.iter().find(|it| Bookmark { next_flavor: 0, ..**it } == here);
        let start = usize::from(resumed.unwrap_or(&here).next_flavor);
        let mut best: Option<Offer> = None;
        for (position, flavor) in group.flavors.iter().enumerate().skip(start) {
            let Some(offer) = self.offer(first, *flavor, wanted, &result.admission) else {
                continue;
            };
            if offer.worst.ends_scan(rules) {
                if position + 1 < group.flavors.len() {
                    result.bookmarks.push(Bookmark { next_flavor: position as u16 + 1, ..here });
                }
                return Some(offer);
            }
            if best.as_ref().is_none_or(|best| offer.worst.rank(rules) > best.worst.rank(rules)) {
                best = Some(offer);
            }
        }
        best
    }

    fn offer(
        &mut self,
        first: usize,
        id: FlavorId,
        wanted: &Requests,
        so_far: &Admission,
    ) -> Option<Offer> {
        let (shape, flavor) = (self.shape, &self.flavors[id.0 as usize]);
        for member in shape.led_by(first) {
            let PodSet { filter, topology_request, .. } = &shape.pod_sets()[member];
            if self.refused.contains(&(member, id)) {
                return None;
            }
            if let Some(obstacle) = self.topology_conflict(id, topology_request.as_deref(), wanted)
            {
                self.note(|| obstacle);
                return None;
            }
            if let Some(taint) = filter.untolerated(flavor) {
                self.note(|| Obstacle::Taint(id, taint.clone()));
                return None;
            }
            if !filter.accepts(id, flavor) {
                self.note(|| Obstacle::Affinity(id));
                return None;
            }
        }

        let varies = shape.led_by(first).any(|it| !shape.pod_sets()[it].variants.is_empty());
        let varied = varies.then(|| {
            let mut all = self.joint_requests(first, so_far, Some(id));
            all.retain(|(resource, _)| wanted.iter().any(|(it, _)| it == resource));
            all
        });
        let mut verdicts = SmallVec::new();
        for (resource, request) in varied.as_ref().unwrap_or(wanted) {
            let pair = FlavorResource { resource: *resource, flavor: id };
            match self.verdict(pair, so_far.amount_of(pair), *request) {
                Some(verdict) => verdicts.push((pair, verdict)),
                None if self.shortages.is_none() => return None,
                None => {}
            }
        }
        let rules = self.search.spec().fungibility;
        let worst =
            verdicts.iter().map(|(_, it): &(_, Verdict)| *it).min_by_key(|it| it.rank(rules))?;
        (verdicts.len() == wanted.len()).then_some(Offer { flavor: id, verdicts, worst })
    }

    fn topology_conflict(
        &self,
        id: FlavorId,
        asked: Option<&TopologyRequest>,
        wanted: &Requests,
    ) -> Option<Obstacle> {
        let topology = |id: &FlavorId| self.flavors[id.0 as usize].topology.as_ref();
        match (asked, topology(&id)) {
            (None, None) => None,
            (None, Some(_)) => {
                let mut all = self.search.spec().groups.iter().flat_map(|group| &group.flavors);
                all.any(|it| topology(it).is_none()).then_some(Obstacle::TopologyOnly(id))
            }
            (Some(_), None) => wanted
                .iter()
                .any(|(_, amount)| *amount > Amount::ZERO)
                .then_some(Obstacle::NoTopology(id)),
            (Some(asked), Some(topology)) => {
                let missing = asked.levels().find(|level| !topology.levels.contains(level))?;
                Some(Obstacle::MissingLevel(id, missing.clone()))
            }
        }
    }

    fn verdict(
        &mut self,
        pair: FlavorResource,
        earlier: Amount,
        request: Amount,
    ) -> Option<Verdict> {
        let (queue, amount) = (self.search.queue, earlier + request);
        let ledger = &self.search.room.ledger;
        if self.search.within_nominal
            && amount.is_positive()
            && !ledger.within_nominal(queue, pair, amount)
        {
            return None;
        }
        let missing = amount - ledger.available(queue, pair);
        let reach = ledger.reach(queue, pair, amount);
        if missing <= Amount::ZERO {
            return Some(Verdict { way: Way::Fits, level: reach.level });
        }
        let (maximum, nominal) =
            (ledger.maximum(queue.into(), pair), ledger.cell(queue, pair).quota);
        if amount > maximum {
            self.note(|| Obstacle::OverMaximum {
                flavor_resource: pair,
                earlier,
                request,
                maximum,
            });
            return None;
        }
        self.note(|| Obstacle::Short { flavor_resource: pair, missing });

        let preemption = self.search.spec().preemption;
        let may_preempt = amount <= nominal
            || reach.below_root
            || preemption.while_borrowing.is_some()
            || (self.search.policy.is_fair()
                && preemption.within_cohort != PreemptionPolicy::Nobody);
        may_preempt.then(|| self.verdict_by_preemption(pair, amount, reach.level))
    }

    fn verdict_by_preemption(
        &mut self,
        pair: FlavorResource,
        amount: Amount,
        level: u32,
    ) -> Verdict {
        let queue = self.search.queue;
        let Some(victims) = self.search.victims_for(pair, amount) else {
            return Verdict { way: Way::Stuck, level };
        };
        let evicts_own = victims.iter().any(|victim| victim.admission.queue == queue);
        let gone = victims.iter().map(|victim| victim.admission);
        Verdict {
            way: if evicts_own { Way::Evict } else { Way::Reclaim },
            level: self.search.room.without(gone, |it| it.ledger.reach(queue, pair, amount).level),
        }
    }

    fn note(&mut self, obstacle: impl FnOnce() -> Obstacle) {
        if let Some(shortage) = self.shortages.as_mut().and_then(|all| all.last_mut()) {
            shortage.obstacles.push(obstacle());
        }
    }
}
