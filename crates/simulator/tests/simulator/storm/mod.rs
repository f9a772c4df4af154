//! Control under faults: lost, conflicting, late and unacknowledged writes, stale and replayed events,
//! relists, restarts and tenants who cheat. `STORM_SEEDS=0..1000000` runs other schedules, and a single one prints every change.

mod audit;
mod budget_audit;
mod budgets;
mod checks;
mod grant_audit;
mod kubernetes;
mod lasting;
mod ledger_audit;
mod pod_audit;
mod policies;
mod policy_audit;
mod races;
mod replica;
mod server;
mod spending;
mod tenants;
mod trees;
mod users;
mod wait_audit;
mod webhooks;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use quotum_reconcile::Change;
use serde_json::Value;

use crate::cluster::{Doc, job};
use crate::seeds::seeds;
use audit::Auditor;
use budget_audit::Yielding;
use budgets::BudgetUsers;
use policies::PolicyUsers;
use replica::{Replica, Role};
use server::{Server, key_of};
use users::{Features, QUEUES, Users};
use wait_audit::Baseline;

/// The allocator, which speeds up long runs. It is used only in optimised builds, since unoptimised it is slower than
/// the system's.
#[cfg(not(debug_assertions))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TICKS: usize = 600;
/// How long a cluster is left to settle. It is longer than every backoff, and than a write stays in doubt.
const CALM: SignedDuration = SignedDuration::from_mins(11);
/// How long short runs may follow one another before that counts as a loop.
const LONGEST_SETTLING: SignedDuration = SignedDuration::from_hours(2);
const LATE_ARRIVALS: usize = 3;
/// How many jobs two trees have before the faults begin.
const FIRST_JOBS: usize = 10;

struct Storm {
    rng: Rng,
    server: Server,
    users: Users,
    /// Present in the schedules that have scheduling policies.
    policies: Option<PolicyUsers>,
    /// Present in the schedules that have budgets.
    budgets: Option<BudgetUsers>,
    replicas: Vec<Replica>,
    auditor: Auditor,
    /// How long the server's log was when Kubernetes last had nothing to do.
    idle_at: usize,
    /// How many victims the late arrivals have had.
    victims: usize,
    /// How many reserved starts have been followed through a restart.
    kept_starts: usize,
}

/// Plays the schedule of each seed, and returns their number. `count` sees each storm when it is over.
fn play_all(new: fn(u64, bool) -> Storm, mut count: impl FnMut(&Storm)) -> usize {
    let seeds = seeds("STORM_SEEDS", 0..120);
    let failures = seeds.iter().filter_map(|&seed| {
        let mut storm = new(seed, seeds.len() == 1);
        let failure = storm.play().err();
        count(&storm);
        Some(format!("{seed}: {:#}; {:?}", failure?, storm.users.features))
    });
    let failures: Vec<_> = failures.take(30).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    seeds.len()
}

#[test]
fn nothing_is_overbooked_under_faults_and_all_settles_after_them() {
    let (mut pods, mut victims) = (0, 0);
    let count = play_all(Storm::new, |storm| {
        pods += storm.auditor.pods.pods_followed();
        victims += storm.victims;
    });
    assert!(pods >= count / 2, "the auditor followed only {pods} pods");
    assert!(victims >= count / 10, "the auditor followed only {victims} victims");
}

#[test]
fn policies_and_grants_hold_under_faults_and_restarts_keep_reserved_starts() {
    let (mut starts, mut grants, mut withholding, mut victims) = (0, 0, 0, 0);
    let count = play_all(Storm::with_policies, |storm| {
        starts += storm.kept_starts;
        grants += storm.auditor.grants.accepted();
        withholding += storm.auditor.grants.withholding();
        victims += storm.auditor.min_run_times.victims;
    });
    assert!(starts >= count / 2, "the auditor followed only {starts} reserved starts");
    assert!(grants >= count / 2, "the auditor followed only {grants} grants");
    assert!(withholding >= count / 30, "only {withholding} grants withheld quota from a tree");
    assert!(victims >= count / 30, "only {victims} victims had a minimum run time");
}

#[test]
fn a_pod_that_poses_as_a_servers_does_not_displace_a_lone_pod() -> Result<()> {
    Storm::new(49_702, false).play()
}

#[test]
fn a_jobs_pod_that_poses_as_a_stateful_sets_is_paid_for_by_the_job() -> Result<()> {
    [11_927, 15_163].into_iter().try_for_each(|seed| Storm::new(seed, false).play())
}

#[test]
fn a_restart_does_not_reorder_local_queues_whose_usage_has_levelled_off() -> Result<()> {
    [20_964, 21_746].into_iter().try_for_each(|seed| Storm::new(seed, false).play())
}

#[test]
fn a_ban_on_evicting_a_workload_that_has_yet_to_start_outlasts_a_restart() -> Result<()> {
    Storm::new(14_656, false).play()
}

#[test]
fn an_accepted_grant_stays_accepted_when_another_ends_and_when_it_ends_during_a_restart()
-> Result<()> {
    [5, 522].into_iter().try_for_each(|seed| Storm::with_policies(seed, false).play())
}

#[test]
fn a_job_that_is_evicted_at_its_old_deadline_runs_again_with_its_new_one() -> Result<()> {
    Storm::with_policies(5, false).play()
}

#[test]
fn a_restart_evicts_nobody_for_a_quota_that_was_lowered_during_a_grant() -> Result<()> {
    Storm::with_policies(196, false).play()
}

#[test]
fn a_restart_keeps_the_order_of_reserved_starts() -> Result<()> {
    [194, 336, 576].into_iter().try_for_each(|seed| Storm::with_policies(seed, false).play())
}

#[test]
fn a_restart_keeps_the_nodes_of_reserved_starts_and_those_beside_grants() -> Result<()> {
    [185, 249, 286, 2259].into_iter().try_for_each(|seed| Storm::with_policies(seed, false).play())
}

#[test]
fn a_restart_keeps_the_room_of_a_preemptor_that_waits_for_a_minimum_run_time() -> Result<()> {
    [551, 1003].into_iter().try_for_each(|seed| Storm::with_policies(seed, false).play())
}

#[test]
fn a_start_is_dropped_when_another_tree_takes_its_nodes_or_its_namespace_limit() -> Result<()> {
    [211, 299, 959].into_iter().try_for_each(|seed| Storm::with_policies(seed, false).play())
}

#[test]
fn a_start_that_is_not_known_is_dropped_once_it_can_never_be_made() -> Result<()> {
    [238, 298, 533].into_iter().try_for_each(|seed| Storm::with_policies(seed, false).play())
}

#[test]
fn a_victim_whose_admission_is_not_yet_written_keeps_its_gpus_from_another_tree() -> Result<()> {
    Storm::with_policies(327, false).play()
}

#[test]
fn a_grant_that_is_deleted_before_its_status_is_written_charges_no_gpu_in_two_trees() -> Result<()>
{
    [671, 2391].into_iter().try_for_each(|seed| Storm::with_policies(seed, false).play())
}

impl Storm {
    fn new(seed: u64, is_verbose: bool) -> Self {
        let (mut rng, mut server) =
            (Rng::with_seed(seed), Server::new(Timestamp::constant(1_800_000_000, 0)));
        server.is_verbose = is_verbose;
        let mut users = Users::new(&mut rng);
        users.install(&mut server, &mut rng);
        let replicas = users
            .roles()
            .into_iter()
            .map(|it| Replica::new(it, &users.configuration, &server))
            .collect();
        let (policies, budgets, auditor, idle_at, victims, kept_starts) = Default::default();
        Self {
            rng,
            server,
            users,
            policies,
            budgets,
            replicas,
            auditor,
            idle_at,
            victims,
            kept_starts,
        }
    }

    fn with_policies(seed: u64, is_verbose: bool) -> Self {
        let mut storm = Self::new(seed, is_verbose);
        storm.policies = Some(PolicyUsers::install(seed, &mut storm.server));
        storm
    }

    fn play(&mut self) -> Result<()> {
        if self.policies.as_ref().is_some_and(|it| it.has_two_trees) {
            self.fill_queues()?;
        }
        self.rage()?;
        self.calm().context("afterwards")
    }

    /// Starts jobs and leaves others waiting, so that a grant has victims in one tree and takers in the other.
    fn fill_queues(&mut self) -> Result<()> {
        self.settle()?;
        for _ in 0..FIRST_JOBS {
            let Doc(job) = self.users.job(&mut self.rng);
            self.submit_job(job, 0.0);
        }
        self.settle()
    }

    fn audit(&mut self) -> Result<()> {
        self.auditor.check(&self.server, &self.users.features)?;
        self.auditor.pods.note_what_is_known(&self.server, &self.replicas[0]);
        Ok(())
    }

    /// Kubernetes does one of the things that are due. Returns whether a webhook let any through.
    fn react(&mut self, outage: f32) -> bool {
        let is_idle = !kubernetes::may_be_due(&self.server.log[self.idle_at..]);
        let mut due = if is_idle { Vec::new() } else { kubernetes::due(&self.server) };
        if due.is_empty() {
            self.idle_at = self.server.log.len();
        }
        self.rng.shuffle(&mut due);
        due.into_iter().any(|(key, change)| self.submit(&key, change, outage))
    }

    fn use_cluster(&mut self, outage: f32) {
        for Doc(job) in self.users.burst(&mut self.rng) {
            self.submit_job(job, outage);
        }
        let Self { rng, server, users, .. } = self;
        if users.features.tenants && rng.bool() {
            for (key, change) in users.cheat(server, rng).into_iter().flatten() {
                self.submit(&key, change, outage);
            }
        } else if let Some(Doc(job)) = users.act(server, rng) {
            self.submit_job(job, outage);
        }
        if let Some((key, change)) = self.policies.as_mut().and_then(|it| it.act(&mut self.server))
        {
            self.submit(&key, change, outage);
        }
        if let Some(budgets) = &mut self.budgets {
            budgets.act(&mut self.server);
        }
    }

    fn submit_job(&mut self, job: Value, outage: f32) {
        let job = match &mut self.policies {
            Some(policies) => policies.describe(job),
            None => job,
        };
        self.submit(&key_of(&job), Change::Create(job), outage);
    }

    fn set_time(&mut self, now: Timestamp) {
        self.server.now = now;
        let late: Vec<_> = kubernetes::kills(&self.server).filter(|(at, _)| *at <= now).collect();
        late.iter().for_each(|(_, pod)| self.server.change(pod, kubernetes::failure()));
        let late: Vec<_> =
            kubernetes::expiries(&self.server).filter(|(at, _)| *at <= now).collect();
        late.iter().for_each(|(_, job)| self.server.change(job, kubernetes::deadline_exceeded()));
    }

    fn rage(&mut self) -> Result<()> {
        let faults = self.rng.f32() * 0.4;
        let mut slow = None;
        for _ in 0..TICKS {
            let Self { rng, server, replicas, .. } = self;
            let at = if rng.bool() { 0 } else { rng.usize(..replicas.len()) };
            let replica = &mut replicas[at];
            match rng.u8(..200) {
                0..50 => {
                    _ = replica.read(server, |kind| {
                        if slow == Some((at, kind)) { 0 } else { rng.usize(..8) }
                    });
                }
                50..90 => {
                    _ = replica.act(
                        server,
                        rng.usize(1..5),
                        server.now - SignedDuration::from_secs(1),
                    );
                }
                90..140 => _ = replica.fly(server, rng, faults),
                140..155 => replica.take_answers(),
                155..177 => {
                    for _ in 0..rng.u8(1..4) {
                        self.react(faults);
                        self.audit()?;
                    }
                }
                177..184 => self.use_cluster(faults * 2.0),
                184..186 => kubernetes::finish_one(server, rng),
                186..189 => {
                    slow = rng
                        .choice([
                            Kind::Job,
                            Kind::Workload,
                            Kind::Pod,
                            Kind::Node,
                            Kind::SgpuRack,
                            Kind::ClusterQueue,
                        ])
                        .map(|it| (at, it));
                }
                189 => replica.replay(rng),
                190..192 => replica.relist(server, rng),
                192 => self.restart(at, faults)?,
                _ => {
                    let longest = if rng.u8(..10) == 0 { 50_000 } else { 1500 };
                    let wait = SignedDuration::from_millis(rng.i64(0..longest));
                    self.wait(wait, faults)?;
                }
            }
            self.audit()?;
        }
        Ok(())
    }

    /// Restarts a replica. A new leader starts only when the old one's writes can no longer take effect.
    fn restart(&mut self, at: usize, faults: f32) -> Result<()> {
        while self.replicas[at].fly(&mut self.server, &mut self.rng, faults) {
            self.audit()?;
        }
        self.replicas[at] =
            Replica::new(self.replicas[at].role, &self.users.configuration, &self.server);
        if at == 0 {
            self.auditor.pods.note_new_leader(&self.server);
        }
        Ok(())
    }

    fn wait(&mut self, time: SignedDuration, faults: f32) -> Result<()> {
        let until = self.server.now + time;
        for at in 0..self.replicas.len() {
            while self.replicas[at].has_write_that_expires_by(until) {
                self.replicas[at].fly(&mut self.server, &mut self.rng, faults);
                self.replicas[at].take_answers();
                self.audit()?;
            }
        }
        self.set_time(until);
        self.replicas.iter_mut().for_each(|it| _ = it.read(&self.server, |_| 0));
        Ok(())
    }

    fn calm(&mut self) -> Result<()> {
        self.settle_for(CALM)?;
        self.delete_misnamed_pods()?;
        audit::check_calm(&self.server, &self.users.features)?;
        self.check_waits()?;
        self.auditor.grants.check_calm(&self.server)?;
        self.auditor.min_run_times.forget_edits(&self.server);
        for _ in 0..LATE_ARRIVALS {
            self.arrive_late()?;
        }
        self.delete_misnamed_pods()?;
        let Features { fair_sharing, usage_order, .. } = self.users.features;
        if usage_order {
            // The order of victims changes until usage has levelled off.
            self.settle_for(CALM)?;
        }
        if fair_sharing || usage_order {
            self.pass_by()?;
        }
        self.replicas.iter_mut().for_each(|it| it.writes = 0);
        self.settle_for(CALM)?;
        ensure!(self.replicas.iter().all(|it| it.writes == 0), "writes go on");
        for at in 0..self.replicas.len() {
            let role = self.replicas[at].role;
            let starts = policy_audit::reserved_starts(&self.server);
            let events = self.server.events.len();
            self.restart(at, 0.0)?;
            self.replicas[at].is_successor = true;
            self.settle_for(CALM)?;
            ensure!(
                self.replicas[at].writes == 0,
                "{role:?} finds something to write after a restart"
            );
            budget_audit::check_nothing_is_said(&self.server.events[events..])?;
            policy_audit::check_starts_are_kept(&starts, &self.server)
                .context("after a restart")?;
            self.kept_starts += if role == Role::Admission { starts.len() } else { 0 };
        }
        Ok(())
    }

    fn delete_misnamed_pods(&mut self) -> Result<()> {
        let pods = pod_audit::paid_under_another_name(&self.server);
        pods.iter().for_each(|it| self.server.change(it, Change::DeleteAtOnce));
        if pods.is_empty() { Ok(()) } else { self.settle_for(CALM) }
    }

    /// Submits one more job to a settled cluster. With no fault and no other input, every decision follows from it.
    fn arrive_late(&mut self) -> Result<()> {
        let (before, queue) = (Baseline::of(&self.server), QUEUES[self.rng.usize(..2)]);
        let Doc(job) = self.users.plain_job(queue, &mut self.rng);
        self.submit_job(job, 0.0);
        self.settle_for(SignedDuration::from_mins(3))?;
        let budgets = self.auditor.budgets.as_ref();
        self.victims += before.check_no_eviction_is_undone(&self.server, budgets)?;
        self.check_waits()
    }

    /// Checks that each job that waits has a cause.
    fn check_waits(&mut self) -> Result<()> {
        let yielding = self.check_budgets()?;
        wait_audit::check_nobody_is_forgotten(&self.server, &self.users.features, &yielding)
    }

    /// Checks what budgets have done, if there are any. Returns the queues that yield.
    fn check_budgets(&mut self) -> Result<Yielding> {
        let Some(budgets) = &mut self.auditor.budgets else { return Ok(Yielding::default()) };
        budgets.follow(&self.server);
        budgets.check_calm(&self.server)?;
        Ok(budgets.yielding(&self.server))
    }

    /// Submits and deletes a job that can never run. As in Kueue, a workload that another's share has overtaken
    /// preempts only at the next event, and that event must not be the restart.
    fn pass_by(&mut self) -> Result<()> {
        let Doc(job) = job("passer-by", "a", 99);
        let key = key_of(&job);
        self.submit(&key, Change::Create(job), 0.0);
        self.settle()?;
        self.server.change(&key, Change::Delete);
        self.settle_for(CALM)
    }

    fn settle_for(&mut self, time: SignedDuration) -> Result<()> {
        let (mut end, latest) = (self.server.now + time, self.server.now + time + LONGEST_SETTLING);
        loop {
            self.settle()?;
            ensure!(self.server.now < latest, "runs go on ending");
            if audit::is_hoard_cut(&self.server) {
                // It would go on saving what it measures.
                self.replicas.retain(|it| it.role != Role::Rightsizing);
            }
            let spent_at = self.auditor.budgets.as_mut().and_then(|it| {
                it.follow(&self.server);
                it.last_spent_at(self.server.now)
            });
            // A pod that stops slowly, or a run or a budget that is about to end, puts off all that waits for it.
            let deadlines = self.server.all(Kind::Pod).filter_map(server::deadline);
            let deadlines = deadlines.chain(policy_audit::short_ends(&self.server)).chain(spent_at);
            end = end.max(deadlines.max().map_or(end, |it| it + time));
            if !self.go_to_alarm_before(end) {
                return Ok(());
            }
        }
    }

    /// Lets time pass without faults until exactly `end`.
    fn settle_until(&mut self, end: Timestamp) -> Result<()> {
        self.settle()?;
        while self.go_to_alarm_before(end) {
            self.settle()?;
        }
        self.set_time(end);
        self.settle()
    }

    /// Moves time to when a replica or Kubernetes next has something to do. Returns whether that is before `end`.
    fn go_to_alarm_before(&mut self, end: Timestamp) -> bool {
        let kills = kubernetes::kills(&self.server).chain(kubernetes::expiries(&self.server));
        let alarms = self.replicas.iter_mut().filter_map(Replica::wake_at);
        let alarm = alarms.chain(kills.map(|(at, _)| at)).min();
        let Some(alarm) = alarm.filter(|it| *it < end) else { return false };
        self.set_time(alarm.max(self.server.now + SignedDuration::from_millis(1)));
        true
    }

    fn settle(&mut self) -> Result<()> {
        for _ in 0..1000 {
            let mut is_busy = false;
            for at in 0..self.replicas.len() {
                is_busy |= self.replicas[at].read(&self.server, |_| usize::MAX);
                is_busy |= self.replicas[at].act(&self.server, 16, self.server.now);
                while self.replicas[at].fly(&mut self.server, &mut self.rng, 0.0) {
                    self.audit()?;
                }
                self.replicas[at].take_answers();
            }
            while self.react(0.0) {
                is_busy = true;
                self.audit()?;
            }
            if !is_busy {
                return Ok(());
            }
        }
        bail!("writes never stop")
    }
}
