//! Interrupting the jobs whose nodes have gone, failed or lost GPUs.

use std::collections::BTreeSet;
use std::sync::Arc;

use quotum_api::Kind;
use quotum_engine::Amount;

use super::SimulatedCluster;
use crate::Error;
use crate::stand_ins::job_pods::{live_pods, milli_gpus, node_of};
use crate::stand_ins::scheduler::{BoundPod, ChangedNodes, JobId};

impl SimulatedCluster {
    /// Makes each job that has lost a pod start again from its last checkpoint. It keeps its quota, unless admission evicts it.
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
        let (mut all, control) = (Vec::new(), self.control());
        // A pod's job owns the pod or its Workload, or else is that Workload.
        let mut jobs = BTreeSet::new();
        for pod in nodes.names().flat_map(|it| self.store.pods_on(it)) {
            jobs.extend(self.store.owners_of(pod).cloned());
            for workload in [control.workload_of_pod(&pod.name), control.workload_over(&pod.name)]
                .into_iter()
                .flatten()
            {
                let workload = workload.key(Kind::Workload);
                jobs.extend(self.store.owners_of(&workload).cloned());
                jobs.insert(workload);
            }
        }
        for job in &jobs {
            let Some(workload) = self.jobs.played_workload(job, control) else { continue };
            for (_, pod) in live_pods(job, workload, &self.store, control) {
                all.extend(node_of(pod).filter(|it| nodes.contains(it)).map(|node| BoundPod {
                    job: JobId::Object(job.clone()),
                    node: node.into(),
                    gpus: Amount::new(milli_gpus(&pod["spec"])),
                }));
            }
        }
        all
    }
}
