//! `status.admission`, to and from the engine's terms.

use quotum_api::kueue::{self, PodSetAssignment, PodSetRequest};
use quotum_engine::{Admission, Amount, Engine, Grant, Pair, Shape};

use super::WorkloadRecord;
use crate::{to_amount, to_quantity};

/// A holder is charged what its status says, less the pods that it no longer needs.
pub(super) fn read(engine: &mut Engine, record: &WorkloadRecord) -> Option<Admission> {
    let written = record.reservation()?;
    let queue = engine.queue(&written.cluster_queue);
    let mut admission = Admission { queue, counts: Default::default(), grants: Default::default() };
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
                amount = amount / Amount::from(admitted) * Amount::from(needed);
            }
            let pair = Pair { resource: engine.resource(resource), flavor: engine.flavor(flavor) };
            admission.grants.push(Grant { pod_set, pair, amount });
        }
    }
    admission.sort();
    Some(admission)
}

pub(super) fn write(engine: &Engine, shape: &Shape, admission: &Admission) -> kueue::Admission {
    let assignments = shape.pod_sets().iter().zip(&admission.counts).enumerate();
    let assignments = assignments.map(|(index, (set, count))| {
        let mut assignment = PodSetAssignment {
            name: set.name.clone(),
            count: (*count).try_into().ok(),
            ..PodSetAssignment::default()
        };
        for grant in admission.grants.iter().filter(|grant| grant.pod_set == index) {
            let resource = engine.resource_name(grant.pair.resource);
            assignment
                .flavors
                .insert(resource.into(), engine.flavor_name(grant.pair.flavor).into());
            assignment.resource_usage.insert(resource.into(), to_quantity(resource, grant.amount));
        }
        assignment
    });
    kueue::Admission {
        cluster_queue: engine.account_name(admission.queue).into(),
        pod_set_assignments: assignments.collect(),
    }
}

pub(super) fn requests(engine: &Engine, shape: &Shape) -> Vec<PodSetRequest> {
    let requests = shape.pod_sets().iter().map(|set| {
        let resources = set.per_pod.iter().map(|(resource, each)| {
            let name = engine.resource_name(*resource);
            (name.into(), to_quantity(name, Amount::from(*each) * Amount::from(set.count)))
        });
        PodSetRequest { name: set.name.clone(), resources: resources.collect() }
    });
    requests.collect()
}
