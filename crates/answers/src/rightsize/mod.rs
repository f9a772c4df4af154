//! Proposals for a scenario: those that its descriptors show, after a run if it needs one.

mod proposals;
mod replay;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use quotum_api::annotations::{OBSERVATION_WINDOW, QUOTA_KIND, RIGHTSIZING};
use quotum_api::config::{DEFAULT_NAMESPACE, Rightsizing};
use quotum_api::{GoDuration, Kind, Object, Resource, ResourceClass};

use quotum_input::{Manifest, Scenario};
use quotum_simulator::SimulatedCluster;
use quotum_usage::quota_of;
use serde_json::{Map, Value, json};

use crate::Error;
pub use proposals::{Patch, Proposals};

const DEFAULT_TARGET: u8 = 80;

#[derive(Clone, Default)]
pub struct RightsizeQuestion {
    pub start: Option<Timestamp>,
    /// When to judge. By default a job log is judged at its last submission, before its queues drain.
    pub until: Option<SignedDuration>,
    /// The observation window. It overrides every other setting of the window.
    pub window: Option<SignedDuration>,
    /// The target percentage for the GPUs of ClusterQueues that have no descriptor.
    pub target: Option<u8>,
    /// The namespace of the descriptors.
    pub namespace: Option<String>,
    /// The names of the quotas to judge. If there are none, all are judged.
    pub quotas: Vec<String>,
}

pub fn rightsize(scenario: Scenario, question: &RightsizeQuestion) -> Result<Proposals, Error> {
    let last_submission =
        scenario.trace.rows.last().map(|it| SignedDuration::from_millis(it.submit_ms));
    let until = question.until.or(last_submission);
    // In a snapshot the controller has judged, on a history that need not be in it.
    if scenario.snapshot_time.is_some()
        && until.is_none()
        && question.window.is_none()
        && question.target.is_none()
    {
        let objects: Vec<_> = scenario.manifests.into_iter().map(|it| it.value).collect();
        return Ok(proposals::read(&objects, question, true));
    }
    let Some(length) = last_submission else { return judge(scenario, question, until) };
    let mut proposals = judge(scenario.clone(), question, until)?;
    replay::keep_harmless(&mut proposals, &scenario, question.start, || {
        let question = RightsizeQuestion { window: Some(length), ..question.clone() };
        judge(scenario.clone(), &question, Some(length))
    })?;
    Ok(proposals)
}

fn judge(
    scenario: Scenario,
    question: &RightsizeQuestion,
    until: Option<SignedDuration>,
) -> Result<Proposals, Error> {
    let has_log = !scenario.trace.rows.is_empty();
    let mut cluster = SimulatedCluster::new(prepare(scenario, question, until), question.start);
    cluster.run(until)?;
    let dump = cluster.objects();
    let objects = dump["items"].as_array().map_or(&[][..], Vec::as_slice);
    Ok(proposals::read(objects, question, !has_log))
}

fn prepare(
    mut scenario: Scenario,
    question: &RightsizeQuestion,
    until: Option<SignedDuration>,
) -> Scenario {
    let has_log = !scenario.trace.rows.is_empty();
    let configuration = scenario.configuration.get_or_insert_default();
    let window = &mut configuration.quotum.rightsizing.observation_window;
    // A log that is shorter than the window is all that there is to go by.
    let longest = match until {
        Some(until) if has_log => until.min(window.0),
        _ => window.0,
    };
    *window = GoDuration(question.window.unwrap_or(longest)).max(Rightsizing::SHORTEST_WINDOW);
    let namespace = configuration.namespace.clone().unwrap_or(DEFAULT_NAMESPACE.into());
    // No cut is made during a log, so that proposals start from the quotas as they are written.
    let overridden = [has_log.then_some(RIGHTSIZING), question.window.map(|_| OBSERVATION_WINDOW)];
    for manifest in scenario.manifests.iter_mut().filter(|it| !it.kind.is_job()) {
        for (part, key) in
            overridden.iter().flatten().flat_map(|key| [("annotations", key), ("labels", key)])
        {
            if let Some(Value::Object(all)) = manifest.value["metadata"].get_mut(part) {
                all.remove(*key);
            }
        }
    }
    // Rows do not show in the statuses of a namespace's quotas, which would seem unused.
    scenario.manifests.retain(|it| {
        let descriptor = (has_log && it.kind == Kind::ResourceQuotaDescriptor)
            .then(|| Object::decode(it.kind, &it.value));
        let Some(Ok(Object::ResourceQuotaDescriptor(it))) = descriptor else { return true };
        !quota_of(&it).is_ok_and(|(kind, _)| kind.is_namespaced())
    });
    if let Some(target) = question.target.or(has_log.then_some(DEFAULT_TARGET)) {
        describe_queues(&mut scenario.manifests, &namespace, target);
    }
    scenario
}

fn describe_queues(manifests: &mut Vec<Manifest>, namespace: &str, target: u8) {
    let own = manifests.iter().filter(|it| it.kind == Kind::ResourceQuotaDescriptor);
    let described = own.filter_map(|it| match Object::decode(it.kind, &it.value).ok()? {
        Object::ResourceQuotaDescriptor(it)
            if it.metadata.namespace.as_deref() == Some(namespace) =>
        {
            quota_of(&it)
                .ok()
                .filter(|(kind, _)| *kind == Kind::ClusterQueue)
                .map(|(_, name)| name.to_owned())
        }
        _ => None,
    });
    let mut described: BTreeSet<_> = described.collect();
    let queues = manifests.iter().filter(|it| it.kind == Kind::ClusterQueue);
    let descriptors = queues.filter_map(|manifest| {
        let Ok(Object::ClusterQueue(queue)) = Object::decode(manifest.kind, &manifest.value) else { return None };
        let name = queue.metadata.name.filter(|it| described.insert(it.clone()))?;
        let resources = queue.spec.resource_groups.into_iter().flat_map(|it| it.covered_resources);
        let targets: Map<_, _> = resources.filter(|it| matches!(Resource::of(it).class, ResourceClass::Gpu | ResourceClass::Tflops)).map(|it| (it, target.into())).collect();
        let kind = Kind::ResourceQuotaDescriptor;
        let value = json!({
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "metadata": {"name": format!("assumed.{name}"), "namespace": namespace, "annotations": {QUOTA_KIND: "ClusterQueue"}},
            "spec": {
                "resourceQuotaRef": {"name": name},
                "allocationStrategy": {"allocationStrategyType": "Constant", "constant": {"constantAllocated": true}},
                "targetAllocationsPolicy": {"requestsTargetPercent": targets},
            },
        });
        Some(Manifest { kind, value, delete_at: None, ..manifest.clone() })
    });
    let descriptors: Vec<_> = descriptors.collect();
    manifests.extend(descriptors);
}
