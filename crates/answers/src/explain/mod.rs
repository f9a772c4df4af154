//! Why a job waits, when it should start, and what would start it now.

mod forecast;
mod limits;
mod remedies;

use jiff::SignedDuration;
use quotum_api::{Kind, suggest};
use quotum_control::WaitReason;
use quotum_reconcile::{Key, Name};
use quotum_simulator::SimulatedCluster;
use quotum_views::{Explanation, JobState};

use crate::job_status::{JobStatus, find, job_status, workload_of};
use crate::{Error, seconds};
use forecast::{Start, forecast};
pub(crate) use limits::in_plain_words;

/// Explains the job, pod or Workload with this name. The forecast uses the cluster up.
pub fn explain(cluster: SimulatedCluster, name: &Name) -> Result<Explanation, Error> {
    match find(&cluster, name) {
        Some(key) => explain_key(cluster, &key),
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
            Err(Error::Unanswerable(format!(
                "there is no job, pod or Workload {name} at that moment{hint}"
            )))
        }
    }
}

/// Explains the job in the scenario's change, as if it were submitted now.
pub fn explain_new(mut cluster: SimulatedCluster) -> Result<Explanation, Error> {
    let of_kind = |is_wanted: fn(Kind) -> bool| {
        cluster.change().filter(|it| is_wanted(it.kind)).cloned().collect::<Vec<_>>()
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
            cluster.apply_change()?;
            return explain_key(cluster, job);
        }
    };
    Err(Error::Unanswerable(mistake))
}

fn explain_key(mut cluster: SimulatedCluster, key: &Key) -> Result<Explanation, Error> {
    let (workload, status, now) =
        (workload_of(&cluster, key), job_status(&mut cluster, key), cluster.now());
    let local_queue = workload.as_ref().and_then(|it| {
        Some(it.sibling(cluster.object(&it.key(Kind::Workload))?["spec"]["queueName"].as_str()?))
    });
    let control = cluster.control();
    let mut answer = Explanation {
        job: key.name.to_string(),
        kind: key.kind.name().into(),
        workload: workload.as_ref().map(ToString::to_string),
        queue: local_queue
            .and_then(|it| Some(control.catalog().quotas().cluster_queue_of(&it)?.into())),
        ..Explanation::default()
    };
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
    let id = workload.and_then(|it| control.workloads().id_of(&it));
    if let (Some(id), WaitReason::Quota(wait)) = (id, &why.reason) {
        limits::describe(control, id, wait, &mut answer);
        answer.changes = remedies::find(control, id, wait, now, &answer);
    }
    if answer.reasons.is_empty() {
        answer.reasons.push(why.message);
    }
    if why.reason.never_fits() {
        return Ok(Explanation { state: JobState::NeverFits, ..answer });
    }
    let forecast = forecast(cluster, key)?;
    answer.evicts = forecast.victims.iter().map(ToString::to_string).collect();
    answer.endless_jobs = forecast.endless_jobs as u64;
    match forecast.start {
        Start::After(wait) => {
            let wait = SignedDuration::from(wait);
            answer.starts_in_seconds = Some(wait.as_secs_f64());
            answer.starts_at = now.checked_add(wait).ok().map(seconds);
            answer.assumption = Some(forecast.assumption.name().into());
        }
        Start::Never(JobStatus::Waiting(last)) if last.reason.never_fits() => {
            // Once it is admitted, it may turn out that no Node takes it.
            (answer.state, answer.reasons) = (JobState::NeverFits, vec![last.message]);
            answer.changes.clear();
        }
        Start::Never(_) => {}
    }
    Ok(answer)
}
