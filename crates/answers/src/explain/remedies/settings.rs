//! Changes that are no amounts: mending nodes, ending a hold, and letting an owner reclaim.

use quotum_api::Kind;
use quotum_control::WaitReason;
use quotum_engine::{PreemptionPolicy, WaitCause};
use quotum_reconcile::{Key, Name};
use quotum_views::{Edit, Remedy};
use serde_json::{Value, json};

use super::{Candidate, Outage, Step, Trial};
use crate::Error;

/// The most outages for which the fewest that have to be mended are searched. Each costs a copy of the cluster.
const MAX_SEARCHED: usize = 16;

/// The outages whose end would start the job.
pub fn mend(trial: &Trial, outages: &[Outage]) -> Result<Option<Remedy>, Error> {
    let attempt = |outages: &[&Outage]| {
        let actions: Vec<_> = outages.iter().flat_map(|it| &it.actions).cloned().collect();
        trial.first_that_works((!outages.is_empty()).then(|| Candidate {
            description: match &actions[..] {
                [first, second, _, _, ..] => format!(
                    "{first}, {second}, and mend {} more faults of Nodes",
                    actions.len() - 2
                ),
                few => few.join(", and "),
            },
            edits: outages.iter().flat_map(|it| &it.edits).cloned().collect(),
            steps: outages.iter().map(|it| Step::Mend(it.key.clone(), it.mended.clone())).collect(),
        }))
    };
    let mut needed: Vec<_> = outages.iter().collect();
    let Some(mut remedy) = attempt(&needed)? else { return Ok(None) };
    for at in (0..needed.len()).rev().filter(|_| outages.len() <= MAX_SEARCHED) {
        let without = [&needed[..at], &needed[at + 1..]].concat();
        if let Some(smaller) = attempt(&without)? {
            (needed, remedy) = (without, smaller);
        }
    }
    Ok(Some(remedy))
}

/// Sets one field of an object's spec. `path` has its names, separated by dots.
fn set(key: Key, path: &str, from: &Value, to: Value) -> Candidate {
    let text = |it: &Value| it.as_str().map_or_else(|| it.to_string(), Into::into);
    let (kind, name) = (key.kind.name().into(), key.name.to_string());
    let edit = Edit {
        kind,
        name,
        field: path.into(),
        from: Some(text(from)),
        to: Some(text(&to)),
        ..Edit::default()
    };
    let description = format!("set {path} of {key} to {}", text(&to));
    let patch = path.rsplit('.').chain(["spec"]).fold(to, |inner, field| json!({field: inner}));
    Candidate { description, edits: vec![edit], steps: vec![Step::Patch(key, patch)] }
}

/// Ends every hold on the job: the stop policies of its queues, and its own deactivation.
pub fn resume(trial: &Trial) -> Option<Candidate> {
    let (cluster, control) = (&trial.cluster, trial.cluster.control());
    let local =
        control.catalog().quotas().local_name(control.lifecycle().spec(trial.id).local_queue?);
    let queue = control.catalog().quotas().cluster_queue_of(local).unwrap_or(&local.name);
    let queues = [local.key(Kind::LocalQueue), Name::global(queue).key(Kind::ClusterQueue)];
    let holds = queues.into_iter().filter_map(|key| {
        let policy = cluster.object(&key)?["spec"].get("stopPolicy").filter(|it| *it != "None")?;
        Some(set(key, "stopPolicy", policy, "None".into()))
    });
    let workload = trial.subject.workload(cluster).map(|it| it.key(Kind::Workload));
    let inactive =
        workload.filter(|it| cluster.object(it).is_some_and(|it| it["spec"]["active"] == false));
    holds.chain(inactive.map(|key| set(key, "active", &false.into(), true.into()))).reduce(
        |mut all, next| {
            all.description += &format!(", and {}", next.description);
            all.edits.extend(next.edits);
            all.steps.extend(next.steps);
            all
        },
    )
}

/// Lets the job's queue take back what it has lent.
pub fn reclaim(trial: &Trial) -> Option<Candidate> {
    let capacity = trial.cluster.control().capacity();
    let queue = capacity.workload(trial.id)?.queue()?;
    let mut spec = capacity.queue_spec(queue).clone();
    let lacks_room =
        matches!(&trial.reason, Some(WaitReason::Quota(wait)) if wait.cause == WaitCause::NoRoom);
    if !lacks_room || spec.preemption.within_cohort != PreemptionPolicy::Nobody {
        return None;
    }
    spec.preemption.within_cohort = PreemptionPolicy::Anybody;
    let key = Name::global(capacity.name_of(queue)).key(Kind::ClusterQueue);
    trial
        .gets_quota(|it| _ = it.set_queue(queue, spec))
        .then(|| set(key, "preemption.reclaimWithinCohort", &"Never".into(), "Any".into()))
}
