//! Which of its hosts a workload has lost.
//!
//! The engine says which node a hostname stands for and which taints bar a pod. Placement follows
//! the same answers, so it never chooses a host that would be lost at once.

use quotum_engine::{Domain, HOSTNAME, NodeFilter, Shape, WorkloadId};

use crate::Control;

/// What is known of a workload's pods on one host.
enum Presence {
    Absent,
    /// It has pods, which cannot be seen.
    Assumed,
    Bound,
    /// Some are bound, and others were released there and are not.
    PartlyBound,
}

impl Control {
    /// Sorted. The holder need not have an object.
    pub fn lost_sites(&self, id: WorkloadId, shape: &Shape) -> Vec<Domain> {
        let Some(hold) = self.engine.workload(id).and_then(|it| it.quota_reservation()) else {
            return Vec::new();
        };
        let mut lost =
            self.engine.over_allocated_domains(id, |id, site| self.may_be_crowded_out(id, site));
        for placement in &*hold.admission.placements {
            let Some(set) = shape.pod_sets().get(placement.pod_set) else { continue };
            let filter = self.engine.filter_for(&set.filter, placement.pod_set, &hold.admission);
            let sites = placement.domains.iter().map(|(site, _)| site);
            lost.extend(sites.filter(|site| self.is_lost(id, &filter, site)).cloned());
        }
        lost.sort_unstable();
        lost.dedup();
        lost
    }

    /// Whether a new pod could not start on the site's node, or not stay there.
    pub(super) fn is_ailing(&self, filter: &NodeFilter, site: &Domain) -> bool {
        let Domain::Host(host) = site else { return false };
        let node = self.node_of(host).filter(|it| it.is_ready == Some(true));
        node.is_none_or(|it| filter.barring_taint(&it.node).is_some())
    }

    /// Pods that still run on an ailing node are left to, since it may recover.
    fn is_lost(&self, id: WorkloadId, filter: &NodeFilter, site: &Domain) -> bool {
        let Domain::Host(host) = site else { return false };
        let Some(node) = self.node_of(host).filter(|it| it.is_ready.is_some()) else { return true };
        self.is_ailing(filter, site)
            && match self.presence(id, host) {
                Presence::Absent => true,
                // They are taken to outlast a taint that evicts nobody.
                Presence::Assumed => {
                    node.is_ready != Some(true)
                        || node.node.taints.iter().any(|taint| taint.effect == "NoExecute")
                }
                Presence::Bound | Presence::PartlyBound => false,
            }
    }

    /// A real device plugin reports no GPUs while it restarts, and pods that have theirs run on.
    fn may_be_crowded_out(&self, id: WorkloadId, site: &Domain) -> bool {
        let Domain::Host(host) = site else { return false };
        self.node_of(host).is_some_and(|it| it.has_simulated_gpus())
            || matches!(self.presence(id, host), Presence::Absent | Presence::PartlyBound)
    }

    fn presence(&self, id: WorkloadId, host: &str) -> Presence {
        let Some(name) = self.workload_by_id.get(&id) else { return Presence::Assumed };
        let Some(members) = self.placing.members.get(name) else {
            let job = self.workloads.get(name).and_then(|record| self.job_of(record));
            let has_pods = job.is_some_and(|(_, job)| job.pods > 0);
            return if has_pods { Presence::Assumed } else { Presence::Absent };
        };
        let (mut is_bound, mut is_waiting) = (false, false);
        let pods = members.iter().filter_map(|pod| self.placing.pods.get(pod));
        for pod in pods.filter(|pod| !pod.meta.is_deleting) {
            let (named, is_here) = match &pod.node {
                Some(node) => (
                    self.placing.nodes.get(node).and_then(|it| it.node.labels.get(HOSTNAME)),
                    &mut is_bound,
                ),
                None => (pod.member.as_ref().and_then(|it| it.selected(HOSTNAME)), &mut is_waiting),
            };
            *is_here |= named.is_some_and(|it| it == host);
        }
        match (is_bound, is_waiting) {
            (false, _) => Presence::Absent,
            (true, false) => Presence::Bound,
            (true, true) => Presence::PartlyBound,
        }
    }
}
