//! What reserved starts, backfill and minimum run times promise, on random clusters in which time passes.

use std::collections::{BTreeMap, BTreeSet};

use quotum_engine::{
    Admission, Amount, Decision, Engine, PreemptionPolicy, PreemptionReason, Second, TimeLimit,
    WorkloadId,
};

use crate::generate::Generator;
use crate::world::World;
use crate::{STEPS, for_each_seed};

/// A cluster whose jobs end by themselves, within their time limits.
struct Timed {
    generator: Generator,
    world: World,
    durations: BTreeMap<WorkloadId, i64>,
    /// The earliest time by which each pending job has been promised a start.
    promises: BTreeMap<WorkloadId, Second>,
    started: BTreeSet<WorkloadId>,
}

impl Timed {
    fn new(mut generator: Generator) -> Self {
        let (world, (durations, promises, started)) = (generator.world(), Default::default());
        Self { generator, world, durations, promises, started }
    }

    fn submit(&mut self) -> WorkloadId {
        let (shape, run_time) = (self.generator.shape(), self.generator.run_time());
        let rng = self.generator.rng();
        let queue = self.world.queues[rng.usize(..self.world.queues.len())];
        let id = self.world.submit_timed(queue, rng.i32(0..3), shape, run_time);
        let longest = match run_time.unwrap_or_default().limit {
            TimeLimit::Seconds(limit) => i64::from(limit),
            _ => 200,
        };
        self.durations.insert(id, if rng.bool() { longest } else { rng.i64(1..=longest) });
        id
    }

    fn ends(&self) -> impl Iterator<Item = (i64, WorkloadId)> {
        self.world.jobs.keys().filter_map(|id| {
            let held = self.world.engine.workload(*id)?.quota_reservation()?;
            Some((held.since.0 + self.durations[id], *id))
        })
    }

    fn next_event(&self) -> Option<i64> {
        self.ends().map(|it| it.0).chain(self.world.engine.wake_at().map(|it| it.0)).min()
    }

    /// Plays every instant up to a time, and calls `check` with the decisions of each.
    fn run_until(&mut self, until: i64, check: &impl Fn(&mut Self, &[Decision])) {
        loop {
            let now = self.next_event().map_or(until, |it| it.min(until));
            for id in self.ends().filter(|it| it.0 <= now).map(|it| it.1).collect::<Vec<_>>() {
                self.world.finish(id);
            }
            self.world.settle_at(now);
            let decisions = std::mem::take(&mut self.world.log);

            check(self, &decisions);
            for decision in decisions {
                if let Decision::Reserved(id) = decision {
                    self.promises.remove(&id);
                    self.started.insert(id);
                }
            }
            for (id, time, _) in self.world.engine.reserved_starts() {
                if let Some(at) = time.second() {
                    self.promises.entry(id).and_modify(|it| *it = at.min(*it)).or_insert(at);
                }
            }
            if now == until {
                return;
            }
        }
    }

    /// Submits jobs faster than they can run.
    fn play(&mut self, jobs: usize, check: &impl Fn(&mut Self, &[Decision])) {
        for _ in 0..jobs {
            self.submit();
            self.run_until(self.world.now, check);
            let pause = self.generator.rng().i64(0..15);
            self.run_until(self.world.now + pause, check);
        }
    }
}

fn in_every_form(generator: Generator, check: impl Fn(Generator)) {
    check(generator.clone());
    check(generator.with_nodes());
}

/// A job that was backfilled and delayed a start would break its promise.
#[test]
fn a_reserved_job_starts_no_later_than_it_was_ever_promised() {
    let are_kept = |timed: &mut Timed, decisions: &[Decision]| {
        for (id, at) in timed.promises.iter().filter(|(_, at)| at.0 <= timed.world.now) {
            let is_on_time =
                at.0 == timed.world.now && decisions.contains(&Decision::Reserved(*id));
            assert!(is_on_time, "{id:?} was promised {at:?}, and waits at {}", timed.world.now);
        }
    };
    let promised = std::cell::Cell::new(0);
    for_each_seed(500, |generator| {
        in_every_form(generator.with_reserved_starts().without_owners(), |generator| {
            let mut timed = Timed::new(generator);
            timed.play(2 * STEPS, &are_kept);
            promised.set(promised.get() + timed.promises.len());
            timed.run_until(100_000, &are_kept);
        });
    });
    assert!(promised.get() > 1000, "only {} starts were reserved", promised.get());
}

#[test]
fn a_restored_start_keeps_its_room_unless_the_job_no_longer_asks_for_that() {
    let restored = std::cell::Cell::new(0);
    for_each_seed(30, |generator| {
        in_every_form(generator.with_reserved_starts().without_owners(), |generator| {
            let mut timed = Timed::new(generator);
            timed.play(STEPS, &|_, _| {});
            let engine = &mut timed.world.engine;
            let last = |engine: &Engine| {
                engine.reserved_starts().last().map(|(id, time, room)| (id, time, room.clone()))
            };
            let Some((id, time, room)) = last(engine) else { return };
            engine.restore_reserved_start(id, time, Some(room.clone()));
            assert_eq!(last(engine), Some((id, time, room.clone())));

            let mut less = room.clone();
            less.grants[0].amount -= Amount::new(1);
            engine.restore_reserved_start(id, time, Some(less));
            assert_eq!(last(engine), Some((id, time, Admission::of(room.queue, []))));
            restored.set(restored.get() + 1);
        });
    });
    assert!(restored.get() > 30, "only {} starts were restored", restored.get());
}

#[test]
fn no_job_that_fits_waits_for_ever_in_a_stream_of_others() {
    for_each_seed(60, |generator| {
        in_every_form(generator.with_reserved_starts().without_owners(), |generator| {
            let [mut timed, mut without_stream] = [generator.clone(), generator].map(|generator| {
                let mut timed = Timed::new(generator);
                timed.world.is_audited = false;
                timed.play(STEPS, &|_, _| {});
                timed
            });
            without_stream.run_until(100_000, &|_, _| {});
            let (first, mut stream) = (without_stream.started, Vec::new());
            // A strict queue waits for its head, which may never fit.
            let waits = |timed: &mut Timed, id: &WorkloadId| {
                !timed.started.contains(id)
                    && !timed.world.engine.queue_spec(timed.world.jobs[id].0).strict_fifo
            };
            // Each of the first jobs waits at most for the others, and for as many of each other queue.
            let deadline = timed.world.now + 200 * 5 * STEPS as i64;
            while let Some(id) = first.iter().find(|id| waits(&mut timed, id)) {
                assert!(
                    timed.world.now < deadline,
                    "{id:?}: {:?}",
                    timed.world.engine.why_pending(*id)
                );
                stream.retain(|id| {
                    timed.world.engine.workload(*id).is_some_and(|it| it.is_pending())
                });
                if stream.len() >= 40 {
                    timed.world.finish(stream.remove(0));
                }
                stream.push(timed.submit());
                timed.run_until(timed.world.now + 10, &|_, _| {});
            }
        });
    });
}

/// `World::settle_at` fails if evictions do not stop within one instant, and every job ends only if they stop altogether.
#[test]
fn evictions_stop_and_spare_minimum_run_times_under_every_policy() {
    let are_spared = |timed: &mut Timed,
                      decisions: &[Decision],
                      since: &BTreeMap<WorkloadId, i64>| {
        for decision in decisions {
            let Decision::Evicted { victim, reason, .. } = *decision else { continue };
            let engine = &timed.world.engine;
            if reason == PreemptionReason::ReservedStart {
                assert!(
                    engine.workload(victim).is_some_and(|it| it.run_time().is_evictable),
                    "{victim:?}"
                );
            } else if let Some(since) = since.get(&victim) {
                let least = engine.queue_spec(timed.world.jobs[&victim].0).policies.min_run_seconds;
                assert!(
                    timed.world.now - since >= least.into(),
                    "{victim:?} has run since {since}"
                );
            }
        }
    };
    for_each_seed(150, |generator| {
        in_every_form(generator.with_all_policies(), |generator| {
            let (mut timed, since) =
                (Timed::new(generator), std::cell::RefCell::new(BTreeMap::new()));
            let check = |timed: &mut Timed, decisions: &[Decision]| {
                are_spared(timed, decisions, &since.borrow());
                since.replace(
                    timed.ends().map(|(end, id)| (id, end - timed.durations[&id])).collect(),
                );
            };
            timed.play(STEPS, &check);
            timed.run_until(100_000, &check);
            assert_eq!(timed.next_event(), None);
        });
    });
}

#[test]
fn quotas_and_nodes_are_never_overdrawn_under_every_policy_while_queues_are_edited() {
    for_each_seed(500, |generator| {
        in_every_form(generator.with_all_policies(), |mut generator| {
            let mut world = generator.world();
            generator.add_namespace_limits(&mut world);
            for _ in 0..STEPS {
                generator.step(&mut world);
                world.settle();
            }
        });
    });
}

#[test]
fn room_is_never_kept_from_an_owner_for_another_queue() {
    for_each_seed(500, |generator| {
        let mut timed = Timed::new(generator.with_reserved_starts());
        timed.play(STEPS, &|timed, _| {
            let world = &mut timed.world;
            let ids: Vec<_> = world.jobs.keys().copied().collect();
            let is_kept_for_own_queue = |world: &mut World, id: WorkloadId| {
                let queue = world.jobs[&id].0;
                world.engine.queue_spec(queue).preemption.within_cohort == PreemptionPolicy::Anybody
                    && world
                        .engine
                        .reserved_starts()
                        .any(|(other, _, it)| it.queue == queue && other != id)
            };
            let excused: Vec<_> =
                ids.into_iter().filter(|id| is_kept_for_own_queue(world, *id)).collect();
            crate::audit::every_owner_runs_but(world, &excused);
        });
    });
}
