//! Which of a Workload's pods goes to which of its domains, and which of them a placement pays for.

use foldhash::{HashMap, HashSet};
use quotum_engine::{Admission, HOSTNAME, Placement};
use quotum_lifecycle::{Capacity, Lifecycle};
use quotum_reconcile::Name;

use super::Nodes;
use super::pods::{PendingAction, PodRecord, WorkloadPod};
use crate::workloads::WorkloadRecord;

/// A pod that is not being deleted, and the position of the domain that it was released to.
struct PlacedPod<'a> {
    pod: &'a mut PodRecord,
    position: Option<usize>,
}

/// What routing a Workload's pods has found.
#[derive(Default)]
pub(super) struct Routing {
    /// The UIDs of the pods that have a place in a placement.
    pub paid_for: HashSet<Box<str>>,
    /// A pod is left on a real node that the Workload has given up.
    pub has_stray: bool,
    /// A pod waits for departing pods to leave its domain.
    pub is_obstructed: bool,
}

/// Routes the pods of a Workload that holds quota.
pub(super) struct Router<'a> {
    record: &'a WorkloadRecord,
    admission: Admission,
    /// The Workload's pods may run where its admission says, and no change to that is under way.
    is_settled: bool,
    nodes: &'a Nodes,
    capacity: &'a mut Capacity,
    routing: Routing,
}

impl<'a> Router<'a> {
    /// A router for a Workload's pods. Absent if it holds no quota.
    pub fn new(
        record: &'a WorkloadRecord,
        nodes: &'a Nodes,
        lifecycle: &'a mut Lifecycle,
    ) -> Option<Self> {
        let id = record.id?;
        let admission = lifecycle.reservation(id)?.admission.clone();
        let is_settled = record.may_run()
            && lifecycle.unwritten_eviction(id).is_none()
            && lifecycle.unwritten_node_replacement(id).is_none();
        let (capacity, routing) = (lifecycle.capacity_mut(), Routing::default());
        Some(Self { record, admission, is_settled, nodes, capacity, routing })
    }

    pub fn route(mut self, pods: &mut [(Name, Box<PodRecord>)]) -> Routing {
        let assignments = self.record.reservation().map_or(&[][..], |it| &it.pod_set_assignments);
        for placement in &*self.admission.placements.clone() {
            let Some(pod_set) = assignments.get(placement.pod_set).map(|it| &it.name) else {
                continue;
            };
            let mut free: Vec<_> = placement.domains.iter().map(|(_, count)| *count).collect();
            let mut placed = self.find_released(pods, pod_set, placement, &mut free);
            self.release_gated(&mut placed, pod_set, placement, &mut free);
            let paid_for = placed.iter().filter(|it| it.position.is_some());
            self.routing.paid_for.extend(paid_for.map(|it| it.pod.meta.uid.clone()));
        }
        self.fail_strays_without_pod_set(pods);
        self.routing
    }

    /// Fails the pods that name no pod set, and wait for a host on which the Workload has nothing.
    fn fail_strays_without_pod_set(&self, pods: &mut [(Name, Box<PodRecord>)]) {
        let hosts = || self.admission.placements.iter().flat_map(Placement::hosts).map(|it| &**it);
        for (_, pod) in pods.iter_mut().filter(|(_, pod)| pod.node.is_none()) {
            if let Some(member) =
                pod.member.as_mut().filter(|it| it.pod_set.is_empty() && !it.is_gated())
            {
                let is_stray = member
                    .selected(HOSTNAME)
                    .is_some_and(|own| hosts().next().is_some() && hosts().all(|it| it != own));
                member.action = (self.is_settled && is_stray).then_some(PendingAction::Fail);
            }
        }
    }

    /// Returns the pods of a pod set, and subtracts from `free` the places of those that have been released.
    fn find_released<'p>(
        &mut self,
        pods: &'p mut [(Name, Box<PodRecord>)],
        pod_set: &str,
        placement: &Placement,
        free: &mut [u32],
    ) -> Vec<PlacedPod<'p>> {
        let domains = placement.domains.iter().enumerate();
        let positions: HashMap<_, _> =
            domains.map(|(index, (domain, _))| (domain.values(), index)).collect();
        let mut placed = Vec::new();
        for (_, pod) in pods.iter_mut().filter(|(_, pod)| !pod.meta.is_deleting) {
            let Some(member) = pod.member.as_mut().filter(|it| it.pod_set == *pod_set) else {
                continue;
            };
            let target = target_of(member, placement);
            let domain = target.as_ref().and_then(|values| positions.get(values).copied());
            let position = domain.filter(|index| free[*index] > 0);
            if let Some(index) = position {
                free[index] -= 1;
            }
            let is_left_behind = self.is_settled && target.is_some() && domain.is_none();
            if !member.is_gated() {
                member.action = match &pod.node {
                    _ if !is_left_behind => None,
                    None => Some(PendingAction::Fail),
                    Some(node) if self.nodes.has_simulated_gpus(node) => {
                        Some(PendingAction::Delete)
                    }
                    Some(_) => {
                        self.routing.has_stray = true;
                        None
                    }
                };
            } else if position.is_none() {
                member.action = None;
            }
            placed.push(PlacedPod { pod, position });
        }
        placed
    }

    /// Gives each gated pod the domain of its rank, or else the first that has room.
    fn release_gated(
        &mut self,
        placed: &mut [PlacedPod],
        pod_set: &str,
        placement: &Placement,
        free: &mut [u32],
    ) {
        let Some(set) = self.record.spec.pod_sets.iter().find(|set| set.name == *pod_set) else {
            return;
        };
        let by_rank = positions_by_rank(self.record, pod_set, placement, placed);
        let filter =
            self.capacity.filter_for(&set.needs.filter, placement.pod_set, &self.admission);
        let is_usable = |(domain, _): &(_, u32)| {
            self.is_settled && !self.nodes.is_unhealthy(domain, &filter, self.capacity)
        };
        let mut is_open: Vec<_> = placement.domains.iter().map(is_usable).collect();
        let mut next_open = 0;
        for (index, placed) in placed.iter_mut().enumerate().filter(|(_, it)| it.position.is_none())
        {
            let Some(member) = placed.pod.member.as_mut().filter(|it| it.is_gated()) else {
                continue;
            };
            let mut can_take = |position: &usize| {
                let (domain, _) = &placement.domains[*position];
                if is_open[*position] && self.capacity.is_obstructed(domain, &placement.size) {
                    self.routing.is_obstructed = true;
                    is_open[*position] = false;
                }
                is_open[*position] && free[*position] > 0
            };
            placed.position = match &by_rank {
                Some(positions) => Some(positions[index]).filter(can_take),
                None => {
                    next_open = (next_open..free.len()).find(&mut can_take).unwrap_or(free.len());
                    (next_open < free.len()).then_some(next_open)
                }
            };
            if let Some(position) = placed.position {
                free[position] -= 1;
                let (domain, _) = &placement.domains[position];
                member.action =
                    Some(PendingAction::Release(domain.clone(), placement.levels.clone()));
            }
        }
    }
}

/// The values of the domain that a pod has been, or is being, released to.
fn target_of(member: &WorkloadPod, placement: &Placement) -> Option<Vec<String>> {
    match &member.action {
        Some(PendingAction::Release(domain, _)) => Some(domain.values()),
        _ if member.is_gated() => None,
        _ => placement.levels.iter().map(|level| member.selected(level).cloned()).collect(),
    }
}

/// The position of each pod's domain, as its rank gives it. Absent unless every pod has a distinct rank, and none has
/// been released to another domain.
fn positions_by_rank(
    record: &WorkloadRecord,
    pod_set: &str,
    placement: &Placement,
    placed_pods: &[PlacedPod],
) -> Option<Vec<usize>> {
    let sets = &record.spec.pod_sets;
    let set = sets.iter().find(|set| set.name == pod_set)?;
    let request = set.topology.as_ref()?;
    let ends = placement.domains.iter().scan(0, |sum, (_, count)| {
        *sum += i64::from(*count);
        Some(*sum)
    });
    let ends: Vec<_> = ends.collect();
    let group = request.pod_set_group_name.as_ref();
    let leader = sets.iter().find(|other| {
        let theirs = other.topology.as_ref().and_then(|it| it.pod_set_group_name.as_ref());
        group.is_some() && theirs == group && other.count < set.count
    });
    let mut taken = HashSet::default();
    let positions = placed_pods.iter().map(|PlacedPod { pod, position }| {
        let member = pod.member.as_ref()?;
        let number = |label: &String| member.number(label).map(i64::from);
        let mut rank = number(request.pod_index_label.as_ref()?)?
            - member.index_offset
            - leader.map_or(0, |it| it.count.into());
        if let Some(label) = &request.sub_group_index_label {
            let each = ends.last()?.checked_div(request.sub_group_count?.into())?;
            rank = rank.checked_add(number(label)?.checked_mul(each)?)?;
        }
        let own = ends.partition_point(|end| *end <= rank);
        let is_in_place = if member.is_gated() {
            position.is_none_or(|it| it == own)
        } else {
            *position == Some(own)
        };
        (rank >= 0 && own < ends.len() && is_in_place && taken.insert(rank)).then_some(own)
    });
    positions.collect()
}
