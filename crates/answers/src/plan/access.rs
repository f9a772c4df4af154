//! What each team is able to run at all, whatever else runs.

use std::collections::BTreeMap;

use quotum_engine::{FlavorResource, QueueId};
use quotum_simulator::SimulatedCluster;

/// The most that a queue can start, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ability {
    Nothing,
    JobsWithoutGpus,
    JobsWithGpus,
    /// The queue even starts a job that asks for a GPU and nothing else, and tolerates no taint.
    PlainGpuJobs,
}

/// The abilities of some queues, by name.
#[derive(Clone, Default)]
pub struct Abilities(BTreeMap<String, Ability>);

impl Abilities {
    /// The abilities of the ClusterQueues, and those of the LocalQueues.
    pub fn of(cluster: &SimulatedCluster) -> [Self; 2] {
        let (catalog, capacity) = (cluster.control().catalog(), cluster.control().capacity());
        let queues = catalog
            .quotas()
            .queue_ids()
            .map(|id| (capacity.name_of(id).to_owned(), ability(cluster, id)));
        let queues: BTreeMap<_, _> = queues.collect();
        let open = catalog
            .quotas()
            .open_local_queues()
            .filter(|(name, queue)| catalog.admits_from(queue, &name.namespace));
        let (names, abilities): (Vec<_>, Vec<_>) =
            open.filter_map(|(name, queue)| Some((name.clone(), *queues.get(queue)?))).unzip();
        let tried = cluster.clone().could_run_a_plain_job(&names);
        let abilities = abilities.into_iter().zip(tried).map(|(it, runs)| {
            if runs && it == Ability::JobsWithGpus { Ability::PlainGpuJobs } else { it }
        });
        [Self(queues), Self(names.iter().map(ToString::to_string).zip(abilities).collect())]
    }

    /// The queues that can do less `after` a change.
    pub fn lessened<'a>(&'a self, after: &'a Self) -> impl Iterator<Item = String> + 'a {
        let is_less = |(name, before): &(&String, &Ability)| {
            after.0.get(*name).unwrap_or(&Ability::Nothing) < before
        };
        self.0.iter().filter(is_less).map(|(name, _)| name.clone())
    }
}

fn ability(cluster: &SimulatedCluster, queue: QueueId) -> Ability {
    let capacity = cluster.control().capacity();
    if cluster.control().catalog().quotas().inactivity_of(capacity.name_of(queue)).is_some() {
        return Ability::Nothing;
    }
    let has_hardware = |pair: FlavorResource| {
        let (flavor, is_device) =
            (capacity.flavor_spec(pair.flavor), capacity.resource_type(pair.resource).is_gpu());
        let mut nodes = capacity.nodes().filter(|it| it.node.is_usable && flavor.includes(it.node));
        !cluster.has_nodes()
            || nodes.any(|it| !is_device || it.node.amount_of(pair.resource).is_positive())
    };
    let pairs = capacity.quotas_of(queue).iter().map(|(pair, _)| *pair);
    let usable = pairs.filter(|it| capacity.maximum(queue, *it).is_positive() && has_hardware(*it));
    let abilities = usable.map(|pair| match capacity.resource_type(pair.resource) {
        it if it.is_gpu() || it.is_fraction() => Ability::JobsWithGpus,
        _ => Ability::JobsWithoutGpus,
    });
    abilities.max().unwrap_or(Ability::Nothing)
}
