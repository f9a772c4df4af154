//! Changes to the job itself: a higher priority class, or fewer pods.

use quotum_api::kueue::names::labels::PRIORITY_CLASS;
use quotum_api::kueue::{PriorityClassKind, PriorityClassRef};
use quotum_api::{Kind, Quantity};
use quotum_engine::{PodSet, Shape, State, Workload};
use quotum_input::Demand;
use quotum_views::{Edit, Explanation, Remedy};
use serde_json::{Value, json};

use super::{Candidate, Step, Subject, Trial, least};
use crate::Error;

fn edit(trial: &Trial, job: &Explanation, field: &str, from: i64, to: i64) -> Edit {
    let of_object = trial.subject.editable().map(|it| (it.kind.name().into(), it.name.to_string()));
    let (kind, name) = of_object.unwrap_or((job.kind.clone(), job.job.clone()));
    Edit {
        kind,
        name,
        field: field.into(),
        from: Some(from.to_string()),
        to: Some(to.to_string()),
        ..Edit::default()
    }
}

/// The WorkloadPriorityClasses with which the job would get its quota, the lowest first.
pub fn priorities<'a>(
    trial: &'a Trial,
    job: &'a Explanation,
) -> impl Iterator<Item = Candidate> + 'a {
    let workload =
        trial.cluster.control().capacity().workload(trial.id).filter(|it| it.is_pending());
    let classes = trial.cluster.objects_of(Kind::WorkloadPriorityClass);
    let classes = classes.filter_map(|(key, it)| {
        Some((i32::try_from(it["value"].as_i64()?).ok()?, &*key.name.name))
    });
    let mut classes: Vec<_> = classes.collect();
    classes.sort_unstable();
    classes.dedup_by_key(|(value, _)| *value);
    let boost = trial.cluster.control().workloads().priority_boost(trial.id);
    let quotas = trial.cluster.control().catalog().quotas();
    let most = job.queue.as_ref().and_then(|it| quotas.policies_of(it).max_priority);
    classes.into_iter().filter_map(move |(value, class)| {
        let priority = value.saturating_add(boost).min(most.unwrap_or(i32::MAX));
        let old = workload.filter(|it| it.priority < priority)?;
        if !trial.gets_quota(|it| it.update(trial.id, Workload { priority, ..old.clone() })) {
            return None;
        }
        let step = match (trial.subject, trial.subject.editable()) {
            (Subject::Row { demand, .. }, _) => Step::EditRow(demand.clone(), Some(priority)),
            (_, Some(key)) if key.kind == Kind::Workload => {
                let class = PriorityClassRef::new(PriorityClassKind::WorkloadPriorityClass, class);
                Step::Patch(
                    key.clone(),
                    json!({"spec": {"priority": value, "priorityClassRef": class}}),
                )
            }
            (_, key) => {
                Step::Patch(key?.clone(), json!({"metadata": {"labels": {PRIORITY_CLASS: class}}}))
            }
        };
        let edit =
            edit(trial, job, "priority", old.priority.saturating_sub(boost).into(), value.into());
        Some(Candidate {
            description: format!(
                "give it the priority class {class}, to go from priority {} to {priority}",
                old.priority
            ),
            edits: vec![Edit { priority_class: Some(class.into()), ..edit }],
            steps: vec![step],
        })
    })
}

/// The most pods with which the job would start, if it has one pod set.
pub fn fewer_pods(trial: &Trial, job: &Explanation) -> Result<Option<Remedy>, Error> {
    let control = trial.cluster.control();
    let ([set], Some(workload)) = (
        control.lifecycle().spec(trial.id).shape.pod_sets(),
        control.capacity().workload(trial.id),
    ) else {
        return Ok(None);
    };
    let gets_quota = |fewer: i128| {
        let State::Pending { queue, shape } = &workload.state else {
            return trial.reason.is_none();
        };
        let smaller = PodSet { count: set.count - fewer as u32, min_count: None, ..set.clone() };
        let state = State::Pending {
            queue: *queue,
            shape: Shape::in_group(vec![smaller], shape.local_queue_group()),
        };
        trial.gets_quota(|it| it.update(trial.id, Workload { state, ..workload.clone() }))
    };
    let attempt = |fewer: i128| {
        let to = set.count - fewer as u32;
        let candidate = resize(trial, set.count, to).map(|step| Candidate {
            description: format!("cut its pods from {} to {to}", set.count),
            edits: vec![edit(trial, job, "pods", set.count.into(), to.into())],
            steps: vec![step],
        });
        trial.first_that_works(candidate)
    };
    let most = i128::from(set.count) - 1;
    if most < 1 || !gets_quota(most) {
        return Ok(None);
    }
    let for_quota = least(most, gets_quota);
    match attempt(for_quota)? {
        // The nodes may have room for fewer pods than the quota has.
        None if for_quota < most && attempt(most)?.is_some() => attempt(
            for_quota
                + least(most - for_quota, |more| {
                    attempt(for_quota + more).is_ok_and(|it| it.is_some())
                }),
        ),
        remedy => Ok(remedy),
    }
}

fn resize(trial: &Trial, from: u32, to: u32) -> Option<Step> {
    if let Subject::Row { demand, .. } = trial.subject {
        let part = |all: i64| i128::from(all) * i128::from(to) / i128::from(from);
        let [cpu, memory] = [demand.cpu, demand.memory]
            .map(|it| it.map(|it| Quantity::from_milli(part(it.ceil_milli()))));
        let milli_gpus = part(demand.milli_gpus) as i64;
        return Some(Step::EditRow(
            Demand { pods: to, milli_gpus, cpu, memory, ..demand.clone() },
            None,
        ));
    }
    let key = trial.subject.editable()?;
    let mut spec = trial.cluster.copy(key)["spec"].take();
    match key.kind {
        Kind::Job => spec["parallelism"] = to.into(),
        _ => *count_in(&mut spec, from)? = to.into(),
    }
    Some(Step::Patch(key.clone(), json!({"spec": spec})))
}

/// The first field that counts pods and has this value. Whether it is the right one shows when the edit is tried.
fn count_in(value: &mut Value, pods: u32) -> Option<&mut Value> {
    match value {
        Value::Object(fields) => fields.iter_mut().find_map(|(name, it)| {
            let is_count =
                ["count", "replicas", "parallelism"].contains(&name.as_str()) && *it == pods;
            if is_count { Some(it) } else { count_in(it, pods) }
        }),
        Value::Array(items) => items.iter_mut().find_map(|it| count_in(it, pods)),
        _ => None,
    }
}
