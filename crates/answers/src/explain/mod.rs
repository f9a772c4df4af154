//! Why a job waits, when it should start, and what would start it now.

mod limits;
mod remedies;

use quotum_api::{Kind, suggest};
use quotum_control::WaitReason;
use quotum_reconcile::{Key, Name};
use quotum_simulator::{Simulation, Standing};
use quotum_views::{Explanation, JobState};

use crate::{Error, seconds};
pub(crate) use limits::in_plain_words;

pub fn explain(mut simulation: Simulation, name: &Name) -> Result<Explanation, Error> {
    match simulation.find(name) {
        Some(key) => explain_key(simulation, &key),
        None => {
            let kinds = simulation.control().catalog().job_kinds().to_vec();
            let keys = kinds
                .into_iter()
                .chain([Kind::Workload])
                .flat_map(|kind| simulation.objects_of(kind));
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

/// For the job in the scenario's change, as if it were submitted now.
pub fn explain_new(mut simulation: Simulation) -> Result<Explanation, Error> {
    let of_kind = |is_wanted: fn(Kind) -> bool| {
        simulation.change().filter(|it| is_wanted(it.kind)).cloned().collect::<Vec<_>>()
    };
    let (jobs, workloads) = (of_kind(Kind::is_job), of_kind(|it| it == Kind::Workload));
    let jobs = if jobs.is_empty() { workloads } else { jobs };
    // Pods may be one group.
    let is_one = jobs.len() == 1 || jobs.iter().all(|it| it.kind == Kind::Pod);
    let mistake = match jobs.first() {
        None => "the file has no job, pod or Workload".into(),
        Some(_) if !is_one => format!("the file has {} jobs; ask about one at a time", jobs.len()),
        Some(job) if simulation.has(job) => {
            format!("{job} exists; rename the new one, or ask about that by its name")
        }
        Some(job) => {
            simulation.apply_change()?;
            return explain_key(simulation, job);
        }
    };
    Err(Error::Unanswerable(mistake))
}

fn explain_key(mut simulation: Simulation, key: &Key) -> Result<Explanation, Error> {
    let (workload, standing, now) =
        (simulation.workload_of(key), simulation.standing(key), simulation.now());
    let local_queue = workload.as_ref().and_then(|it| {
        Some(it.sibling(simulation.object(&it.key(Kind::Workload))?["spec"]["queueName"].as_str()?))
    });
    let control = simulation.control();
    let mut answer = Explanation {
        job: key.name.to_string(),
        kind: key.kind.name().into(),
        workload: workload.as_ref().map(ToString::to_string),
        queue: local_queue
            .and_then(|it| Some(control.catalog().quotas().cluster_queue_of(&it)?.into())),
        ..Explanation::default()
    };
    let why = match standing {
        Standing::Running => {
            return Ok(Explanation {
                state: JobState::Running,
                starts_in_seconds: Some(0.0),
                ..answer
            });
        }
        Standing::Finished => return Ok(Explanation { state: JobState::Finished, ..answer }),
        Standing::Waiting(why) => why,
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
    let forecast = simulation.forecast(key)?;
    answer.evicts = forecast.victims.iter().map(ToString::to_string).collect();
    answer.endless_jobs = forecast.endless_jobs as u64;
    if let Some(wait) = forecast.starts_in {
        answer.starts_in_seconds = Some(wait.as_secs_f64());
        answer.starts_at = now.checked_add(wait).ok().map(seconds);
        answer.assumption = Some(forecast.assumption.name().into());
    } else if let Standing::Waiting(last) = simulation.standing(key)
        && last.reason.never_fits()
    {
        // Once it is admitted, it may turn out that no Node takes it.
        (answer.state, answer.reasons) = (JobState::NeverFits, vec![last.message]);
        answer.changes.clear();
    }
    Ok(answer)
}
