//! How the engine's work grows with the size of a full cluster. It is counted in steps, so no time is taken.

use std::sync::Arc;

use fastrand::Rng;
use quotum_engine::{
    Amount, Decision, Engine, Extent, FairStrategy, Flavor, FlavorResource, HOSTNAME, Node,
    PodAccounting, PodSet, Policy, Preemption, PreemptionPolicy, QueueId, QueueSpec, Quota,
    ResourceGroup, ResourceId, Second, Shape, State, Topology, TopologyRequest, Workload,
    WorkloadId, steps_taken,
};

use crate::replay::{Job, replay};

const SIZES: [i64; 10] = [1, 1, 1, 2, 2, 4, 8, 8, 16, 32];
/// The most that ten times the size may cost. Quadratic growth gives about 100.
const MAX_GROWTH: u64 = 30;

fn fair_sharing() -> Policy {
    let fair_strategies = vec![FairStrategy::AtMostFinalShare, FairStrategy::BelowInitialShare];
    Policy { fair_strategies, ..Policy::default() }
}

fn queue_spec(engine: &mut Engine, gpus: i64) -> QueueSpec {
    let (resource, flavor) = (engine.resource("gpu"), engine.flavor("h100"));
    let quota = Quota { nominal: gpus.into(), ..Quota::default() };
    QueueSpec {
        cohort: Some(engine.cohort("all")),
        quotas: vec![(FlavorResource { resource, flavor }, quota)],
        groups: vec![ResourceGroup { resources: vec![resource], flavors: vec![flavor] }],
        active: true,
        preemption: Preemption {
            within_queue: PreemptionPolicy::LowerPriority,
            within_cohort: PreemptionPolicy::Anybody,
            while_borrowing: None,
        },
        ..QueueSpec::default()
    }
}

fn add_queues(engine: &mut Engine, count: i64, gpus_each: i64) -> Vec<QueueId> {
    let add = |index: i64| {
        let (id, spec) = (engine.queue(&index.to_string()), queue_spec(engine, gpus_each));
        engine.set_queue(id, spec);
        id
    };
    (0..count).map(add).collect()
}

/// Nodes of 8 GPUs, in racks of 20.
fn add_nodes(engine: &mut Engine, count: i64) {
    let allocatable = vec![(ResourceId::PODS, 110), (engine.resource("gpu"), 8)];
    for index in 0..count {
        let labels =
            [("rack".into(), (index / 20).to_string()), (HOSTNAME.into(), index.to_string())];
        let node = Node {
            labels: labels.into_iter().collect(),
            allocatable: allocatable.clone(),
            is_usable: true,
            ..Node::default()
        };
        engine.set_node(&index.to_string(), Some(Arc::new(node)));
    }
}

/// Jobs for four hours at 120% of `gpus`. Half of the queues get twice as many as the others, and one job in four is urgent.
fn jobs(engine: &mut Engine, queues: &[QueueId], gpus: i64, needs_racks: bool) -> Vec<Job> {
    let (mut rng, resource, count) = (Rng::with_seed(1), engine.resource("gpu"), gpus * 16 / 25);
    let job = |index: i64| {
        let gpus = SIZES[rng.usize(..SIZES.len())];
        let extent = Extent::Required("rack".into());
        let rack = Box::new(TopologyRequest { extent, layers: Vec::new() });
        let pod_set = PodSet {
            count: (gpus / 8).max(1) as u32,
            per_pod: vec![(resource, gpus.min(8))],
            topology_request: (needs_racks && gpus > 8).then_some(rack),
            ..PodSet::default()
        };
        Job {
            queue: queues[rng.usize(..queues.len() * 3 / 2) % queues.len()],
            priority: i32::from(rng.u8(..4) == 0),
            shape: Shape::new(vec![pod_set]),
            arrives_at: index * 4 * 3600 / count,
            runs_for: rng.i64(1..7200),
        }
    };
    (0..count).map(job).collect()
}

fn one_gpu(engine: &mut Engine) -> Shape {
    let per_pod = vec![(engine.resource("gpu"), 1)];
    Shape::new(vec![PodSet { count: 1, per_pod, ..PodSet::default() }])
}

fn submit(engine: &mut Engine, queue: QueueId, shape: &Shape) -> WorkloadId {
    let state = State::Pending { queue, shape: shape.clone() };
    engine.add(Workload { priority: 0, queued_at: Second(0), run_time: None, state })
}

fn decide(engine: &mut Engine) -> Vec<Decision> {
    let mut decisions = Vec::new();
    engine.decide(Second(0), &mut decisions);
    decisions
}

fn steps_of(work: impl FnOnce()) -> u64 {
    let before = steps_taken();
    work();
    steps_taken() - before
}

fn steps_to_replay(mut engine: Engine, jobs: &[Job]) -> u64 {
    steps_of(|| assert!(replay(&mut engine, jobs) > 0, "the cluster was never full"))
}

fn assert_growth(size: i64, most: u64, steps: impl Fn(i64) -> u64) {
    let (small, large) = (steps(size), steps(10 * size));
    assert!(large <= most * small, "ten times the size takes {large} steps, against {small}");
}

fn wide_cohort(policy: &Policy, queues: i64) -> u64 {
    let mut engine = Engine::new(policy.clone());
    let ids = add_queues(&mut engine, queues, 32);
    let jobs = jobs(&mut engine, &ids, 32 * queues, false);
    steps_to_replay(engine, &jobs)
}

#[test]
fn ordering_the_heads_of_a_wider_cohort_by_share_is_not_quadratic() {
    assert_growth(100, MAX_GROWTH, |queues| {
        let mut engine = Engine::new(fair_sharing());
        let (ids, shape) = (add_queues(&mut engine, queues, 4), one_gpu(&mut engine));
        for queue in (0..4).flat_map(|_| &ids) {
            submit(&mut engine, *queue, &shape);
        }
        steps_of(|| assert_eq!(decide(&mut engine).len(), 4 * ids.len()))
    });
}

#[test]
fn fair_sharing_costs_a_small_multiple_of_classical_preemption() {
    let (fair, classical) =
        (wide_cohort(&fair_sharing(), 200), wide_cohort(&Policy::default(), 200));
    assert!(fair <= 10 * classical, "{fair} steps with fair sharing, and {classical} without");
}

#[test]
fn a_search_for_one_victim_costs_the_same_in_a_wider_cohort() {
    for policy in [Policy::default(), fair_sharing()] {
        assert_growth(50, 2, |queues| {
            let mut engine = Engine::new(policy.clone());
            let ids = add_queues(&mut engine, 2 * queues, 2);
            let (lenders, borrowers) = ids.split_at(ids.len() / 2);
            let shape = one_gpu(&mut engine);
            for queue in (0..4).flat_map(|_| borrowers) {
                submit(&mut engine, *queue, &shape);
            }
            decide(&mut engine);
            let mut reclaim = |queue| {
                let id = submit(&mut engine, queue, &shape);
                let evicts =
                    |it: &_| matches!(it, Decision::Evicted { preemptor, .. } if *preemptor == id);
                assert_eq!(decide(&mut engine).into_iter().filter(evicts).count(), 1);
            };
            // The first search ranks the borrowers.
            reclaim(lenders[0]);
            steps_of(|| reclaim(lenders[1]))
        });
    }
}

#[test]
fn placement_on_more_nodes_is_not_quadratic() {
    assert_growth(200, MAX_GROWTH, |nodes| {
        let mut engine = Engine::new(Policy::default());
        let topology = Topology { name: "t".into(), levels: vec!["rack".into(), HOSTNAME.into()] };
        let flavor = engine.flavor("h100");
        engine
            .set_flavor(flavor, Flavor { topology: Some(Arc::new(topology)), ..Flavor::default() });
        add_nodes(&mut engine, nodes);
        let ids = add_queues(&mut engine, 10, nodes * 8 / 10);
        let jobs = jobs(&mut engine, &ids, 8 * nodes, true);
        steps_to_replay(engine, &jobs)
    });
}

#[test]
fn spreading_pods_over_more_nodes_is_not_quadratic() {
    assert_growth(200, MAX_GROWTH, |nodes| {
        let mut engine = Engine::new(Policy::default());
        add_nodes(&mut engine, nodes);
        let gpus =
            FlavorResource { resource: engine.resource("gpu"), flavor: engine.flavor("h100") };
        let size = vec![(ResourceId::PODS, 1), (gpus.resource, 4)];
        steps_of(|| {
            for left in (0..2 * nodes).rev() {
                let roomiest = engine.roomiest_nodes(&[gpus.flavor], &size, |_| true).next();
                let name = roomiest.expect("a node has room").0.clone();
                engine.charge_node(&name, PodAccounting::Foreign, &size, 1);
                assert_eq!(engine.free_on_nodes(&[gpus]), Amount::from(4 * left));
            }
        })
    });
}
