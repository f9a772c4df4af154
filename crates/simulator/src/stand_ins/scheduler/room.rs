//! Why the nodes have no room for a job's pods.

use quotum_control::{Control, Explanation, WaitReason};
use quotum_engine::{
    Admission, Amount, FlavorId, FlavorResource, Grant, PodSet, QueueId, ResourceId, WorkloadId,
};
use quotum_lifecycle::Capacity;

use super::Request;
use super::bind::{Failure, Part, charge, nodes_with_room, try_to_bind};

/// Why the pods of an admitted job have not started.
pub fn why_unbound(request: &Request, has_nodes: bool, capacity: &mut Capacity) -> Explanation {
    let failure = match has_nodes.then(|| try_to_bind(request, capacity)) {
        Some(Err(failure)) => failure,
        fits => {
            charge(capacity, &fits.and_then(Result::ok).unwrap_or_default(), -1);
            return Explanation::new(
                WaitReason::PodsStarting,
                "it was admitted, and its pods have yet to start",
            );
        }
    };
    let (never_fits, cause) = match failure {
        Failure::Host(host) => {
            (false, format!("{host}, where it was placed, cannot take its pods now"))
        }
        Failure::NoRoom(part) => {
            let Some(set) = request.shape.pod_sets().get(part.pod_set) else {
                return Explanation::new(
                    WaitReason::PodsStarting,
                    "its pods have changed since it was admitted",
                );
            };
            match too_few_when_empty(capacity, set, &part, &request.admission) {
                Some(cause) => (true, cause),
                None => (false, too_few_now(capacity, set, &part, &request.admission)),
            }
        }
    };
    Explanation::new(WaitReason::NoNodes { never_fits }, format!("it was admitted, but {cause}"))
}

/// Why a workload's pods would fit the nodes of no flavor that its queue has for them. Absent if they might.
pub fn why_never(id: WorkloadId, control: &Control) -> Option<Explanation> {
    let (spec, capacity) = (control.lifecycle().spec(id), control.capacity());
    let queue = control.lifecycle().queues().local(spec.local_queue)?.cluster_queue;
    let mut sets = spec.shape.pod_sets().iter().enumerate();
    let cause = sets.find_map(|(index, set)| too_few_in_any_flavor(capacity, queue, index, set))?;
    Some(Explanation::new(WaitReason::NoNodes { never_fits: true }, cause))
}

fn too_few_in_any_flavor(
    capacity: &Capacity,
    queue: QueueId,
    pod_set: usize,
    set: &PodSet,
) -> Option<String> {
    let part = Part { pod_set, count: set.min_count.unwrap_or(set.count), selector: Vec::new() };
    capacity.queue_spec(queue).groups.iter().find_map(|group| {
        let (resource, _) =
            set.per_pod.iter().find(|(it, each)| *each > 0 && group.resources.contains(it))?;
        let is_allowed = |it: &&FlavorId| set.filter.may_take(**it, capacity.flavor_spec(**it));
        let causes = group.flavors.iter().filter(is_allowed).map(|&flavor| {
            let flavor_resource = FlavorResource { flavor, resource: *resource };
            let admission =
                Admission::of(queue, [Grant { pod_set, flavor_resource, amount: Amount::ZERO }]);
            too_few_when_empty(capacity, set, &part, &admission)
        });
        causes.collect::<Option<Vec<_>>>()?.into_iter().next()
    })
}

/// Says how far short of a part the nodes would be with nothing on them. Absent if it would fit.
fn too_few_when_empty(
    capacity: &Capacity,
    set: &PodSet,
    part: &Part,
    admission: &Admission,
) -> Option<String> {
    let mut nodes =
        nodes_with_room(capacity, set, part, admission, |room, it| room.node.amount_of(it));
    let mut room = 0;
    let fits = part.count == 0
        || nodes.any(|(_, pods)| {
            room += i128::from(pods);
            room >= part.count.into()
        });
    (!fits).then(|| format!("even empty nodes would have {}", room_for(room, part, set, capacity)))
}

fn too_few_now(capacity: &Capacity, set: &PodSet, part: &Part, admission: &Admission) -> String {
    let nodes = nodes_with_room(capacity, set, part, admission, |room, it| room.free(it));
    let room: i128 = nodes.map(|(_, pods)| i128::from(pods)).sum();
    // Its other pod sets may be what takes the room.
    let room = room.min(i128::from(part.count) - 1);
    format!("the nodes have {}", room_for(room, part, set, capacity))
}

/// Such as "room for only 1 of 2 pods of 8 nvidia.com/gpu and 4 cpu".
fn room_for(room: i128, part: &Part, set: &PodSet, capacity: &Capacity) -> String {
    let mut size = set.size();
    size.retain(|(resource, _)| *resource != ResourceId::PODS);
    size.sort_by_key(|(it, _)| {
        (!capacity.resource_type(*it).is_gpu(), capacity.resource_name(*it))
    });
    let amounts = size.iter().map(|(it, each)| {
        format!("{} {}", capacity.quantity(*it, (*each).into()), capacity.resource_name(*it))
    });
    let of = match amounts.collect::<Vec<_>>().join(", ") {
        amounts if amounts.is_empty() => amounts,
        amounts => format!(" of {amounts}"),
    };
    match room {
        0 => format!("no room for a pod{of}"),
        _ => format!("room for only {room} of {} pods{of}", part.count),
    }
}
