//! Which of its hosts a workload has lost.
//!
//! The engine says which node a hostname stands for and which taints bar a pod. Placement follows
//! the same answers, so it never chooses a host that would be lost at once.

use quotum_api::config::Gate;
use quotum_engine::{Domain, NodeFilter, WorkloadId};
use quotum_lifecycle::Phase;

use super::{Nodes, PlacedPods};
use crate::view::View;

/// What is known of a workload's pods on one host.
#[derive(Clone, Copy)]
pub(super) enum Presence {
    Absent,
    /// The workload is assumed to have pods there, which cannot be seen.
    Assumed,
    Bound,
    /// Some pods are bound to the host, and others were released to it and are not bound yet.
    PartlyBound,
}

/// The domains that a workload has lost, sorted. The workload may be an object or a row.
pub(crate) fn lost_domains(
    view: View,
    nodes: &Nodes,
    pods: &PlacedPods,
    id: WorkloadId,
) -> Vec<Domain> {
    let Some(held) =
        view.lifecycle.reservation(id).filter(|it| !it.admission.placements.is_empty())
    else {
        return Vec::new();
    };
    if !view.configuration().is_on(Gate::TASFailedNodeReplacement) {
        return Vec::new();
    }
    let hosts = Hosts { view, nodes, pods };
    let mut lost =
        view.capacity().over_allocated_domains(id, |id, domain| hosts.may_lose_room(id, domain));
    for placement in &*held.admission.placements {
        let Some(set) = view.lifecycle.spec(id).shape.pod_sets().get(placement.pod_set) else {
            continue;
        };
        let filter = view.capacity().filter_for(&set.filter, placement.pod_set, &held.admission);
        let domains = placement.domains.iter().map(|(domain, _)| domain);
        lost.extend(domains.filter(|domain| hosts.is_lost(id, &filter, domain)).cloned());
    }
    lost.retain(|domain| !hosts.stays_with_its_pod(id, domain));
    lost.sort_unstable();
    lost.dedup();
    lost
}

struct Hosts<'a> {
    view: View<'a>,
    nodes: &'a Nodes,
    pods: &'a PlacedPods,
}

impl Hosts<'_> {
    /// Whether a workload has lost a domain. Pods that still run on an unhealthy node are left alone, since it may
    /// recover.
    fn is_lost(&self, id: WorkloadId, filter: &NodeFilter, domain: &Domain) -> bool {
        let (Domain::Host(host), capacity) = (domain, self.view.capacity()) else { return false };
        let Some(node) = self.nodes.at(host, capacity).filter(|it| it.is_ready.is_some()) else {
            return true;
        };
        if !self.nodes.is_unhealthy(domain, filter, capacity) {
            return false;
        }
        let is_on = |gate| self.view.configuration().is_on(gate);
        if node.is_ready == Some(true) && !is_on(Gate::TASReplaceNodeOnNodeTaints) {
            return false;
        }
        if !is_on(Gate::TASReplaceNodeOnPodTermination) {
            return node.given_up_at().is_none_or(|at| at <= self.view.now());
        }
        match self.presence(id, host) {
            Presence::Absent => true,
            // Pods are taken to outlast a taint that evicts nobody.
            Presence::Assumed => {
                node.is_ready != Some(true)
                    || node.node.taints.iter().any(|taint| taint.effect == "NoExecute")
            }
            Presence::Bound | Presence::PartlyBound => false,
        }
    }

    /// Whether a workload loses a domain that no longer has room for it. A real device plugin
    /// reports no GPUs while it restarts, and pods that are seen to have theirs run on.
    fn may_lose_room(&self, id: WorkloadId, domain: &Domain) -> bool {
        let Domain::Host(host) = domain else { return false };
        self.nodes.at(host, self.view.capacity()).is_some_and(|it| it.has_simulated_gpus())
            || !matches!(self.presence(id, host), Presence::Bound)
    }

    /// Whether a lone pod's Workload keeps a domain that it has lost. The pod cannot move, and no other will take its
    /// place, so another node would stay empty. Only on simulated GPUs is such a pod ours to delete.
    fn stays_with_its_pod(&self, id: WorkloadId, domain: &Domain) -> bool {
        let (Some((name, record)), Domain::Host(host)) = (self.view.workloads.by_id(id), domain)
        else {
            return false;
        };
        record.spec.is_for_one_pod
            && self.view.configuration().is_on(Gate::SkipReassignmentForPodOwnedWorkloads)
            && self.view.groups.gated_pods(name).next().is_none()
            && !self.pods.has_unbound_pods_of(name)
            && !self.nodes.at(host, self.view.capacity()).is_some_and(|it| it.has_simulated_gpus())
    }

    fn presence(&self, id: WorkloadId, host: &str) -> Presence {
        let has_pods = match self.view.workloads.by_id(id) {
            Some((name, _)) if self.pods.has_pods_of(name) => {
                return self.pods.presence(name, host, self.nodes);
            }
            Some((_, record)) => self.view.job_of(record).is_some_and(|job| job.pods > 0),
            None => matches!(self.view.lifecycle.status(id).phase, Phase::Admitted { .. }),
        };
        if has_pods { Presence::Assumed } else { Presence::Absent }
    }
}
