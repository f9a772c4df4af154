//! Noticing that a Workload has lost nodes, and moving their pods or giving up on the gang.

use quotum_api::Kind;
use quotum_engine::{Placement, Site, Taint};

use super::write_placement;
use crate::workloads::{Eviction, WorkloadRecord};
use crate::write::Step;
use crate::{Control, Name};

impl Control {
    pub(super) fn mend(&mut self, name: &Name) -> Option<()> {
        let record = self.workloads.get(name).filter(|it| !it.is_evicted() && !it.is_doomed())?;
        let (id, admission) = (record.id?, &self.standing(name)?.hold()?.admission);
        record.reservation().filter(|_| record.mended.is_none())?;
        let mut lost = Vec::new();
        for placement in &*admission.placements {
            let sites = placement.sites.iter().map(|(site, _)| site);
            lost.extend(sites.filter(|site| self.is_lost(name, record, placement, site)).cloned());
        }
        if lost.is_empty() {
            return None;
        }
        lost.sort_unstable();
        lost.dedup();
        let shape = self.shape_of(name)?;
        let mended = self.engine.mended(id, &shape, &lost);
        let hosts = lost.iter().flat_map(Site::values).collect::<Vec<_>>().join(",");
        let record = self.workloads.get_mut(name)?;
        match mended {
            Some(placements) => record.mended = Some(Box::new((placements, hosts))),
            None => record.eviction = Some(Box::new(Eviction::for_lost_nodes(&hosts))),
        }
        self.sync_workload(name);
        self.agenda.mark(name.key(Kind::Workload));
        Some(())
    }

    /// Pods that still run on an ailing node are left to, since it may recover.
    fn is_lost(
        &self,
        name: &Name,
        record: &WorkloadRecord,
        placement: &Placement,
        site: &Site,
    ) -> bool {
        let Site::Host(host) = site else { return false };
        let Some(node) = self.node_of(host).filter(|it| it.is_ready.is_some()) else { return true };
        if !self.is_ailing(record, placement, site) {
            return false;
        }
        let is_in_use = match self.placing.members.get(name) {
            Some(members) => {
                (members.iter().filter_map(|pod| self.placing.pods.get(pod))).any(|pod| {
                    !pod.meta.is_deleting && pod.node.as_ref() == self.placing.hosts.get(host)
                })
            }
            // Without sight of its pods, they are taken to outlast a taint that evicts nobody.
            None => {
                self.job_of(record).is_some_and(|(_, job)| job.has_pods)
                    && node.is_ready == Some(true)
                    && node.node.taints.iter().all(|taint| taint.effect != "NoExecute")
            }
        };
        !is_in_use
    }

    /// Whether a new pod of this placement could not start on the site's node, or not stay there.
    pub(super) fn is_ailing(
        &self,
        record: &WorkloadRecord,
        placement: &Placement,
        site: &Site,
    ) -> bool {
        let Site::Host(host) = site else { return false };
        let Some(node) = self.node_of(host).filter(|it| it.is_ready == Some(true)) else {
            return true;
        };
        let is_borne = |taint: &Taint| {
            let assignment = record.reservation()?.pod_set_assignments.get(placement.pod_set)?;
            let set = record.spec.pod_sets.iter().find(|set| set.name == assignment.name)?;
            let grants = &self.engine.workload(record.id?)?.hold()?.admission.grants;
            let flavors =
                grants.iter().filter(|it| it.pod_set == placement.pod_set).map(|it| it.pair.flavor);
            let mut tolerations = (flavors.flat_map(|it| &self.engine.flavor_spec(it).tolerations))
                .chain(&set.needs.filter.tolerations);
            Some(tolerations.any(|it| it.tolerates(taint) && !it.expires))
        };
        node.node.taints.iter().any(|taint| is_borne(taint) == Some(false))
    }

    pub(crate) fn mending_step(&self, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        if record.mended.is_none() && record.status.unhealthy_nodes.is_empty() {
            return None;
        }
        let mut transition = self.transition(name, record);
        let Some((placements, hosts)) = record.mended.as_deref() else {
            // Kueue lists a node here before it replaces it.
            transition.status.unhealthy_nodes.clear();
            return transition.patch();
        };
        let assignments = &mut transition.status.admission.as_mut()?.pod_set_assignments;
        for (index, assignment) in assignments.iter_mut().enumerate() {
            assignment.topology_assignment = write_placement(placements, index);
        }
        transition
            .announce("ReplacedNodes", format!("Moved the pods of unhealthy node(s): {hosts}"));
        transition.notices.iter_mut().for_each(|notice| notice.is_warning = true);
        transition.apply()
    }
}
