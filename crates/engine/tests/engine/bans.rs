//! A case that random clusters meet too seldom.

use quotum_engine::*;

fn settle(engine: &mut Engine) -> Vec<Decision> {
    let mut decisions = Vec::new();
    while engine.decision_due() {
        engine.decide(Second(0), &mut decisions);
    }
    decisions.retain(|it| !matches!(it, Decision::Tried(_)));
    decisions
}

#[test]
fn a_workload_preempts_as_soon_as_its_ban_ends() {
    let mut engine = Engine::new(Policy::default());
    let (resource, flavor, queue) =
        (engine.resource("gpu"), engine.flavor("h100"), engine.queue("q"));
    engine.set_flavor(flavor, Flavor::default());
    let spec = QueueSpec {
        quotas: vec![(
            FlavorResource { resource, flavor },
            Quota { nominal: Amount::new(1), ..Quota::default() },
        )],
        groups: vec![ResourceGroup { resources: vec![resource], flavors: vec![flavor] }],
        preemption: Preemption {
            within_queue: PreemptionPolicy::LowerPriority,
            ..Preemption::default()
        },
        active: true,
        ..QueueSpec::default()
    };
    engine.set_queue(queue, spec);
    let waiting = |priority, gpus| {
        let set = PodSet { count: 1, per_pod: vec![(resource, gpus)], ..PodSet::default() };
        let state = State::Pending { queue, shape: Shape::new(vec![set]) };
        Workload { priority, queued_at: Second(0), run_time: None, state }
    };
    let victim = engine.add(waiting(0, 1));
    settle(&mut engine);
    let preemptor = engine.add(waiting(1, 1));
    let eviction = [Decision::Evicted { victim, preemptor, reason: PreemptionReason::Priority }];

    assert_eq!(settle(&mut engine), eviction);

    // While the preemptor is too large, its victim returns.
    engine.update(preemptor, waiting(1, 3));
    engine.update(victim, waiting(0, 1));
    assert_eq!(settle(&mut engine), [Decision::Reserved(victim)]);
    engine.update(preemptor, waiting(1, 1));
    assert_eq!(settle(&mut engine), []);

    engine.add(waiting(0, 3));
    assert_eq!(settle(&mut engine), eviction);
}
