//! The webhooks of admission, and of the parts that need it.
//!
//! Most fail closed, so each is scoped to what quotum manages: an outage blocks nothing else.

use quotum_api::Kind;
use quotum_api::installed::{GPU_QUOTA_HOOK, QUOTUM, hook_name};
use quotum_api::jobs::{NEVER_QUEUED, known_kinds};
use quotum_api::kueue::names::ADMISSION_GATE;
use quotum_api::kueue::names::annotations::{POD_SUSPENDING_PARENT, WORKLOAD};
use quotum_api::kueue::names::labels::{PODSET, QUEUE_NAME};
use quotum_api::parts::Part;
use quotum_api::platform::names::{MANAGED_LABEL, OLDER_MANAGED_LABEL};
use quotum_api::platform::queue_name;
use quotum_api::tensor_fusion::names::{ASKING, COMPONENT, ENABLED, FIXED_AT_START, HAS_QUOTA};
use serde_json::{Value, json};

use super::{client_config, tenant_namespaces};
use crate::Installation;

const MUTATED: [Kind; 2] = [Kind::ClusterQueue, Kind::ResourceFlavor];
const VALIDATED: [Kind; 7] = [
    Kind::AdmissionCheck,
    Kind::ClusterQueue,
    Kind::Cohort,
    Kind::LocalQueue,
    Kind::ResourceFlavor,
    Kind::Topology,
    Kind::Workload,
];

const ASKS_FOR_GPUS: &str = "[object, oldObject].exists(pod, pod != null && \
    (pod.metadata.?labels[?'tensor-fusion.ai/enabled'].orValue('') == 'true' || \
    pod.metadata.?labels[?'tensor-fusion.ai/component'].orValue('') == 'worker' || \
    (pod.spec.containers + pod.spec.?initContainers.orValue([])).exists(it, \
    it.?resources.?limits.orValue({}).exists(name, name.startsWith('nvidia.com/mig-') || \
    name in ['nvidia.com/gpu', 'nvidia.com/gpu.shared', 'amd.com/gpu']))))";
/// The match condition for a new pod that is not gated or that TensorFusion may have changed, or an edit that could
/// change what a pod is charged.
const PASSES_NO_GATE: &str = "oldObject == null ? \
    object.metadata.?labels.orValue({}).exists(key, key.startsWith('tensor-fusion.ai/')) || \
    !object.spec.?schedulingGates.orValue([]).exists(it, it.name == 'quotum.dev/gpu-quota') : \
    [object, oldObject].exists(pod, \
    pod.spec.?schedulingGates.orValue([]).exists(it, it.name == 'quotum.dev/gpu-quota' && \
    !(it in object.spec.?schedulingGates.orValue([]))) || \
    pod.metadata.?labels.orValue({}).exists(key, key in ['tensor-fusion.ai/enabled', 'tensor-fusion.ai/component'] && \
    object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]) || \
    pod.metadata.?annotations.orValue({}).exists(key, key.startsWith('tensor-fusion.ai/') && \
    object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]))";

/// The match condition for exactly what `queue_name::problem` may refuse.
const NAMES_NO_QUEUE: &str = "object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == '' && \
    (oldObject == null || oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '') && \
    !has(object.metadata.deletionTimestamp) && \
    !object.metadata.?ownerReferences.orValue([]).exists(it, \
    it.?controller.orValue(false) && it.kind != 'CronJob')";

/// The match condition for an edit that `validate_queued_pod` may refuse. The amounts of a started pod are left out, so
/// that a runtime can go on resizing it in an outage.
fn changes_its_charge() -> String {
    let is_gated = |pod| {
        format!("{pod}.spec.?schedulingGates.orValue([]).exists(it, it.name == '{ADMISSION_GATE}')")
    };
    let differs = |map| format!("object.metadata.?{map}[?key] != oldObject.metadata.?{map}[?key]");
    let changes = |map, keys: &[&str]| format!("{}.exists(key, {})", json!(keys), differs(map));
    let always = format!(
        "request.?subResource.orValue('') == 'resize' || {}",
        changes("labels", &[PODSET, ENABLED, COMPONENT])
    );
    format!(
        "{} ? {always} || !{} || {} : \
        '{PODSET}' in oldObject.metadata.?labels.orValue({{}}) && ({always} || {} || \
        [object, oldObject].exists(pod, pod.metadata.?annotations.orValue({{}}).exists(key, \
        key.startsWith('kueue.x-k8s.io/') && {})))",
        is_gated("oldObject"),
        is_gated("object"),
        changes("annotations", &ASKING),
        changes("annotations", &FIXED_AT_START),
        differs("annotations"),
    )
}

/// The mutating webhooks, and the validating ones.
pub(super) fn hooks(installation: &Installation) -> (Vec<Value>, Vec<Value>) {
    let configuration = installation.configuration();
    let jobs = configuration.job_kinds();
    let hooks = |action, kinds: &[Kind]| -> Vec<_> {
        jobs.iter().chain(kinds).map(|kind| webhook(installation, action, *kind)).collect()
    };
    let mut mutating = hooks("mutate", &MUTATED);
    if !configuration.manage_jobs_without_queue_name {
        let queued = jobs.iter().filter(|it| configuration.queues_kind(**it));
        mutating.extend(queued.map(|kind| default_queue_hook(installation, *kind)));
        if jobs.iter().any(|it| it.serving().is_some()) {
            mutating.push(annotated_pod_hook(
                installation,
                "server",
                POD_SUSPENDING_PARENT,
                "Fail",
            ));
        }
    }
    if !configuration.queues_kind(Kind::Pod) {
        mutating.push(annotated_pod_hook(installation, "job", WORKLOAD, "Ignore"));
    }
    let mut validating = hooks("validate", &VALIDATED);
    if installation.has(Part::GpuQuota) {
        mutating.push(gpu_quota_hook(
            installation,
            "mutate",
            &["CREATE"],
            &[("asks-for-gpus", ASKS_FOR_GPUS)],
        ));
        let conditions = [("asks-for-gpus", ASKS_FOR_GPUS), ("passes-no-gate", PASSES_NO_GATE)];
        validating.push(gpu_quota_hook(
            installation,
            "validate",
            &["CREATE", "UPDATE"],
            &conditions,
        ));
    }
    if installation.has(Part::Bootstrap) {
        validating.push(queue_name_hook(installation));
    }
    validating.extend([started_pod_hook(installation), ignored_label_hook(installation)]);
    (mutating, validating)
}

/// The webhook that gives jobs their namespace's default queue. It sees jobs that may be none of quotum's, so it fails
/// open.
fn default_queue_hook(installation: &Installation, kind: Kind) -> Value {
    let mut hook = webhook(installation, "mutate", kind);
    hook["name"] = json!(hook_name("default", kind));
    (hook["failurePolicy"], hook["timeoutSeconds"]) = (json!("Ignore"), json!(2));
    hook["rules"][0]["operations"] = json!(["CREATE"]);
    hook["objectSelector"]["matchExpressions"][0]["operator"] = json!("DoesNotExist");
    hook
}

/// A webhook for pods that have an annotation from a queued job's template, and perhaps no queue label.
fn annotated_pod_hook(
    installation: &Installation,
    name: &str,
    annotation: &str,
    policy: &str,
) -> Value {
    let mut hook = webhook(installation, "mutate", Kind::Pod);
    hook.as_object_mut().map(|it| it.remove("objectSelector"));
    hook["name"] = json!(hook_name(name, Kind::Pod));
    (hook["failurePolicy"], hook["timeoutSeconds"]) = (json!(policy), json!(2));
    let expression = format!("'{annotation}' in object.metadata.?annotations.orValue({{}})");
    let condition = json!({"name": "is-of-a-job", "expression": expression});
    hook["matchConditions"] = json!([hook["matchConditions"][0], condition]);
    hook
}

/// The webhook for queue labels that have no effect. It only warns, so it fails open.
fn ignored_label_hook(installation: &Installation) -> Value {
    let off = known_kinds().filter(|it| !installation.configuration().queues_kind(*it));
    let never = NEVER_QUEUED.map(|(group, _, resource, _)| (group, resource));
    json!({
        "name": "ignored-label.quotum.dev",
        "admissionReviewVersions": ["v1"],
        "clientConfig": client_config(installation, "/validate-queue-label"),
        "failurePolicy": "Ignore",
        "timeoutSeconds": 2,
        "sideEffects": "None",
        "rules": rules_for(off.map(|it| (it.group(), it.plural())).chain(never)),
        "objectSelector": {"matchExpressions": [{"key": QUEUE_NAME, "operator": "Exists"}]},
        "matchConditions": [{"name": "has-no-owner", "expression": "!has(object.metadata.ownerReferences)"}],
    })
}

/// The webhook rules for creations and updates of resources, each given as its group and its name.
fn rules_for<'a>(resources: impl IntoIterator<Item = (&'a str, &'a str)>) -> Value {
    let rules = resources.into_iter().map(|(group, resource)| {
        json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]})
    });
    rules.collect()
}

fn gpu_quota_hook(
    installation: &Installation,
    action: &str,
    operations: &[&str],
    conditions: &[(&str, &str)],
) -> Value {
    let mut hook = webhook(installation, action, Kind::Pod);
    hook.as_object_mut().map(|it| it.remove("objectSelector"));
    hook["name"] = json!(GPU_QUOTA_HOOK);
    hook["clientConfig"] = client_config(installation, &format!("/gpu-quota/{action}"));
    hook["sideEffects"] = json!("NoneOnDryRun");
    hook["rules"][0]["operations"] = json!(operations);
    hook["namespaceSelector"] = json!({"matchLabels": {HAS_QUOTA: "true"}});
    let conditions = conditions.iter().map(|(name, it)| json!({"name": name, "expression": it}));
    hook["matchConditions"] =
        [hook["matchConditions"][0].take()].into_iter().chain(conditions).collect();
    hook
}

fn queue_name_hook(installation: &Installation) -> Value {
    let rules = rules_for(queue_name::KINDS.map(|(group, _, resource)| (group, resource)));
    json!({
        "name": "queue-name.quotum.dev",
        "admissionReviewVersions": ["v1"],
        "clientConfig": client_config(installation, "/validate-kueue"),
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "rules": rules,
        "namespaceSelector": {
            "matchLabels": {MANAGED_LABEL: "true"},
            "matchExpressions": [{"key": OLDER_MANAGED_LABEL, "operator": "NotIn", "values": ["false"]}],
        },
        "matchConditions": [{"name": "names-no-queue", "expression": NAMES_NO_QUEUE}],
    })
}

fn started_pod_hook(installation: &Installation) -> Value {
    let mut hook = webhook(installation, "validate", Kind::Pod);
    hook["name"] = json!("started-pod.quotum.dev");
    hook["clientConfig"] = client_config(installation, "/validate-started-pod");
    hook["rules"][0]["operations"] = json!(["UPDATE"]);
    hook["rules"][0]["resources"] = json!(["pods", "pods/resize"]);
    hook.as_object_mut().map(|it| it.remove("objectSelector"));
    hook.as_object_mut().map(|it| it.remove("namespaceSelector"));
    let condition = json!({"name": "changes-its-charge", "expression": changes_its_charge()});
    hook["matchConditions"] = json!([hook["matchConditions"][0], condition]);
    hook
}

fn webhook(installation: &Installation, action: &str, kind: Kind) -> Value {
    let sees_updates = action == "validate" || kind.serving().is_some();
    let operations = if sees_updates { &["CREATE", "UPDATE"][..] } else { &["CREATE"] };
    let singular = kind.name().to_lowercase();
    let path =
        format!("/{action}-{}-{}-{singular}", kind.group().replace('.', "-"), kind.version());
    let mut resources = vec![kind.plural().to_owned()];
    if kind == Kind::Workload {
        // Admission check controllers write here, and must leave the admission as it is.
        resources.push(format!("{}/status", kind.plural()));
    }
    let ourselves = format!("system:serviceaccount:{}:{QUOTUM}", installation.namespace);
    let mut hook = json!({
        "name": hook_name(action, kind),
        "admissionReviewVersions": ["v1"],
        "clientConfig": client_config(installation, &path),
        "failurePolicy": "Fail",
        "sideEffects": "None",
        // Requests at an older version are converted, and come here too.
        "matchPolicy": "Equivalent",
        "rules": [{
            "apiGroups": [kind.group()],
            "apiVersions": [kind.version()],
            "operations": operations,
            "resources": resources,
        }],
        // This saves a round trip on every admission.
        "matchConditions": [{
            "name": "not-from-quotum",
            "expression": format!("request.userInfo.username != '{ourselves}'"),
        }],
    });
    if kind.is_job() {
        hook["namespaceSelector"] = managed_namespaces(installation);
        if !installation.configuration().manage_jobs_without_queue_name {
            hook["objectSelector"] =
                json!({"matchExpressions": [{"key": QUEUE_NAME, "operator": "Exists"}]});
        }
    }
    hook
}

fn managed_namespaces(installation: &Installation) -> Value {
    match &installation.configuration().managed_jobs_namespace_selector {
        Some(selector) => json!(selector),
        None => tenant_namespaces(installation),
    }
}
