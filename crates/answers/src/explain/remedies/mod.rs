//! The smallest changes that would start a job now. The engine finds them, and each is then applied to a copy of the
//! whole cluster, so that none is offered that leaves the job's pods without nodes.

mod budget;
mod job;
mod quota;
mod settings;

use std::collections::BTreeMap;

use quotum_api::{Object, validate_update};
use quotum_control::WaitReason;
use quotum_engine::{Engine, Second, WorkloadId};
use quotum_input::Demand;
use quotum_reconcile::Key;
use quotum_simulator::SimulatedCluster;
use quotum_views::{Edit, Explanation, Remedy};
use serde_json::Value;

use super::outages::Outage;
use super::subject::Subject;
use crate::Error;
use crate::job_status::JobStatus;

/// One thing to do to a cluster.
enum Step {
    /// A JSON merge patch of an object.
    Patch(Key, Value),
    Mend(Key, Value),
    /// Another demand for the row, and perhaps another priority.
    EditRow(Demand, Option<i32>),
}

/// A change that may start the job.
struct Candidate {
    description: String,
    edits: Vec<Edit>,
    steps: Vec<Step>,
}

/// A cluster at rest, in which a job still waits.
struct Trial<'a> {
    cluster: SimulatedCluster,
    subject: &'a Subject,
    id: WorkloadId,
    /// The other jobs that are admitted.
    admitted: BTreeMap<String, u64>,
    /// Why admission holds the job back. Absent if it is admitted.
    reason: Option<WaitReason>,
}

/// The remedies. Absent if the job gets its quota without one, once the pods that are stopping are gone.
pub fn find(
    cluster: &SimulatedCluster,
    subject: &Subject,
    outages: &[Outage],
    job: &Explanation,
) -> Result<Option<Vec<Remedy>>, Error> {
    let mut cluster = cluster.clone();
    cluster.stop_reporting();
    cluster.settle_at_once()?;
    if subject.has_started(&cluster) {
        return Ok(None);
    }
    let Some(id) = subject.id(&cluster) else { return Ok(Some(Vec::new())) };
    let reason = cluster.control_mut().explain(id).map(|it| it.reason);
    if reason == Some(WaitReason::AdmissionChecks) {
        return Ok(None);
    }
    let mut admitted = cluster.admitted();
    cluster.name_of(id).and_then(|own| admitted.remove(&own));
    let trial = Trial { admitted, cluster, subject, id, reason };
    let mut all = vec![
        settings::mend(&trial, outages)?,
        trial.first_that_works(settings::resume(&trial))?,
        trial.first_that_works(quota::raises(&trial))?,
        trial.first_that_works(job::priorities(&trial, job))?,
        job::fewer_pods(&trial, job)?,
        trial.first_that_works(settings::reclaim(&trial))?,
    ];
    // Quota for all who are ahead of it is no small change.
    let capacity = trial.cluster.control().capacity();
    let line = capacity.workload(id).and_then(|it| it.queue()).map(|it| capacity.pending(it));
    if line.is_some_and(|it| it.iter().skip(10).any(|it| *it == id)) {
        all.swap(2, 3);
    }
    all.insert(2, budget::raise(&trial)?);
    Ok(Some(all.into_iter().flatten().collect()))
}

impl Trial<'_> {
    /// Whether the engine alone would give the job its quota after a change. That is far cheaper than [`Self::attempt`].
    fn gets_quota(&self, change: impl FnOnce(&mut Engine)) -> bool {
        let mut engine = Engine::clone(self.cluster.control().capacity());
        change(&mut engine);
        engine.cost_of_start(self.id, Second(self.cluster.now().as_second())).is_some()
    }

    fn first_that_works(
        &self,
        candidates: impl IntoIterator<Item = Candidate>,
    ) -> Result<Option<Remedy>, Error> {
        candidates.into_iter().find_map(|it| self.attempt(it).transpose()).transpose()
    }

    /// Applies a candidate to a copy of the cluster. Absent if a cluster would refuse it, or the job does not start.
    fn attempt(
        &self,
        Candidate { mut description, edits, steps }: Candidate,
    ) -> Result<Option<Remedy>, Error> {
        let mut cluster = self.cluster.clone();
        for step in &steps {
            match step {
                Step::Patch(key, patch) if !is_allowed(&cluster, key, patch) => return Ok(None),
                Step::Patch(key, patch) => cluster.edit(key, patch)?,
                Step::Mend(key, node) => cluster.assume_node(key, node)?,
                Step::EditRow(demand, priority) => cluster.edit_row(self.id, demand, *priority)?,
            }
        }
        cluster.settle_at_once()?;
        if !self.subject.has_started(&cluster) {
            match self.subject.status(&mut cluster) {
                JobStatus::Waiting(why) if why.reason == WaitReason::AdmissionChecks => {
                    description += ", and let its admission checks pass";
                }
                _ => return Ok(None),
            }
        }
        let after = cluster.admitted();
        let stopped = self.admitted.iter().filter(|(name, run)| after.get(*name) != Some(run));
        let victims: Vec<_> = stopped.map(|(name, _)| name.clone()).collect();
        Ok(Some(Remedy { description, edits, evictions: victims.len() as u64, victims }))
    }
}

fn is_allowed(cluster: &SimulatedCluster, key: &Key, patch: &Value) -> bool {
    let (old, mut new) = (cluster.copy(key), cluster.copy(key));
    json_patch::merge(&mut new, patch);
    match [old, new].map(|it| Object::decode(key.kind, &it)) {
        [Ok(old), Ok(new)] => {
            validate_update(&old, &new, cluster.control().configuration()).is_empty()
        }
        _ => false,
    }
}

/// The least number in `1..=most` that `works`, given that `most` does. Above 64 it is accurate to 2%.
fn least(most: i128, mut works: impl FnMut(i128) -> bool) -> i128 {
    let (mut low, mut high) = (0, most);
    while high - low > (high / 64).max(1) {
        let middle = if high > 4 * (low + 1) {
            ((low + 1) * high).isqrt().min(8 * low + 1)
        } else {
            (low + high) / 2
        };
        (low, high) = if works(middle) { (low, middle) } else { (middle, high) };
    }
    high
}
