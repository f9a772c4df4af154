//! Placing and preempting on 10,000 nodes of 8 GPUs: 10 blocks of 25 racks of 40 hosts.

#![expect(clippy::print_stdout, reason = "the figures are the result")]
#![expect(clippy::disallowed_types, reason = "a benchmark reads the clock")]

use std::sync::Arc;
use std::time::{Duration, Instant};

use quotum_engine::*;

const NODES: u32 = 10_000;
const RUNS: usize = 21;

#[derive(Clone)]
struct Cluster {
    engine: Engine,
    queue: QueueId,
    gpu: ResourceId,
}

impl Cluster {
    fn new() -> Self {
        let mut engine = Engine::new(Policy::default());
        let (gpu, flavor, queue) =
            (engine.resource("gpu"), engine.flavor("h100"), engine.queue("q"));
        let levels = ["block", "rack", HOSTNAME].map(String::from);
        let topology = Some(Arc::new(Topology { name: "t".into(), levels: levels.to_vec() }));
        engine.set_flavor(flavor, Flavor { topology, ..Flavor::default() });
        for node in 0..NODES {
            let values =
                [format!("b{}", node / 1000), format!("r{}", node / 40), format!("n{node}")];
            let labels = levels.iter().cloned().zip(values.clone()).collect();
            let allocatable = vec![(gpu, 8), (ResourceId::PODS, 110)];
            let node =
                Node { labels, allocatable, is_usable: true, is_ready: true, taints: Vec::new() };
            engine.set_node(&values[2], Some(Arc::new(node)));
        }
        let quota = Quota { nominal: Amount::UNLIMITED, ..Quota::default() };
        let spec = QueueSpec {
            quotas: vec![(FlavorResource { resource: gpu, flavor }, quota)],
            groups: vec![ResourceGroup { resources: vec![gpu], flavors: vec![flavor] }],
            preemption: Preemption {
                within_queue: PreemptionPolicy::LowerPriority,
                ..Preemption::default()
            },
            active: true,
            ..QueueSpec::default()
        };
        engine.set_queue(queue, spec);
        Self { engine, queue, gpu }
    }

    /// Submits a workload. Returns it, the time from its arrival to the end of the first cycle, and what that decided.
    fn submit(
        &mut self,
        pods: u32,
        gpus: i64,
        priority: i32,
        extent: &Extent,
    ) -> (WorkloadId, Duration, Vec<Decision>) {
        let topology_request =
            Some(Box::new(TopologyRequest { extent: extent.clone(), layers: Vec::new() }));
        let set = PodSet {
            count: pods,
            per_pod: vec![(self.gpu, gpus)],
            topology_request,
            ..PodSet::default()
        };
        let state = State::Pending { queue: self.queue, shape: Shape::new(vec![set]) };
        let (mut decisions, started) = (Vec::new(), Instant::now());
        let id =
            self.engine.add(Workload { priority, queued_at: Second(0), run_time: None, state });
        while decisions.is_empty() && self.engine.decision_due() {
            self.engine.decide(Second(0), &mut decisions);
        }
        (id, started.elapsed(), decisions)
    }
}

fn report(what: &str, mut times: Vec<Duration>) {
    let first = times[0];
    times.sort_unstable();
    println!("{what}: median {:.2?}, first {first:.2?}", times[times.len() / 2]);
}

fn main() {
    let (mut full, mut rng) = (Cluster::new(), fastrand::Rng::with_seed(1));
    let mut holders: Vec<_> =
        (0..NODES).map(|_| full.submit(1, 8, 0, &Extent::Anywhere).0).collect();

    let mut half = full.clone();
    rng.shuffle(&mut holders);
    holders.iter().take(holders.len() / 2).for_each(|id| half.engine.remove(*id));
    for (gpus, extent) in [
        (2, Extent::Required("block".into())),
        (8, Extent::Preferred("rack".into())),
        (4, Extent::Anywhere),
    ] {
        let times = (0..RUNS).map(|_| {
            let (id, took, decisions) = half.submit(1024, gpus, 0, &extent);
            assert_eq!(decisions, [Decision::Reserved(id)]);
            half.engine.remove(id);
            took
        });
        report(&format!("1,024 pods of {gpus} GPUs, {extent:?}"), times.collect());
    }

    // Ages are shuffled, so that the youngest holders are not neighbours.
    for (age, id) in holders.iter().enumerate() {
        let mut workload = full.engine.workload(*id).expect("a holder").clone();
        if let State::Reserved(reserved) = &mut workload.state {
            reserved.since = Second(-(age as i64));
        }
        full.engine.update(*id, workload);
    }
    let times = (0..RUNS).map(|_| {
        let (_, took, decisions) =
            full.clone().submit(700, 8, 1, &Extent::Required("block".into()));
        assert_eq!(
            decisions.iter().filter(|it| matches!(it, Decision::Evicted { .. })).count(),
            700
        );
        took
    });
    report("700 victims out of 10,000, in one block", times.collect());
}
