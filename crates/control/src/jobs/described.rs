//! Reading a job of a described kind.

use std::sync::Arc;

use quotum_api::jobs::{CustomJob, JobPodSet};
use quotum_pods::{Limits, PodResources};
use quotum_reconcile::{Key, Meta};

use super::{Ending, JobReader, JobRecord, RequestedSet};

pub(super) fn read(
    reader: &mut JobReader,
    key: &Key,
    job: &CustomJob,
    problem: Option<String>,
) -> JobRecord {
    let (kind, value) = (job.kind, &job.value);
    let (sets, problem) = match job.pod_sets() {
        _ if kind.is_unsupported() => {
            (Vec::new(), Some(format!("quotum does not support {}", key.kind)))
        }
        Ok(sets) => (sets, problem),
        Err(found) => (Vec::new(), Some(format!("{}: {}", found.path, found.message))),
    };
    let sets = sets.into_iter().map(|set| described_set(reader, set)).collect();
    let manager = [&value["spec"], &value["spec"]["runPolicy"]]
        .into_iter()
        .find_map(|it| it["managedBy"].as_str());
    let request =
        reader.job_request(&job.metadata, sets, job.priority_class(), problem).managed_by(manager);
    let said = kind.finished.condition(value).and_then(|it| it["message"].as_str());
    JobRecord {
        is_suspended: job.is_suspended(),
        is_stopping: job.is_suspended() && request.started_by().is_some(),
        is_on_hold: kind.on_hold.passes(value),
        is_exempt: kind.ignore_when.passes(value),
        pods: kind.active.passes(value).into(),
        is_ready: job.is_ready(),
        ending: kind.finished.passes(value).then(|| Ending {
            succeeded: kind.succeeded.passes(value),
            message: said.or(value["status"]["message"].as_str()).unwrap_or("").into(),
        }),
        ..JobRecord::new(key.clone(), Meta::of(&job.metadata), request)
    }
}

fn described_set(reader: &mut JobReader, set: JobPodSet) -> RequestedSet {
    let named = |label: &'static String| Some(label.as_str()).filter(|it| !it.is_empty());
    let mut requested = reader.requested_set(&set.name, set.count, set.template);
    requested.reclaimable = set.reclaimable;
    if !set.least_requests.is_empty() {
        let rules = &reader.configuration.resources;
        let own = requested.needs.resources.with_defaults(&Limits::default(), None).charge(rules);
        let mut least = PodResources::of_one_container(set.least_requests).charge(rules);
        least.retain(|name, amount| own.get(name).is_none_or(|own| own < amount));
        requested.least_charge = (!least.is_empty()).then(|| Box::new(least));
    }
    requested.rank_label = named(&set.rule.rank_label);
    requested.parts = named(&set.rule.part_label).map(|label| (label, set.parts));
    requested.source = Some(Arc::new((set.pointer, set.written.to_string())));
    requested
}
