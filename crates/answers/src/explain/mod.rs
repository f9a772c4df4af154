//! Why a job waits, when it should start, and what would start it now.

mod budgets;
mod forecast;
mod limits;
mod nodes;
mod outages;
mod policies;
mod remedies;
mod rows;
mod subject;

use jiff::SignedDuration;
use quotum_api::{Kind, suggest};
use quotum_control::WaitReason;
use quotum_engine::Obstacle;
use quotum_lifecycle::NotQueuedReason;
use quotum_reconcile::{Key, Name};
use quotum_simulator::{SimulatedCluster, is_running, true_condition};
use quotum_views::{Explanation, JobState, Remedy};

use crate::job_status::{JobStatus, find, pods_of};
use crate::{Error, seconds};
use forecast::{Start, forecast};
use nodes::Room;
use outages::Outage;
pub use rows::{explain_row, rows_named};
use subject::Subject;

/// Explains the job, pod or Workload with this name. The forecast uses the cluster up.
pub fn explain(cluster: SimulatedCluster, name: &Name) -> Result<Explanation, Error> {
    match find(&cluster, name) {
        Some(key) => explain_object(cluster, key),
        None => {
            let kinds = cluster.control().catalog().job_kinds().to_vec();
            let keys =
                kinds.into_iter().chain([Kind::Workload]).flat_map(|kind| cluster.objects_of(kind));
            let known: Vec<_> = keys.map(|(key, _)| &key.name).collect();
            let elsewhere = known.iter().find(|it| it.name == name.name).map(ToString::to_string);
            let near = known.iter().filter(|it| it.namespace == name.namespace).map(|it| &*it.name);
            let meant =
                elsewhere.or_else(|| Some(name.sibling(suggest(&name.name, near)?).to_string()));
            let hint = meant.map(|it| format!("; did you mean {it}?")).unwrap_or_default();
            let row =
                if cluster.trace().rows.is_empty() { "" } else { ", and no row of that name" };
            Err(Error::Unanswerable(format!(
                "there is no job, pod or Workload {name} at that moment{row}{hint}"
            )))
        }
    }
}

/// Explains the job in the scenario's change, as if it were submitted now.
pub fn explain_new(mut cluster: SimulatedCluster) -> Result<Explanation, Error> {
    let of_kind = |is_wanted: fn(Kind) -> bool| {
        cluster.change().filter(|it| is_wanted(it.kind)).collect::<Vec<_>>()
    };
    let (jobs, workloads) = (of_kind(Kind::is_job), of_kind(|it| it == Kind::Workload));
    let jobs = if jobs.is_empty() { workloads } else { jobs };
    // Pods may be one group.
    let is_one = jobs.len() == 1 || jobs.iter().all(|it| it.kind == Kind::Pod);
    let mistake = match jobs.first() {
        None => "the file has no job, pod or Workload".into(),
        Some(_) if !is_one => format!("the file has {} jobs; ask about one at a time", jobs.len()),
        Some(job) if cluster.has(job) => {
            format!("{job} exists; rename the new one, or ask about that by its name")
        }
        Some(job) => {
            cluster.apply_due_change()?;
            return explain_object(cluster, job.clone());
        }
    };
    Err(Error::Unanswerable(mistake))
}

fn explain_object(mut cluster: SimulatedCluster, key: Key) -> Result<Explanation, Error> {
    let subject = Subject::object(&cluster, key.clone());
    let workload = subject.workload(&cluster);
    let local_queue = workload.as_ref().and_then(|it| {
        Some(it.sibling(cluster.object(&it.key(Kind::Workload))?["spec"]["queueName"].as_str()?))
    });
    let quotas = cluster.control().catalog().quotas();
    let mut answer = Explanation {
        job: key.name.to_string(),
        kind: key.kind.name().into(),
        workload: workload.as_ref().map(ToString::to_string),
        queue: local_queue.and_then(|it| Some(quotas.cluster_queue_of(&it)?.into())),
        ..Explanation::default()
    };
    let pods = pods_of(&cluster, &key);
    let running = pods.iter().filter(|(_, it)| is_running(it)).count();
    let all = pods.len();
    let status = subject.status(&mut cluster);
    if matches!(status, JobStatus::Waiting(_)) && (1..all).contains(&running) {
        let rest = if key.kind.serving().is_some() {
            ", and the rest of this is about the next one"
        } else {
            ""
        };
        answer.reasons.push(format!("{running} of its {all} pods run{rest}"));
    }
    let failure = cluster.object(&key).and_then(|it| true_condition(it, "Failed"));
    answer.reasons.extend(failure.map(|it| {
        format!(
            "it failed: {}",
            it["message"].as_str().or(it["reason"].as_str()).unwrap_or_default()
        )
    }));
    complete(cluster, &subject, status, answer)
}

/// Completes an answer that so far only names its job.
fn complete(
    mut cluster: SimulatedCluster,
    subject: &Subject,
    status: JobStatus,
    answer: Explanation,
) -> Result<Explanation, Error> {
    let (now, mut answer) = (cluster.now(), Explanation { at: seconds(cluster.now()), ..answer });
    let why = match status {
        JobStatus::Running => {
            return Ok(Explanation {
                state: JobState::Running,
                starts_in_seconds: Some(0.0),
                ..answer
            });
        }
        JobStatus::Finished => return Ok(Explanation { state: JobState::Finished, ..answer }),
        JobStatus::Waiting(why) => why,
    };
    if why.reason == WaitReason::PodsStarting {
        answer.reasons.push(why.message);
        return Ok(Explanation { assumption: Some(Explanation::NOT_MODELLED.into()), ..answer });
    }
    let id = subject.id(&cluster);
    let is_about_room = matches!(
        why.reason,
        WaitReason::Quota(_)
            | WaitReason::NoNodes { .. }
            | WaitReason::NotQueued(NotQueuedReason::BackingOff(_))
    );
    let rooms =
        id.filter(|_| is_about_room).map(|id| Room::all(&cluster, subject, id)).unwrap_or_default();
    let outages = Outage::all(&cluster, &rooms);
    let remedies = remedies::find(&cluster, subject, &outages, &answer)?;
    (answer.needs_no_change, answer.changes) = (remedies.is_none(), remedies.unwrap_or_default());
    describe(&mut cluster, subject, &why, &rooms, &mut answer);
    let is_repair = |it: &Remedy| it.edits.iter().any(|it| it.kind == "Node");
    if lacks_nodes(&why.reason)
        || rooms.iter().any(|it| it.missing_pods() > 0)
        || answer.changes.iter().any(is_repair)
    {
        answer.reasons.extend(outages::sentence(&outages));
    }

    let never_fits = |cluster: &SimulatedCluster, reason: &WaitReason| -> Result<bool, Error> {
        Ok(reason.never_fits() && !outages::are_the_cause(cluster, subject, &outages)?)
    };
    // A flavor of a real cluster that has no Node may be a pool that has been scaled to zero.
    let is_real =
        subject.editable().and_then(|it| cluster.object(it)).is_some_and(|it| cluster.is_real(it))
            || cluster.is_snapshot();
    if is_real
        && lacks_nodes(&why.reason)
        && why.reason.never_fits()
        && rooms.iter().any(Room::has_no_nodes)
    {
        answer.reasons.push("an autoscaler may yet add Nodes, which is not modelled".into());
        return Ok(Explanation { assumption: Some(Explanation::NOT_MODELLED.into()), ..answer });
    }
    if never_fits(&cluster, &why.reason)? {
        return Ok(Explanation { state: JobState::NeverFits, ..answer });
    }
    let forecast = forecast(&mut cluster, subject)?;
    (answer.evicts, answer.endless_jobs) = (forecast.victims, forecast.endless_jobs as u64);
    match forecast.start {
        Start::After(wait) => {
            let wait = SignedDuration::from(wait);
            answer.starts_in_seconds = Some(wait.as_secs_f64());
            answer.starts_at = now.checked_add(wait).ok().map(seconds);
            answer.assumption = Some(forecast.assumption.name().into());
            policies::compare_with_promise(&mut answer);
        }
        Start::Never(JobStatus::Waiting(last)) if last.reason == WaitReason::AdmissionChecks => {
            answer.assumption = Some(Explanation::NOT_MODELLED.into());
            if why.reason != last.reason {
                answer.reasons.push(format!("later, {}", last.message));
            }
        }
        // Once it is admitted, it may turn out that no Node of its flavor takes it.
        Start::Never(JobStatus::Waiting(last)) if never_fits(&cluster, &last.reason)? => {
            answer.state = JobState::NeverFits;
            answer.reasons.push(format!("later, {}", last.message));
        }
        Start::Never(_) if id.is_some() && !subject.exists(&cluster) => {
            answer.reasons.push("it is deleted before its turn comes".into());
        }
        Start::Never(_) => {}
    }
    Ok(answer)
}

/// Adds the reasons, the limits and the holders.
fn describe(
    cluster: &mut SimulatedCluster,
    subject: &Subject,
    why: &quotum_control::Explanation,
    rooms: &[Room],
    answer: &mut Explanation,
) {
    let Some(id) = subject.id(cluster) else { return answer.reasons.push(why.message.clone()) };
    match cluster.control().sentences(id, &why.reason, &|it| cluster.name_of(it)) {
        sentences if sentences.is_empty() => answer.reasons.push(why.message.clone()),
        sentences => answer.reasons.extend(sentences),
    }
    if let WaitReason::Quota(wait) = &why.reason {
        limits::describe(cluster, id, wait, answer);
        policies::describe(cluster, id, wait, answer);
    }
    budgets::describe(cluster, id, &why.reason, answer);
    if why.reason.is_fault_of_queue() {
        return;
    }
    for room in rooms.iter().filter(|it| it.missing_pods() > 0) {
        if matches!(why.reason, WaitReason::NoNodes { .. }) {
            limits::add_nodes(cluster, id, room, answer);
        }
        if !why.reason.never_fits()
            || !lacks_nodes(&why.reason)
            || room.has_no_nodes()
            || room.common_taint.is_some()
        {
            answer.reasons.push(room.sentence(cluster.control().capacity()));
        }
    }
}

/// Whether a reason lies in the nodes, at least for some flavor.
fn lacks_nodes(reason: &WaitReason) -> bool {
    match reason {
        WaitReason::NoNodes { .. } => true,
        WaitReason::Quota(wait) => wait
            .shortages
            .iter()
            .flat_map(|it| &it.obstacles)
            .any(|it| matches!(it, Obstacle::Unplaced(_))),
        _ => false,
    }
}
