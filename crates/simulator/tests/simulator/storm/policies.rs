//! What users do with scheduling policies, time limits and QuotaGrants.
//!
//! A period either ends before the cluster has settled, or outlasts the schedule. One in between would be a further input
//! to a cluster that is judged as calm.

use fastrand::Rng;
use jiff::SignedDuration;
use quotum_api::Kind;
use quotum_api::annotations::{
    CHECKPOINT_EVERY, EVICTABLE, MAX_PRIORITY, MIN_RUN_TIME, ORDER, RESERVE_AFTER, VICTIM_ORDER,
};
use quotum_reconcile::{Change, Key};
use serde_json::{Value, json};

use super::audit::queues;
use super::server::{Server, key_of, name};
use super::trees::{COHORTS, SECOND_COHORT};
use super::users::{QUEUES, accepted};
use crate::cluster::{Doc, GPU, kueue, object};

pub const MAX_EXEC_TIME: &str = "kueue.x-k8s.io/max-exec-time-seconds";
/// The most seconds in a period that ends before the cluster has settled.
pub const SHORT: i64 = 90;
const HOUR: i64 = 3600;

/// The values of each policy. The last is mistyped.
const VALUES: [(&str, &[&str]); 5] = [
    (RESERVE_AFTER, &["0s", "0s", "5s", "20s", "80s", "never", "soon"]),
    (ORDER, &["shortest-first", "shortest-first", "fifo", "shortest"]),
    (MIN_RUN_TIME, &["10s", "60s", "60s", "10h", "0s", "-1m"]),
    (VICTIM_ORDER, &["least-loss", "least-loss", "newest", "oldest"]),
    (MAX_PRIORITY, &["0", "50", "100", "high"]),
];

pub struct PolicyUsers {
    /// It is apart from the schedule's, so that a seed has the same queues and faults with policies as without.
    rng: Rng,
    makes_grants: bool,
    pub has_two_trees: bool,
    /// How many jobs in four have a time limit. A reserved start has a date only if all that are in its way have one.
    limited: u8,
}

impl PolicyUsers {
    pub fn install(seed: u64, server: &mut Server) -> Self {
        let mut rng = Rng::with_seed(seed.rotate_left(32) ^ 0x5eed);
        // A draw for this would change the schedules on which the tests of single seeds depend.
        let has_two_trees = seed % 4 == 3;
        let makes_grants = rng.bool() || has_two_trees;
        let mut users = Self { makes_grants, has_two_trees, limited: rng.u8(1..=4), rng };
        if has_two_trees {
            users.split_tree(server);
        }
        let [near, top] = COHORTS;
        let own = users.rng.i64(-2..=2).max(0);
        let near = kueue("Cohort", near, json!({"parentName": top})).quota(&[(GPU, json!(own))]);
        for cohort in [near, kueue("Cohort", top, json!({}))] {
            server.create(accepted(cohort));
        }
        for (policy, values) in VALUES {
            for _ in 0..users.rng.u8(..3) + u8::from(policy == RESERVE_AFTER) {
                let value = users.rng.choice(values);
                users.annotate(server, json!({policy: value}));
            }
        }
        users
    }

    /// Puts the two queues that get jobs in different trees, and a third in either.
    fn split_tree(&mut self, server: &mut Server) {
        let moved = if self.rng.bool() { &QUEUES[1..2] } else { &QUEUES[1..] };
        let keys: Vec<_> =
            queues(server).filter(|it| moved.contains(&name(it))).map(key_of).collect();
        for key in keys {
            // An edit would raise the generation, by which the audit tells that a quota may have been lowered.
            let Some(queue) = server.get(&key).cloned() else { continue };
            server.change(&key, Change::Delete);
            server.create(Doc(queue).spec(json!({"cohortName": SECOND_COHORT})).0);
        }
    }

    /// Gives a new job or pod some of the fields by which it takes part in the policies.
    pub fn describe(&mut self, job: Value) -> Value {
        let limit = (self.rng.u8(..4) < self.limited).then(|| self.seconds());
        let is_deadline = job["kind"] == "Job" && self.rng.bool();
        let mut job = match limit {
            Some(limit) if is_deadline => Doc(job).spec(json!({"activeDeadlineSeconds": limit})),
            Some(limit) => {
                Doc(job).with(json!({"metadata": {"labels": {MAX_EXEC_TIME: limit.to_string()}}}))
            }
            None => Doc(job),
        };
        if self.rng.u8(..5) == 0 {
            job = job.annotated(EVICTABLE, "true");
        }
        if self.rng.u8(..3) == 0 {
            job = job.annotated(CHECKPOINT_EVERY, &format!("{}s", self.rng.u8(1..30)));
        }
        job.0
    }

    /// Makes at most one change, or returns an edit of a Job, which the webhooks have to see.
    pub fn act(&mut self, server: &mut Server) -> Option<(Key, Change)> {
        match self.rng.u8(..20) {
            0..2 => {
                let (policy, values) = self.rng.choice(VALUES)?;
                let value = self.rng.choice(values).filter(|_| self.rng.u8(..4) > 0);
                let key = if self.rng.u8(..8) == 0 { &policy[..policy.len() - 1] } else { policy };
                self.annotate(server, json!({key: value}));
            }
            2..4 => {
                let job = self.pick(server, Kind::Job)?;
                let patch = match self.rng.bool() {
                    true => json!({"spec": {"activeDeadlineSeconds": self.seconds()}}),
                    false => {
                        let value = self.rng.bool().then_some("true");
                        json!({"metadata": {"annotations": {EVICTABLE: value}}})
                    }
                };
                return Some((job, Change::Patch(patch)));
            }
            4..9 if self.makes_grants => server.create(self.grant(server)),
            11 | 12 if self.has_two_trees => {
                server.change(&self.pick(server, Kind::QuotaGrant)?, Change::Delete);
            }
            9 => server.change(&self.pick(server, Kind::QuotaGrant)?, Change::Delete),
            10 if self.rng.bool() => {
                let patch = json!({"spec": self.grant(server)["spec"]});
                server.change(&self.pick(server, Kind::QuotaGrant)?, Change::Patch(patch));
            }
            _ => {}
        }
        None
    }

    fn annotate(&mut self, server: &mut Server, annotations: Value) {
        let all: Vec<_> = queues(server).chain(server.all(Kind::Cohort)).map(key_of).collect();
        let patch = json!({"metadata": {"annotations": annotations}});
        server.change(&all[self.rng.usize(..all.len())], Change::Patch(patch));
    }

    fn pick(&mut self, server: &Server, kind: Kind) -> Option<Key> {
        self.rng.choice(server.all(kind).collect::<Vec<_>>()).map(key_of)
    }

    fn seconds(&mut self) -> i64 {
        if self.rng.u8(..3) == 0 { self.rng.i64(2..=SHORT) } else { self.rng.i64(8..=16) * HOUR }
    }

    /// A grant, which may name a queue that does not exist.
    fn grant(&mut self, server: &Server) -> Value {
        let (to, from, start, length) =
            if self.has_two_trees { self.terms_between_trees() } else { self.terms() };
        let [start, end] = [start, start + length]
            .map(|it| format!("{:.0}", server.now + SignedDuration::from_secs(it)));
        let spec = json!({
            "clusterQueue": QUEUES[to], "from": from, "start": start, "end": end,
            "leadTime": self.rng.choice(["0s", "10s", "24h"]),
            "resources": [{"flavor": "h100", "name": GPU, "quantity": self.rng.i64(1..=3)}],
        });
        let name = format!("grant{}", self.rng.u16(..));
        accepted(object("quotum.dev/v1alpha1", "QuotaGrant", &name, json!({})).spec(spec))
    }

    /// The index of a grant's queue, its source, the seconds until its start and its length.
    fn terms(&mut self) -> (usize, Value, i64, i64) {
        let to = self.rng.usize(..QUEUES.len());
        let from = match self.rng.u8(..5) {
            0 => Value::Null,
            1..3 => json!({"kind": "Cohort", "name": self.rng.choice(COHORTS)}),
            _ => json!({"kind": "ClusterQueue", "name": QUEUES[(to + self.rng.usize(1..3)) % 3]}),
        };
        let start = if self.rng.u8(..5) == 0 { 12 * HOUR } else { self.rng.i64(-5..30) };
        (to, from, start, self.seconds())
    }

    /// The same for a grant that mostly starts and ends under the faults. None is of new hardware, which would raise the sum
    /// of the quotas and so hide GPUs that are charged in both trees.
    fn terms_between_trees(&mut self) -> (usize, Value, i64, i64) {
        let to = self.rng.usize(..2);
        let from = match self.rng.u8(..5) {
            0 => json!({"kind": "Cohort", "name": ([SECOND_COHORT, COHORTS[1]][to])}),
            1 => json!({"kind": "ClusterQueue", "name": QUEUES[2]}),
            _ => json!({"kind": "ClusterQueue", "name": QUEUES[1 - to]}),
        };
        let length = if self.rng.bool() { self.rng.i64(3..20) } else { self.seconds() };
        (to, from, self.rng.i64(-2..4), length)
    }
}
