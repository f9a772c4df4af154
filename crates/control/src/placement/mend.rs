//! Moving the pods of a Workload's lost nodes, or giving up on the gang.

use std::sync::Arc;

use quotum_api::Kind;
use quotum_engine::{Domain, Placement};

use super::write_placement;
use crate::workloads::{Eviction, WorkloadRecord};
use crate::{Control, Name};
use quotum_reconcile::Step;

/// Decided, and not yet seen in the status. Both ends are charged until it is.
pub(crate) struct NodeReplacement {
    /// The lost sites alone.
    pub from: Arc<[Placement]>,
    pub to: Arc<[Placement]>,
    hosts: String,
}

impl Control {
    pub(super) fn mend(&mut self, name: &Name) -> Option<()> {
        let record = self.workloads.get(name).filter(|it| !it.is_evicted() && !it.is_doomed())?;
        let (id, placed) =
            (record.id?, self.standing(name)?.quota_reservation()?.admission.placements.clone());
        record.reservation().filter(|_| !placed.is_empty() && record.mended.is_none())?;
        let shape = self.shape_of(name)?;
        let lost = Some(self.lost_sites(id, &shape)).filter(|it| !it.is_empty())?;
        let only_lost = |mut placement: Placement| {
            placement.domains.retain(|(site, _)| lost.binary_search(site).is_ok());
            placement
        };
        let from = placed.iter().cloned().map(only_lost).collect();
        let mended = self.engine.replace_nodes(id, &shape, &lost);
        if mended.is_none() && self.engine.can_replace_nodes_soon(id, &shape, &lost) {
            self.placing.awaiting_room.insert(name.clone());
            return None;
        }
        let hosts = lost.iter().flat_map(Domain::values).collect::<Vec<_>>().join(",");
        let record = self.workloads.get_mut(name)?;
        match mended {
            Some(to) => record.mended = Some(Box::new(NodeReplacement { from, to, hosts })),
            None => record.eviction = Some(Box::new(Eviction::for_lost_nodes(&hosts))),
        }
        self.sync_workload(name);
        self.work_queue.mark(name.key(Kind::Workload));
        Some(())
    }

    pub(crate) fn mending_step(&self, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        if record.mended.is_none() && record.status.unhealthy_nodes.is_empty() {
            return None;
        }
        let mut transition = self.transition(name, record);
        let Some(NodeReplacement { to, hosts, .. }) = record.mended.as_deref() else {
            // Kueue lists a node here before it replaces it.
            transition.status.unhealthy_nodes.clear();
            return transition.patch();
        };
        let assignments = &mut transition.status.admission.as_mut()?.pod_set_assignments;
        for (index, assignment) in assignments.iter_mut().enumerate() {
            assignment.topology_assignment = write_placement(to, index);
        }
        transition
            .announce("ReplacedNodes", format!("Moved the pods of unhealthy node(s): {hosts}"));
        transition
            .events
            .iter_mut()
            .for_each(|event| event.importance = crate::Importance::Warning);
        transition.apply()
    }
}
