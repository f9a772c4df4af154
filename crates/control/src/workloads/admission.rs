//! `status.admission`, to and from the engine's terms.

use quotum_api::kueue::{self, PodSetAssignment, PodSetRequest};
use quotum_engine::{
    Admission, Amount, Engine, FlavorResource, Grant, PodSet, QueueSpec, ResourceId, Shape,
};

use super::WorkloadRecord;
use crate::placement::{read_placement, write_placement};
use crate::{Control, Name, to_amount, to_quantity};

impl Control {
    pub(super) fn read_admission(&mut self, name: &Name) -> Option<Admission> {
        let written = self.workloads.get(name)?.reservation()?;
        let is_placed =
            written.pod_set_assignments.iter().any(|it| it.topology_assignment.is_some());
        let shape = (is_placed || self.ceilings.bind(&name.namespace))
            .then(|| self.shape_of(name))
            .flatten();
        let pod_sets = shape.as_ref().map_or(&[][..], Shape::pod_sets);
        let admission = read(&mut self.engine, self.workloads.get(name)?, pod_sets)?;
        Some(Admission {
            charges: shape.map(|it| it.charges(&admission)).unwrap_or_default(),
            ..admission
        })
    }
}

/// A holder is charged what its status says, less the quota of pods that it no longer needs, and
/// more where its pods have turned out larger.
fn read(engine: &mut Engine, record: &WorkloadRecord, pod_sets: &[PodSet]) -> Option<Admission> {
    let written = record.reservation()?;
    let queue = engine.queue(&written.cluster_queue);
    let (mut admission, mut placements) = (Admission::of(queue, []), Vec::new());
    for (pod_set, assignment) in written.pod_set_assignments.iter().enumerate() {
        let set = record.spec.pod_sets.iter().find(|set| set.name == assignment.name);
        let count = assignment.count.and_then(|count| u32::try_from(count).ok());
        let admitted = count.or(set.map(|set| set.count)).unwrap_or(0);
        let needed = set.map_or(admitted, |set| record.needed_count(set).min(admitted));
        admission.counts.push(needed);
        for (resource, flavor) in &assignment.flavors {
            let usage = assignment.resource_usage.get(resource).copied().unwrap_or_default();
            let mut amount = Amount::from(to_amount(resource, usage).max(0));
            if needed < admitted {
                amount = amount / admitted * needed;
            }
            let pair = FlavorResource {
                resource: engine.resource(resource),
                flavor: engine.flavor(flavor),
            };
            admission.grants.push(Grant { pod_set, flavor_resource: pair, amount });
        }
        for (resource, each) in set.iter().flat_map(|it| it.least_charge.as_deref()).flatten() {
            let amount = Amount::from(to_amount(resource, *each)) * needed;
            let resource = engine.resource(resource);
            raise(&mut admission, engine.queue_spec(queue), pod_set, resource, amount);
        }
        let size = pod_sets.iter().find(|it| it.name == assignment.name).map(PodSet::size);
        if let Some((topology, size)) = assignment.topology_assignment.as_ref().zip(size) {
            let flavors = assignment.flavors.values().map(|it| engine.flavor(it)).collect();
            placements.push(read_placement(topology, pod_set, size, flavors));
        }
    }
    if !placements.is_empty() {
        admission.placements = placements.into();
    }
    admission.sort();
    Some(admission)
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

pub(super) fn write(engine: &Engine, shape: &Shape, admission: &Admission) -> kueue::Admission {
    let assignments = shape.pod_sets().iter().zip(&admission.counts).enumerate();
    let assignments = assignments.map(|(index, (set, count))| {
        let mut assignment = PodSetAssignment {
            name: set.name.clone(),
            count: (*count).try_into().ok(),
            topology_assignment: write_placement(&admission.placements, index),
            ..PodSetAssignment::default()
        };
        for grant in admission.grants.iter().filter(|grant| grant.pod_set == index) {
            let resource = engine.resource_name(grant.flavor_resource.resource);
            assignment
                .flavors
                .insert(resource.into(), engine.flavor_name(grant.flavor_resource.flavor).into());
            assignment.resource_usage.insert(resource.into(), to_quantity(resource, grant.amount));
        }
        assignment
    });
    kueue::Admission {
        cluster_queue: engine.name_of(admission.queue).into(),
        pod_set_assignments: assignments.collect(),
    }
}

pub(super) fn requests(engine: &Engine, shape: &Shape) -> Vec<PodSetRequest> {
    let requests = shape.pod_sets().iter().map(|set| {
        let resources = set.per_pod.iter().map(|(resource, each)| {
            let name = engine.resource_name(*resource);
            (name.into(), to_quantity(name, Amount::from(*each) * set.count))
        });
        PodSetRequest { name: set.name.clone(), resources: resources.collect() }
    });
    requests.collect()
}
