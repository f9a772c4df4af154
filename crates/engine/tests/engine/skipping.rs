//! Skipping the classes that are sure to fail changes no decision, however long the queues are.

use quotum_engine::Decision;

use crate::for_each_seed;
use crate::generate::Generator;

/// The starts and evictions of a random cluster in which, for a while, jobs end as often as they arrive.
pub fn decisions(mut generator: Generator, steps: usize, has_limits: bool) -> Vec<Decision> {
    let mut world = generator.world();
    world.is_audited = false;
    if has_limits {
        generator.add_namespace_limits(&mut world);
    }
    for step in 0..steps {
        generator.step(&mut world);
        let holds = |id: &&_| world.engine.workload(**id).is_some_and(|it| !it.is_pending());
        let holders: Vec<_> = world.jobs.keys().filter(holds).copied().collect();
        if 2 * step > steps && step % 2 == 0 && !holders.is_empty() {
            world.finish(holders[step % holders.len()]);
        }
        // Some changes come together.
        if step % 5 > 0 {
            world.settle();
        }
    }
    world.log.retain(|it| !matches!(it, Decision::Tried(_)));
    world.log
}

fn compare(generator: Generator, steps: usize) {
    for (has_nodes, has_limits) in [(false, false), (true, false), (false, true)] {
        let skips = if has_nodes { generator.clone().with_nodes() } else { generator.clone() };
        let mut tries = skips.clone();
        tries.tries_every_class = true;
        let [skipping, trying] = [skips, tries].map(|it| decisions(it.varied(), steps, has_limits));
        assert_eq!(skipping, trying, "nodes: {has_nodes}, namespace limits: {has_limits}");
    }
}

#[test]
fn short_queues_decide_as_if_every_class_were_tried() {
    for_each_seed(400, |generator| compare(generator, 60));
}

#[test]
fn queues_with_policies_decide_as_if_every_class_were_tried() {
    for_each_seed(200, |generator| compare(generator.with_all_policies(), 60));
}

#[test]
fn a_class_that_can_start_only_by_evicting_for_a_grant_is_not_skipped() {
    for seed in [560, 1086, 1289] {
        compare(Generator::new(seed).with_all_policies(), 60);
    }
}

#[test]
fn queues_beside_some_that_yield_decide_as_if_every_class_were_tried() {
    for_each_seed(200, |mut generator| {
        generator.has_yielding = true;
        compare(generator, 60);
    });
}

#[test]
fn long_queues_decide_as_if_every_class_were_tried() {
    for_each_seed(5, |generator| compare(generator, 300));
}
