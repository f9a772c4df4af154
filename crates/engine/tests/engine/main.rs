//! Seeded random clusters, audited against a naive model. `QUOTUM_SEEDS=200000` runs more of them.

mod audit;
mod bans;
mod free_room;
mod generate;
mod growth;
mod replay;
mod reserved_starts;
mod skipping;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use generate::Generator;
use quotum_engine::Lifetime;
use world::World;

const STEPS: usize = 30;
/// The seeds of clusters with slow loops, and with victims whose return gives another head a reason to evict. Few
/// clusters have either. In the last four, a round takes back an eviction or a start beside reserved starts.
const RARE_SEEDS: [u64; 14] = [
    5598, 36_157, 37_948, 42_194, 44_314, 45_561, 25_715, 31_003, 36_625, 46_450, 1485, 1576, 1643,
    2649,
];

fn for_each_seed(default_count: u64, check: impl Fn(Generator)) {
    #[expect(clippy::disallowed_methods, reason = "only the number of seeds comes from outside")]
    let count = std::env::var("QUOTUM_SEEDS").ok().and_then(|count| count.parse().ok());
    let failed: Vec<u64> = (0..count.unwrap_or(default_count))
        .chain(RARE_SEEDS)
        .filter(|seed| catch_unwind(AssertUnwindSafe(|| check(Generator::new(*seed)))).is_err())
        .take(10)
        .collect();
    assert!(failed.is_empty(), "failing seeds: {failed:?}");
}

/// Takes random steps, and lets `check` see the cluster each time that it has settled.
fn play(mut generator: Generator, check: impl Fn(&mut World)) -> World {
    let mut world = generator.world();
    for _ in 0..STEPS {
        generator.step(&mut world);
        world.settle();
        check(&mut world);
    }
    world
}

fn nobody_is_forgotten(world: &mut World) {
    audit::every_owner_runs(world);
    audit::whatever_fits_runs(world);
}

/// `World::settle` fails if evictions do not stop or are undone, and audits every round.
#[test]
fn evictions_stop_usage_equals_a_recount_and_no_limit_is_exceeded() {
    for_each_seed(5000, |generator| _ = play(generator, |_| {}));
}

#[test]
fn no_node_is_overbooked_and_evictions_stop_there_too() {
    for_each_seed(2000, |generator| _ = play(generator.with_nodes(), |_| {}));
}

/// `World::settle` compares the charges with the reservations after every round.
#[test]
fn reservations_are_all_that_is_charged_beyond_the_holders_and_none_is_left_behind() {
    for_each_seed(1000, |generator| {
        let mut generator = generator.with_nodes();
        let mut world = generator.world();
        generator.add_namespace_limits(&mut world);
        for _ in 0..STEPS {
            generator.step(&mut world);
            world.settle();
            generator.step_a_move(&mut world);
            world.settle();
            for it in world.engine.reservations() {
                assert!(
                    it.lifetime == Lifetime::UntilReleased && world.jobs.contains_key(&it.owner),
                    "{it:?} is left behind"
                );
            }
        }
    });
}

#[test]
fn an_owner_that_may_reclaim_starts() {
    for_each_seed(2000, |generator| _ = play(generator, |it| audit::every_owner_runs(it)));
}

#[test]
fn no_workload_that_fits_is_forgotten() {
    for_each_seed(2000, |generator| _ = play(generator, audit::whatever_fits_runs));
}

#[test]
fn evictions_stop_and_nobody_is_forgotten_where_queues_yield() {
    for_each_seed(2000, |mut generator| {
        generator.has_yielding = true;
        play(generator, nobody_is_forgotten);
    });
}

#[test]
fn evictions_stop_where_queues_yield_beside_nodes_and_policies() {
    for_each_seed(500, |mut generator| {
        generator.has_yielding = true;
        play(generator.with_nodes().with_all_policies(), |_| {});
    });
}

#[test]
fn rounds_that_are_cut_short_still_come_to_rest_and_forget_nobody() {
    for_each_seed(1000, |mut generator| {
        generator.is_hurried = true;
        play(generator, nobody_is_forgotten);
    });
}

#[test]
fn no_workload_is_forgotten_in_a_long_queue() {
    for_each_seed(30, |mut generator| {
        let mut world = generator.world();
        for step in 0..20 * STEPS {
            generator.step(&mut world);
            world.settle();
            if step % 10 == 0 {
                audit::whatever_fits_runs(&mut world);
                audit::every_owner_runs(&world);
            }
        }
    });
}

#[test]
fn unrelated_arrivals_keep_no_loop_going() {
    for_each_seed(2000, |generator| {
        let mut world = play(generator, |_| {});
        // A loop that takes one step at each arrival is seen when it comes round again.
        (0..10).for_each(|_| world.pass_by());
        let settled = world.evictions;
        (0..10).for_each(|_| world.pass_by());
        assert_eq!(world.evictions, settled);
    });
}

#[test]
fn the_same_input_gives_the_same_decisions() {
    let run = |seed| play(Generator::new(seed), |_| {}).log;
    (0..200).for_each(|seed| assert_eq!(run(seed), run(seed), "seed {seed}"));
}
