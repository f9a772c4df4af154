//! Choosing nodes for a job's pods.
//!
//! Pods that quotum has not given a host are spread, within their pool if they have one: each goes
//! to the node with the most room for it, as the default scoring tends to. A job's pods are bound
//! all at once or not at all.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use quotum_engine::{
    Admission, Amount, Domain, Engine, FlavorId, HOSTNAME, Node, NodeCapacity, Placement,
    PodAccounting, PodSet, ResourceId, Size,
};
use quotum_lifecycle::Capacity;

use super::Request;

/// Where a job's pods are bound. Each entry is a node, how the pods count on it, and their size, number and pod set.
pub type Binding = Vec<(Arc<str>, PodAccounting, Size, i64, usize)>;

/// Pods of one set that may go to the same nodes.
pub struct Part {
    pub pod_set: usize,
    pub count: u32,
    /// The labels that their nodes need, beside those that the pod set and its flavors ask for.
    pub selector: Vec<(String, String)>,
}

impl Part {
    fn flavors(&self, admission: &Admission) -> Vec<FlavorId> {
        let grants = admission.grants.iter().filter(|grant| grant.pod_set == self.pod_set);
        grants.map(|grant| grant.flavor_resource.flavor).collect()
    }

    /// The test of whether a node of its flavors has the labels that the pods need, and no taint that keeps them off.
    fn suits<'p>(
        &'p self,
        set: &PodSet,
        admission: &Admission,
        capacity: &Engine,
    ) -> impl Fn(&Node) -> bool + use<'p> {
        let filter = capacity.filter_for(&set.filter, self.pod_set, admission);
        move |node| {
            self.selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
                && filter.exclusion(node).is_none()
        }
    }
}

/// The GPUs that some pods of a job need. Jobs that differ in all else still fail together for lack of these.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct GpuNeed {
    flavors: Vec<FlavorId>,
    size: Size,
    count: u32,
}

impl GpuNeed {
    /// The need of a job's first pods that have GPUs. Absent if it has placements, since those can change while it waits.
    pub fn of(request: &Request, capacity: &Capacity) -> Option<Self> {
        if !request.admission.placements.is_empty() {
            return None;
        }
        parts(request).iter().find_map(|part| {
            let mut size = request.shape.pod_sets().get(part.pod_set)?.size();
            size.retain(|(resource, _)| capacity.resource_type(*resource).is_gpu());
            let (flavors, count) = (part.flavors(&request.admission), part.count);
            (!size.is_empty()).then_some(Self { flavors, size, count })
        })
    }

    pub fn fits(&self, capacity: &mut Capacity) -> bool {
        let nodes =
            capacity.roomiest_nodes(&self.flavors, &self.size, |_| true).take(self.count as usize);
        nodes.map(|(_, pods)| i128::from(pods)).sum::<i128>() >= self.count.into()
    }
}

/// What keeps a job's pods from being bound.
pub enum Failure {
    /// The host that admission chose takes no pod now.
    Host(Arc<str>),
    NoRoom(Part),
}

/// Charges a job's pods to nodes, if all of them fit.
pub fn bind(request: &Request, capacity: &mut Capacity) -> Option<Binding> {
    try_to_bind(request, capacity).ok()
}

pub fn try_to_bind(request: &Request, capacity: &mut Capacity) -> Result<Binding, Failure> {
    if let Some(host) = unfit_host(request, capacity) {
        return Err(Failure::Host(host));
    }
    let mut binding = Binding::new();
    for part in parts(request) {
        let Some(nodes) = spread(capacity, request, &part) else {
            charge(capacity, &binding, -1);
            return Err(Failure::NoRoom(part));
        };
        charge(capacity, &nodes, 1);
        binding.extend(nodes);
    }
    Ok(binding)
}

pub fn charge(capacity: &mut Capacity, binding: &Binding, sign: i64) {
    for (node, accounting, size, pods, _) in binding {
        capacity.charge_node(node, *accounting, size, sign * pods);
    }
}

fn placement_of(admission: &Admission, pod_set: usize) -> Option<&Placement> {
    admission.placements.iter().find(|it| it.pod_set == pod_set)
}

/// A host of the job's placements on which its pods cannot start. The placements pay for the room themselves.
fn unfit_host(request: &Request, capacity: &mut Capacity) -> Option<Arc<str>> {
    let selectors = request.unbound.iter().flatten().flat_map(|((_, selector), _)| selector);
    let pinned: Vec<_> =
        selectors.filter(|(key, _)| key == HOSTNAME).map(|(_, host)| &**host).collect();
    for Placement { size, domains, .. } in &*request.admission.placements {
        for (domain, _) in domains {
            let is_obstructed = capacity.is_obstructed(domain, size);
            let is_fit = match domain {
                Domain::Pool(_) => true,
                Domain::Host(host) => {
                    let node = capacity.node_at(host).and_then(|name| capacity.node(name));
                    node.is_some_and(|it| {
                        // A cordon keeps new pods off, and leaves those that are there.
                        (it.node.is_usable || (it.node.is_ready && !pinned.contains(&&**host)))
                            && size.iter().all(|(resource, each)| {
                                *each <= 0 || it.free(*resource) >= Amount::ZERO
                            })
                    })
                }
            };
            if is_obstructed || !is_fit {
                return Some(domain.values().join("/").into());
            }
        }
    }
    None
}

/// The pods for which the scheduler chooses a node.
fn parts(Request { admission, unbound, .. }: &Request) -> Vec<Part> {
    let has_hosts = |pod_set| {
        placement_of(admission, pod_set)
            .is_some_and(|it| matches!(it.domains.first(), Some((Domain::Host(_), _))))
    };
    if let Some(unbound) = unbound {
        let parts = unbound.iter().filter(|((pod_set, _), _)| !has_hosts(*pod_set));
        return parts
            .map(|((pod_set, selector), count)| Part {
                pod_set: *pod_set,
                count: *count,
                selector: selector.clone(),
            })
            .collect();
    }
    let mut parts = Vec::new();
    for (pod_set, count) in admission.counts.iter().enumerate().filter(|(it, _)| !has_hosts(*it)) {
        match placement_of(admission, pod_set) {
            None => parts.push(Part { pod_set, count: *count, selector: Vec::new() }),
            Some(placed) => parts.extend(placed.domains.iter().map(|(pool, count)| {
                let selector = placed.levels.iter().cloned().zip(pool.values()).collect();
                Part { pod_set, count: *count, selector }
            })),
        }
    }
    parts
}

/// The nodes that would take pods of a part, each with how many. `room` gives what a node has of a resource.
pub fn nodes_with_room<'e>(
    capacity: &'e Engine,
    set: &PodSet,
    part: &Part,
    admission: &Admission,
    room: impl Fn(&NodeCapacity, ResourceId) -> Amount,
) -> impl Iterator<Item = (&'e Arc<str>, i64)> {
    let (flavors, size, suits) =
        (part.flavors(admission), set.size(), part.suits(set, admission, capacity));
    capacity.nodes().filter(|it| it.node.is_usable).filter_map(move |it| {
        // Room is tested first, since most nodes of a busy cluster have none.
        let pods = size.iter().try_fold(i64::MAX, |pods, (resource, each)| {
            let free =
                i64::try_from(room(&it, *resource).get()).ok().filter(|free| free >= each)?;
            Some(pods.min(free.checked_div(*each).unwrap_or(i64::MAX)))
        })?;
        let is_included =
            flavors.iter().all(|flavor| capacity.flavor_spec(*flavor).includes(it.node));
        (is_included && suits(it.node)).then_some((it.name, pods))
    })
}

fn spread(capacity: &mut Capacity, request: &Request, part: &Part) -> Option<Binding> {
    let set = request.shape.pod_sets().get(part.pod_set)?;
    let size = set.size();
    let (flavors, suits) =
        (part.flavors(&request.admission), part.suits(set, &request.admission, capacity));
    // Each pod goes to the roomiest node, so they take no more nodes than there are pods.
    let nodes = capacity.roomiest_nodes(&flavors, &size, suits).take(part.count as usize);
    let mut nodes: BinaryHeap<_> = nodes.map(|(name, pods)| (pods, Reverse(name), 0)).collect();
    for _ in 0..part.count {
        let mut roomiest = nodes.peek_mut().filter(|it| it.0 > 0)?;
        (roomiest.0, roomiest.2) = (roomiest.0 - 1, roomiest.2 + 1);
    }
    let is_pooled = placement_of(&request.admission, part.pod_set).is_some();
    let accounting = if is_pooled { PodAccounting::Pooled } else { PodAccounting::Foreign };
    let used = nodes.into_iter().filter(|(.., pods)| *pods > 0);
    Some(
        used.map(|(_, Reverse(node), pods)| {
            (node.clone(), accounting, size.clone(), pods, part.pod_set)
        })
        .collect(),
    )
}
