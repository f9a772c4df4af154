//! How much room the nodes of each flavor have for a job's GPUs.

use quotum_engine::{Amount, FlavorResource, NodeFilter, Taint, WorkloadId};
use quotum_lifecycle::Capacity;
use quotum_simulator::SimulatedCluster;

use super::outages::is_outage;
use super::subject::Subject;

/// The GPUs that are free in one flavor that a pod set may use.
pub struct Room {
    pub pair: FlavorResource,
    /// The GPUs of each pod, and how many pods need a node.
    each: Amount,
    pods: u32,
    /// How many Nodes the flavor has, whatever their state.
    nodes: usize,
    /// The free GPUs of each usable node that has any.
    free: Vec<Amount>,
    /// What the pods ask of a node, with the tolerations that the flavor adds.
    pub filter: NodeFilter,
    /// A taint that keeps the pods off every node of the flavor.
    pub common_taint: Option<Taint>,
}

impl Room {
    /// The room in the flavors that a workload holds quota in, or else in those that it may get. Empty without Nodes.
    pub fn all(cluster: &SimulatedCluster, subject: &Subject, id: WorkloadId) -> Vec<Self> {
        let (lifecycle, capacity) = (cluster.control().lifecycle(), cluster.control().capacity());
        let (spec, held) = (lifecycle.spec(id), capacity.admission(id));
        let queue = held
            .map(|it| it.queue)
            .or(lifecycle.queues().local(spec.local_queue).map(|it| it.cluster_queue));
        let (true, Some(queue)) = (cluster.has_nodes(), queue) else { return Vec::new() };
        let pods = subject
            .editable()
            .zip(subject.workload(cluster))
            .map(|(job, it)| cluster.live_pods(job, &it));
        let bound = pods
            .iter()
            .flatten()
            .filter(|(_, it)| held.is_some() && it["spec"]["nodeName"].is_string())
            .count();
        let mut all = Vec::new();
        for (index, set) in spec.shape.pod_sets().iter().enumerate() {
            let Some((resource, each)) = set
                .size()
                .into_iter()
                .find(|(it, each)| *each > 0 && capacity.resource_type(*it).is_gpu())
            else {
                continue;
            };
            let offered = capacity
                .queue_spec(queue)
                .quotas
                .iter()
                .map(|it| it.0)
                .filter(|it| it.resource == resource);
            let pairs = offered.filter(|pair| match held {
                Some(held) => {
                    held.grants.iter().any(|it| it.pod_set == index && it.flavor_resource == *pair)
                }
                None => set.filter.may_take(pair.flavor, capacity.flavor_spec(pair.flavor)),
            });
            let count = held
                .and_then(|it| it.counts.get(index).copied())
                .unwrap_or(set.min_count.unwrap_or(set.count));
            let is_placed = held.is_some_and(|it| !it.placements.is_empty());
            for pair in pairs {
                let nodes = || {
                    capacity
                        .nodes()
                        .filter(|it| capacity.flavor_spec(pair.flavor).includes(it.node))
                };
                let mut filter = set.filter.clone();
                filter
                    .tolerations
                    .extend(capacity.flavor_spec(pair.flavor).tolerations.iter().cloned());
                let barring = nodes().next().and_then(|it| filter.barring_taint(it.node));
                let common_taint = barring
                    .filter(|taint| {
                        !is_outage(taint) && nodes().all(|it| it.node.taints.contains(taint))
                    })
                    .cloned();
                let open =
                    nodes().filter(|it| it.node.is_usable && filter.exclusion(it.node).is_none());
                let free: Vec<_> =
                    open.map(|it| it.free(resource)).filter(|it| it.is_positive()).collect();
                all.push(Self {
                    pair,
                    each: each.into(),
                    // A placement has taken its room already.
                    pods: if is_placed { 0 } else { count.saturating_sub(bound as u32) },
                    nodes: nodes().count(),
                    free,
                    filter,
                    common_taint,
                });
            }
        }
        all
    }

    pub fn has_no_nodes(&self) -> bool {
        self.nodes == 0
    }

    /// For how many pods there are no free GPUs.
    pub fn missing_pods(&self) -> i128 {
        let fitting: i128 = self.free.iter().map(|it| it.get() / self.each.get()).sum();
        (i128::from(self.pods) - fitting).max(0)
    }

    /// Says why some pods have no room.
    pub fn sentence(&self, capacity: &Capacity) -> String {
        let (flavor, resource) =
            (capacity.flavor_name(self.pair.flavor), capacity.resource_name(self.pair.resource));
        let (free, needed) = (self.free.iter().copied().sum::<Amount>(), self.each * self.pods);
        let most = self.free.iter().copied().max().unwrap_or_default();
        let is_fragmented = free >= needed;
        let [free, needed, each, most] =
            [free, needed, self.each, most].map(|it| capacity.quantity(self.pair.resource, it));
        if let Some(taint) = &self.common_taint {
            return format!(
                "every node of {flavor} has the taint {taint}, which its pods do not tolerate"
            );
        }
        match self.nodes {
            0 => format!("no Node is in {flavor}"),
            _ if is_fragmented => format!(
                "the free GPUs of {flavor} are fragmented: {free} {resource} are spread over {} nodes, with at most {most} on one, and each pod needs {each}",
                self.free.len()
            ),
            _ => {
                format!(
                    "the nodes of {flavor} that it may use have {free} {resource} free, and it needs {needed}"
                )
            }
        }
    }
}
