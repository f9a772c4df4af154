//! From Kueue's own `Configuration` to that of the Kueue operator.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

const FRAMEWORKS: [(&str, &str); 14] = [
    ("pod", "Pod"),
    ("deployment", "Deployment"),
    ("statefulset", "StatefulSet"),
    ("batch/job", "BatchJob"),
    ("ray.io/rayjob", "RayJob"),
    ("ray.io/raycluster", "RayCluster"),
    ("jobset.x-k8s.io/jobset", "JobSet"),
    ("kubeflow.org/mpijob", "MPIJob"),
    ("kubeflow.org/paddlejob", "PaddleJob"),
    ("kubeflow.org/pytorchjob", "PyTorchJob"),
    ("kubeflow.org/tfjob", "TFJob"),
    ("kubeflow.org/xgboostjob", "XGBoostJob"),
    ("workload.codeflare.dev/appwrapper", "AppWrapper"),
    ("leaderworkerset.x-k8s.io/leaderworkerset", "LeaderWorkerSet"),
];
const ALWAYS_ON: [&str; 7] =
    ["BatchJob", "Deployment", "Pod", "PyTorchJob", "RayCluster", "RayJob", "StatefulSet"];

/// The part of Kueue's Configuration that the operator has a place for. The rest is not read, since it may be of any
/// version of Kueue.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Configuration {
    api_version: Option<String>,
    integrations: Option<Integrations>,
    manage_jobs_without_queue_name: Option<bool>,
    wait_for_pods_ready: Option<WaitForPodsReady>,
    fair_sharing: Option<FairSharing>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Integrations {
    frameworks: Option<BTreeSet<String>>,
    external_frameworks: Option<BTreeSet<String>>,
    /// Open Data Hub's spelling of `label_keys_to_copy`.
    label_keys: Option<BTreeSet<String>>,
    label_keys_to_copy: Option<BTreeSet<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WaitForPodsReady {
    enable: Option<bool>,
    block_admission: Option<bool>,
    timeout: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FairSharing {
    enable: Option<bool>,
    preemption_strategies: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Converted {
    pub spec: Value,
    /// Frameworks that the operator has no name for.
    pub dropped: Vec<String>,
}

/// Converts Kueue's Configuration to the operator's. An empty text is a configuration that says nothing.
pub fn convert(text: &str) -> Result<Converted, String> {
    let file: Option<Configuration> = serde_saphyr::from_str(text)
        .map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())?;
    let file = file.unwrap_or_default();
    // From v1beta2 on, a feature is on if its section is there.
    let is_on = file.api_version.is_some_and(|it| !it.ends_with("/v1beta1"));
    let (integrations, dropped) = integrations(file.integrations.unwrap_or_default());
    let mut config = json!({"integrations": integrations});
    if let Some(all) = file.manage_jobs_without_queue_name {
        config["workloadManagement"]["labelPolicy"] = json!(if all { "None" } else { "QueueName" });
    }
    if let Some(wait) = file.wait_for_pods_ready.filter(|it| it.enable.unwrap_or(is_on)) {
        let admission = if wait.block_admission == Some(true) { "Sequential" } else { "Parallel" };
        let gang = &mut config["gangScheduling"];
        *gang = json!({"policy": "ByWorkload", "byWorkload": {"admission": admission}});
        wait.timeout.into_iter().for_each(|it| gang["byWorkload"]["timeout"] = it.into());
    }
    match file.fair_sharing {
        Some(FairSharing { enable, preemption_strategies }) if enable.unwrap_or(is_on) => {
            let mut block = json!({"enable": true});
            preemption_strategies
                .into_iter()
                .for_each(|it| block["preemptionStrategies"] = it.into());
            config["preemption"] = json!({"preemptionPolicy": "FairSharing", "fairSharing": block});
        }
        Some(_) => config["preemption"] = json!({"preemptionPolicy": "Classical"}),
        None => {}
    }
    Ok(Converted { spec: json!({"managementState": "Managed", "config": config}), dropped })
}

/// The operator's `integrations`, and the names of the frameworks that were dropped.
fn integrations(given: Integrations) -> (Value, Vec<String>) {
    let mut frameworks = Vec::from(ALWAYS_ON);
    let (mut external, mut dropped) = (Vec::new(), Vec::new());
    for name in given.frameworks.into_iter().chain(given.external_frameworks).flatten() {
        match (FRAMEWORKS.iter().find(|it| it.0 == name), resource_of(&name)) {
            (Some((_, known)), _) => frameworks.push(known),
            (_, Some(resource)) => external.push(resource),
            _ => dropped.push(name),
        }
    }
    frameworks.sort_by_key(|it| it.to_lowercase());
    frameworks.dedup();
    let keys: BTreeSet<_> =
        given.label_keys.into_iter().chain(given.label_keys_to_copy).flatten().collect();
    let keys = keys.into_iter().map(|key| json!({"key": key})).collect();
    let mut all = json!({"frameworks": frameworks});
    for (field, list) in [("externalFrameworks", external), ("labelKeysToCopy", keys)] {
        if !list.is_empty() {
            all[field] = list.into();
        }
    }
    (all, dropped)
}

/// Converts the name of an external framework. Kueue writes `Kind.version.group`, and the operator wants the resource.
/// Its plural is formed as Kubernetes' own tools do where they have no CRD to ask.
fn resource_of(name: &str) -> Option<Value> {
    let (kind, rest) = name.split_once('.').filter(|_| !name.contains('/'))?;
    let (kind, (version, group)) = (kind.to_lowercase(), rest.split_once('.')?);
    let resource = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    Some(json!({"group": group, "version": version, "resource": resource}))
}
