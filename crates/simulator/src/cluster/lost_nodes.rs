//! Interrupting the jobs whose nodes have gone, failed or lost GPUs.

use std::sync::Arc;

use quotum_api::Kind;
use quotum_engine::Amount;
use quotum_reconcile::Key;

use super::SimulatedCluster;
use crate::Error;
use crate::stand_ins::job_pods::{live_pods, milli_gpus, node_of};
use crate::stand_ins::scheduler::{BoundPod, ChangedNodes, JobId};

impl SimulatedCluster {
    /// Makes each job that has lost a pod start again from the beginning. It keeps its quota, unless admission evicts it.
    pub(super) fn interrupt_displaced_jobs(&mut self) -> Result<(), Error> {
        let changed = std::mem::take(&mut self.changed_nodes);
        if changed.is_empty() {
            return Ok(());
        }
        let displaced = self.scheduler.displaced(&changed, &self.pods_on(&changed), self.control());
        let (jobs, rows, mut context) = self.split();
        let mut interrupted = Vec::new();
        for losses in displaced.chunk_by(|a, b| a.0 == b.0) {
            let (job, nodes) = (&losses[0].0, losses.iter().map(|(_, node)| Arc::clone(node)));
            let restarts = match job {
                JobId::Object(key) => jobs.interrupt(key, &nodes.collect::<Vec<_>>(), &mut context),
                JobId::Row(id) => rows.interrupt(*id, &mut context),
            };
            interrupted.extend(restarts.then_some(job));
        }
        // Admission may move or evict a job, now that its pods are gone.
        self.flush()?;
        let (jobs, rows, mut context) = self.split();
        for job in interrupted {
            match job {
                JobId::Object(key) => jobs.restart(key, &mut context),
                JobId::Row(id) => rows.restart(*id, &mut context),
            }
        }
        self.flush()
    }

    /// The pods of jobs that name one of these nodes.
    fn pods_on(&self, nodes: &ChangedNodes) -> Vec<BoundPod> {
        let mut all = Vec::new();
        if !self
            .store
            .of_kind(Kind::Pod)
            .any(|(_, pod)| node_of(pod).is_some_and(|it| nodes.contains(it)))
        {
            return all;
        }
        for (job, workload) in self.jobs.with_workloads(self.control()) {
            for (_, pod) in live_pods(job, workload, &self.store, self.control()) {
                all.extend(node_of(pod).filter(|it| nodes.contains(it)).map(|node| BoundPod {
                    job: JobId::Object(Key::clone(job)),
                    node: node.into(),
                    gpus: Amount::new(milli_gpus(&pod["spec"])),
                }));
            }
        }
        all
    }
}
