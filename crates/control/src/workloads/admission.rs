//! `status.admission`, to and from the engine's terms.

use quotum_api::kueue::{self, PodSetAssignment, PodSetRequest};
use quotum_engine::{Admission, Amount, FlavorResource, Grant, QueueSpec, ResourceId, Shape};

use super::WorkloadRecord;
use crate::placement::{read_placement, write_placement};
use crate::{to_amount, to_quantity};
use quotum_lifecycle::Capacity;

/// The quota that a Workload holds, or that is kept for it.
///
/// A holder is charged what its status says, less the quota of pods that it no longer needs, and
/// more where its pods have turned out larger.
pub(super) fn read(
    capacity: &mut Capacity,
    written: &kueue::Admission,
    record: &WorkloadRecord,
    shape: &Shape,
) -> Admission {
    let queue = capacity.queue(&written.cluster_queue);
    let (mut admission, mut placements) = (Admission::of(queue, []), Vec::new());
    for (pod_set, assignment) in written.pod_set_assignments.iter().enumerate() {
        let set = record.spec.pod_sets.iter().find(|set| set.name == assignment.name);
        let admitted = assignment.admitted_pods(set.map_or(0, |set| set.count));
        let needed = set.map_or(admitted, |set| record.status.charged_pods(assignment, set.count));
        admission.counts.push(needed);
        let asked = shape.pod_sets().iter().find(|it| it.name == assignment.name);
        for (resource, flavor) in &assignment.flavors {
            let pair = FlavorResource {
                resource: capacity.resource(resource),
                flavor: capacity.flavor(flavor),
            };
            let mut amount = match assignment.resource_usage.get(resource) {
                Some(usage) => Amount::from(to_amount(resource, *usage).max(0)),
                // The field is optional, and the pods take what they ask for all the same.
                None => asked
                    .iter()
                    .flat_map(|it| &it.per_pod)
                    .find(|(it, _)| *it == pair.resource)
                    .map_or(Amount::ZERO, |(_, each)| Amount::from(*each) * admitted),
            };
            if needed < admitted {
                amount = amount / admitted * needed;
            }
            admission.grants.push(Grant { pod_set, flavor_resource: pair, amount });
        }
        for (resource, each) in set.iter().flat_map(|it| it.least_charge.as_deref()).flatten() {
            let amount = Amount::from(to_amount(resource, *each)) * needed;
            let resource = capacity.resource(resource);
            raise(&mut admission, capacity.queue_spec(queue), pod_set, resource, amount);
        }
        if let Some(topology) = &assignment.topology_assignment
            && let Some(asked) = asked
        {
            let flavors = assignment.flavors.values().map(|it| capacity.flavor(it)).collect();
            placements.push(read_placement(topology, pod_set, asked.size(), flavors));
        }
    }
    if !placements.is_empty() {
        admission.placements = placements.into();
    }
    admission.sort();
    admission
}

impl WorkloadRecord {
    /// The quota that a finished Workload was given. Its pods are all reclaimable by now, which [`read`] would take off.
    pub(crate) fn past_admission(&self, capacity: &mut Capacity) -> Option<Admission> {
        let (written, mut grants) = (self.status.admission.as_ref()?, Vec::new());
        for (pod_set, assignment) in written.pod_set_assignments.iter().enumerate() {
            for (name, usage) in &assignment.resource_usage {
                let Some(flavor) = assignment.flavors.get(name) else { continue };
                let (resource, flavor) = (capacity.resource(name), capacity.flavor(flavor));
                let (flavor_resource, amount) =
                    (FlavorResource { resource, flavor }, to_amount(name, *usage).into());
                grants.push(Grant { pod_set, flavor_resource, amount });
            }
        }
        Some(Admission::of(capacity.queue(&written.cluster_queue), grants))
    }
}

/// Charges a pod set at least `amount`, if the queue covers the resource. Its group's flavor is
/// the one that the pod set has already, or else the first.
fn raise(
    admission: &mut Admission,
    queue: &QueueSpec,
    pod_set: usize,
    resource: ResourceId,
    amount: Amount,
) {
    let Some(group) = queue.groups.iter().find(|it| it.resources.contains(&resource)) else {
        return;
    };
    let mut flavor = group.flavors.first().copied();
    for grant in admission.grants.iter_mut().filter(|it| it.pod_set == pod_set) {
        if grant.flavor_resource.resource == resource {
            grant.amount = grant.amount.max(amount);
            return;
        }
        if group.resources.contains(&grant.flavor_resource.resource) {
            flavor = Some(grant.flavor_resource.flavor);
        }
    }
    admission.grants.extend(flavor.map(|flavor| Grant {
        pod_set,
        flavor_resource: FlavorResource { resource, flavor },
        amount,
    }));
}

/// An admission as a status has it.
pub(super) fn write(capacity: &Capacity, shape: &Shape, admission: &Admission) -> kueue::Admission {
    let assignments = shape.pod_sets().iter().zip(&admission.counts).enumerate();
    let assignments = assignments.map(|(index, (set, count))| {
        let mut assignment = PodSetAssignment {
            name: set.name.clone(),
            count: (*count).try_into().ok(),
            topology_assignment: write_placement(&admission.placements, index),
            ..PodSetAssignment::default()
        };
        for grant in admission.grants.iter().filter(|grant| grant.pod_set == index) {
            let resource = capacity.resource_name(grant.flavor_resource.resource);
            assignment
                .flavors
                .insert(resource.into(), capacity.flavor_name(grant.flavor_resource.flavor).into());
            assignment.resource_usage.insert(resource.into(), to_quantity(resource, grant.amount));
        }
        assignment
    });
    kueue::Admission {
        cluster_queue: capacity.name_of(admission.queue).into(),
        pod_set_assignments: assignments.collect(),
    }
}

/// What `status.resourceRequests` says of a waiting Workload.
pub(super) fn requests(capacity: &Capacity, shape: &Shape) -> Vec<PodSetRequest> {
    let requests = shape.pod_sets().iter().map(|set| {
        let resources = set.per_pod.iter().map(|(resource, each)| {
            let name = capacity.resource_name(*resource);
            (name.into(), to_quantity(name, Amount::from(*each) * set.count))
        });
        PodSetRequest { name: set.name.clone(), resources: resources.collect() }
    });
    requests.collect()
}
