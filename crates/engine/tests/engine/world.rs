//! An engine, the facts it was given, and jobs that stop when they are evicted.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use quotum_engine::{
    Decision, Engine, FlavorResource, LimitId, Node, PodSet, QueueId, Quota, QuotaNodeId, RunTime,
    Second, Shape, State, Workload, WorkloadId,
};

use crate::audit;

pub struct DeclaredNode {
    pub parent: Option<QuotaNodeId>,
    pub quotas: Vec<(FlavorResource, Quota)>,
}

pub struct World {
    pub engine: Engine,
    pub quota_nodes: BTreeMap<QuotaNodeId, DeclaredNode>,
    pub queues: Vec<QueueId>,
    pub flavor_resources: Vec<FlavorResource>,
    pub jobs: BTreeMap<WorkloadId, (QueueId, Shape)>,
    pub limits: Vec<LimitId>,
    pub nodes: BTreeMap<String, Arc<Node>>,
    /// The source of the random moments at which victims stop, if they stop one by one.
    pub stagger: Option<Rng>,
    /// A queue in the same tree as the others, with room for pods that ask for nothing.
    pub bystander: QueueId,
    /// Each round is cut short after one cycle.
    pub is_hurried: bool,
    /// Each round is checked against a naive model, which takes most of the time.
    pub is_audited: bool,
    pub now: i64,
    pub evictions: usize,
    pub log: Vec<Decision>,
}

impl World {
    pub fn submit(&mut self, queue: QueueId, priority: i32, shape: Shape) -> WorkloadId {
        self.submit_timed(queue, priority, shape, None)
    }

    pub fn submit_timed(
        &mut self,
        queue: QueueId,
        priority: i32,
        shape: Shape,
        run_time: Option<RunTime>,
    ) -> WorkloadId {
        let run_time = run_time.map(Box::new);
        let state = State::Pending { queue, shape: shape.clone() };
        let id =
            self.engine.add(Workload { priority, queued_at: Second(self.now), run_time, state });
        self.jobs.insert(id, (queue, shape));
        id
    }

    pub fn finish(&mut self, id: WorkloadId) {
        self.jobs.remove(&id);
        self.engine.remove(id);
    }

    /// A job that takes nothing from anyone starts and ends.
    pub fn pass_by(&mut self) {
        let id = self.submit(self.bystander, 0, Shape::new(vec![PodSet::default()]));
        self.settle();
        self.finish(id);
        self.settle();
    }

    pub fn settle(&mut self) {
        self.settle_at(self.now + 10);
    }

    pub fn settle_at(&mut self, now: i64) {
        self.now = now;
        self.engine.advance(Second(now));
        let most = self.evictions + 2 * self.jobs.len().pow(2);
        let mut stopping = Vec::new();
        let mut overdrafts = audit::check(self, None);
        let held = |id: &WorkloadId| {
            Some((*id, self.engine.workload(*id)?.quota_reservation()?.admission.clone()))
        };
        let (before, first) = (self.jobs.keys().filter_map(held).collect(), self.log.len());
        for _ in 0..100_000 {
            // Pods are ready at once.
            self.engine.set_blocked(false);
            if !self.engine.decision_due() && stopping.is_empty() {
                if self.is_audited && !self.is_hurried {
                    audit::nothing_is_undone(self, &before, &self.log[first..]);
                }
                return;
            }
            let first_new = self.log.len();
            self.engine.decide_while(Second(self.now), &mut self.log, &|| !self.is_hurried);
            if self.is_audited {
                overdrafts = audit::check(self, Some(&overdrafts));
                audit::placements(self);
                audit::reservations(self);
            }
            for decision in &self.log[first_new..] {
                if let Decision::Evicted { victim, .. } = decision {
                    self.evictions += 1;
                    stopping.push(*victim);
                }
            }
            assert!(self.evictions <= most, "evictions do not stop");
            let lingers =
                |_: &mut WorkloadId| self.stagger.as_mut().is_some_and(|it| it.u8(..3) > 0);
            let lingering: Vec<_> = stopping.extract_if(.., lingers).collect();
            std::mem::replace(&mut stopping, lingering).into_iter().for_each(|id| self.requeue(id));
        }
        panic!("rounds do not stop");
    }

    fn requeue(&mut self, id: WorkloadId) {
        let (queue, shape) = self.jobs[&id].clone();
        let workload = self.engine.workload(id).expect("a victim exists").clone();
        self.engine.update(id, Workload { state: State::Pending { queue, shape }, ..workload });
    }
}
