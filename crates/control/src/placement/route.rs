//! Which of a Workload's pods goes to which of its sites, and which of them a placement pays for.

use foldhash::{HashMap, HashSet};
use quotum_api::Kind;
use quotum_engine::{Placement, PodAccounting};

use super::pods::{PendingAction, PodRecord, WorkloadPod};
use crate::workloads::WorkloadRecord;
use crate::{Control, Name};

/// A pod that is not being deleted, and the site that it was released to, by position.
struct PlacedPod<'a> {
    pod: &'a mut PodRecord,
    position: Option<usize>,
}

impl Control {
    pub(super) fn route_pods(&mut self, workload: &Name) {
        self.placing.strayed.remove(workload);
        let names = self.placing.members.get(workload).into_iter().flatten();
        let mut pods: Vec<_> =
            names.filter_map(|name| self.placing.pods.remove_entry(name)).collect();
        let hold = self.standing(workload).and_then(|it| it.quota_reservation());
        let placements = hold.map(|it| it.admission.placements.clone());
        let has_let_go = placements.is_none() && self.workloads.contains_key(workload);
        let mut paid_for = HashSet::default();
        for placement in placements.iter().flat_map(|it| &**it) {
            paid_for.extend(self.route_pod_set(workload, placement, &mut pods).unwrap_or_default());
        }
        for (name, mut pod) in pods {
            let tenancy = match pod.meta.is_deleting || has_let_go {
                true => Some(PodAccounting::Departing),
                false => (!paid_for.contains(&pod.meta.uid)).then_some(PodAccounting::Foreign),
            };
            self.charge_node(&mut pod, tenancy);
            if let Some(member) = &mut pod.member {
                member.action.take_if(|_| tenancy == Some(PodAccounting::Departing));
                member.action.iter().for_each(|_| self.work_queue.mark(name.key(Kind::Pod)));
            }
            self.placing.pods.insert(name, pod);
        }
    }

    /// Returns the UIDs of the pods that have a place in it.
    fn route_pod_set(
        &mut self,
        workload: &Name,
        placement: &Placement,
        pods: &mut [(Name, Box<PodRecord>)],
    ) -> Option<Vec<Box<str>>> {
        let record = self.workloads.get(workload)?;
        let pod_set = &record.reservation()?.pod_set_assignments.get(placement.pod_set)?.name;
        let is_settled = record.may_run() && !record.is_doomed() && record.mended.is_none();
        let positions: HashMap<_, _> = placement
            .domains
            .iter()
            .enumerate()
            .map(|(index, (site, _))| (site.values(), index))
            .collect();
        let mut free: Vec<_> = placement.domains.iter().map(|(_, count)| *count).collect();

        let (nodes, mut placed_pods) = (&self.placing.nodes, Vec::new());
        for (_, pod) in pods.iter_mut().filter(|(_, pod)| !pod.meta.is_deleting) {
            let Some(member) = pod.member.as_mut().filter(|it| it.pod_set == *pod_set) else {
                continue;
            };
            let aim = aim_of(member, placement);
            let site = aim.as_ref().and_then(|values| positions.get(values).copied());
            let position = site.filter(|index| free[*index] > 0);
            position.into_iter().for_each(|index| free[index] -= 1);
            let is_left_behind = is_settled && aim.is_some() && site.is_none();
            if !member.is_gated() {
                member.action = match &pod.node {
                    _ if !is_left_behind => None,
                    None => Some(PendingAction::Fail),
                    Some(node) if nodes.get(node).is_some_and(|it| it.has_simulated_gpus()) => {
                        Some(PendingAction::Delete)
                    }
                    Some(_) => {
                        self.placing.strayed.insert(workload.clone());
                        None
                    }
                };
            } else if position.is_none() {
                member.action = None;
            }
            placed_pods.push(PlacedPod { pod, position });
        }

        let by_rank = positions_by_rank(record, pod_set, placement, &placed_pods);
        let own = &record.spec.pod_sets.iter().find(|set| set.name == *pod_set)?.needs.filter;
        let admission = &self.standing(workload)?.quota_reservation()?.admission;
        let filter = self.engine.filter_for(own, placement.pod_set, admission);
        let sites = placement.domains.iter().map(|(site, _)| site);
        let mut is_open: Vec<_> =
            sites.map(|site| is_settled && !self.is_ailing(&filter, site)).collect();
        let mut next_open = 0;
        for (index, placed) in
            placed_pods.iter_mut().enumerate().filter(|(_, it)| it.position.is_none())
        {
            let Some(member) = placed.pod.member.as_mut().filter(|it| it.is_gated()) else {
                continue;
            };
            let mut can_take = |position: &usize| {
                let is_obstructed = is_open[*position]
                    && self.engine.is_obstructed(&placement.domains[*position].0, &placement.size);
                if is_obstructed {
                    self.placing.obstructed.insert(workload.clone());
                    is_open[*position] = false;
                }
                is_open[*position] && free[*position] > 0
            };
            placed.position = match &by_rank {
                Some(positions) => Some(positions[index]).filter(can_take),
                None => {
                    next_open = (next_open..free.len()).find(&mut can_take).unwrap_or(free.len());
                    Some(next_open).filter(|it| *it < free.len())
                }
            };
            if let Some(position) = placed.position {
                free[position] -= 1;
                member.action = Some(PendingAction::Release(
                    placement.domains[position].0.clone(),
                    placement.levels.clone(),
                ));
            }
        }
        Some(
            placed_pods
                .iter()
                .filter(|it| it.position.is_some())
                .map(|it| it.pod.meta.uid.clone())
                .collect(),
        )
    }
}

/// The values of the site that a pod has been, or is being, released to.
fn aim_of(member: &WorkloadPod, placement: &Placement) -> Option<Vec<String>> {
    match &member.action {
        Some(PendingAction::Release(site, _)) => Some(site.values()),
        _ if member.is_gated() => None,
        _ => placement.levels.iter().map(|level| member.selected(level).cloned()).collect(),
    }
}

/// For each rider. Absent unless every pod has a rank of its own, and none is anywhere else.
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
