//! Which objects are queued, and what a new one is given so that it waits.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::path::{child, set_field};
use super::{CustomJob, Serving, built_in};
use crate::config::Configuration;
use crate::kind::split_api_version;
use crate::kueue::names::{ADMISSION_GATE, DEFAULT_LOCAL_QUEUE, MANAGED_FINALIZER, TOPOLOGY_GATE};
use crate::kueue::names::{annotations, labels};
use crate::{Kind, Object, tensor_fusion};

const POD_FRAMEWORK: &str = "pod";
const JOB_FRAMEWORK: &str = "batch/job";

pub fn is_supported(framework: &str) -> bool {
    [POD_FRAMEWORK, JOB_FRAMEWORK].contains(&framework)
        || built_in().iter().any(|kind| kind.framework == framework && !kind.is_unsupported())
}

impl Configuration {
    /// The defaults, with every kind of job turned on.
    pub fn with_every_kind() -> Self {
        let mut configuration = Self::default();
        let described = built_in().iter().map(|kind| kind.framework.clone());
        configuration.integrations.frameworks.extend(described.chain([POD_FRAMEWORK.into()]));
        configuration
    }

    /// The kinds of job that are turned on. Those that gate their pods bring Pod with them.
    pub fn job_kinds(&self) -> Vec<Kind> {
        let described = built_in().iter().filter(|kind| self.has_framework(&kind.framework));
        let described: Vec<_> =
            described.chain(self.quotum.job_kinds.iter().map(|it| it.keep())).collect();
        let has_pods =
            self.has_framework(POD_FRAMEWORK) || described.iter().any(|it| it.serving.is_some());
        let own = [(Kind::Job, self.has_framework(JOB_FRAMEWORK)), (Kind::Pod, has_pods)];
        let own = own.into_iter().filter_map(|(kind, is_on)| is_on.then_some(kind));
        own.chain(described.into_iter().map(Kind::Custom)).collect()
    }

    /// Like [`Kind::of`], with the kinds that this configuration describes.
    pub fn kind_of(&self, api_version: &str, name: &str) -> Option<Kind> {
        let mut own = self.quotum.job_kinds.iter();
        let own = own.find(|it| {
            it.kind == name
                && split_api_version(&it.api_version).0 == split_api_version(api_version).0
        });
        own.map(|it| Kind::Custom(it.keep())).or_else(|| Kind::of(api_version, name))
    }

    pub fn has_framework(&self, name: &str) -> bool {
        self.integrations.frameworks.iter().any(|it| it == name)
    }

    /// Whether objects of this kind are queued in their own right.
    pub fn queues_kind(&self, kind: Kind) -> bool {
        match kind {
            Kind::Job => self.has_framework(JOB_FRAMEWORK),
            Kind::Pod => self.has_framework(POD_FRAMEWORK),
            Kind::Custom(it) => it.framework.is_empty() || self.has_framework(&it.framework),
            _ => false,
        }
    }

    /// Whether an object waits for admission, if its namespace is managed. `is_paid_for` says that
    /// its pods carry the mark of some other job.
    pub fn queues(&self, kind: Kind, meta: &ObjectMeta, is_paid_for: bool) -> bool {
        let has_queue = meta.labels.as_ref().is_some_and(|it| it.contains_key(labels::QUEUE_NAME));
        self.queues_kind(kind)
            && (has_queue || self.manage_jobs_without_queue_name)
            && !self.is_part_of_a_job(meta, has_queue, is_paid_for)
    }

    /// This needs no look at the owner, whose watch may be behind. A mark under an owner that no
    /// job makes, such as a CronJob, was copied from some earlier job.
    fn is_part_of_a_job(&self, meta: &ObjectMeta, has_queue: bool, is_paid_for: bool) -> bool {
        let mut owners = meta.owner_references.iter().flatten();
        let Some(owner) = owners.find(|it| it.controller == Some(true)) else { return false };
        let (group, version) = split_api_version(&owner.api_version);
        let kind = self.kind_of(&owner.api_version, &owner.kind);
        let external = &self.integrations.external_frameworks;
        let is_job = kind.is_some_and(|it| self.queues_kind(it))
            || external.contains(&format!("{}.{version}.{group}", owner.kind));
        let may_be_of_a_job = is_job
            || kind.is_some_and(Kind::is_job)
            || (group, &*owner.kind) == ("apps", "ReplicaSet");
        (is_paid_for && may_be_of_a_job) || (!has_queue && is_job)
    }
}

/// Makes an object wait for admission, if it is to be queued, and returns whether it is. It changes
/// nothing a second time. A namespace's default LocalQueue takes objects that name none.
pub fn prepare(
    kind: Kind,
    object: &mut Value,
    configuration: &Configuration,
    has_default_queue: bool,
) -> bool {
    let Ok(read) = Object::decode(kind, object) else { return false };
    let sets = match &read {
        Object::Custom(job) if job.kind.ignore_when.passes(object) => return false,
        Object::Custom(job) => job.pod_sets().unwrap_or_default(),
        _ => Vec::new(),
    };
    let templates = match kind {
        Kind::Job => vec![&object["spec"]["template"]],
        Kind::Pod => vec![&*object],
        _ => sets.iter().map(|set| &set.written).collect(),
    };
    let mark = |key| templates.iter().find_map(|it| it["metadata"]["annotations"][key].as_str());
    let parent = mark(annotations::POD_SUSPENDING_PARENT);
    if kind == Kind::Pod && parent.is_some_and(|it| configuration.has_framework(it)) {
        gate(object);
        return true;
    }
    let is_paid_for = mark(annotations::WORKLOAD).is_some()
        || parent.is_some_and(|parent| !matches!(kind, Kind::Custom(it) if it.framework == parent));
    let meta = read.metadata();
    let has_queue = !object["metadata"]["labels"][labels::QUEUE_NAME].is_null();
    if has_default_queue
        && !has_queue
        && configuration.queues_kind(kind)
        && !configuration.is_part_of_a_job(meta, false, is_paid_for)
    {
        *entry(object, "labels", labels::QUEUE_NAME) = json!(DEFAULT_LOCAL_QUEUE);
    } else if !configuration.queues(kind, meta, is_paid_for) {
        return false;
    }
    match &read {
        Object::Custom(job) => prepare_custom(job, object),
        Object::Pod(_) => prepare_pod(object),
        _ => set_field(object, "spec.suspend", json!(true)),
    }
    true
}

fn prepare_custom(job: &CustomJob, object: &mut Value) {
    if job.kind.serving.is_none() {
        set_field(object, &job.kind.suspend, json!(true));
    }
    let own_labels = object["metadata"]["labels"].clone();
    for set in job.pod_sets().unwrap_or_default() {
        let Some(template) = object.pointer_mut(&set.pointer) else { continue };
        let is_grouped =
            !template["metadata"]["annotations"][annotations::PODSET_GROUP_NAME].is_null();
        if set.rule.ranks_follow_leader.passes(&job.value) && !is_grouped {
            *entry(template, "annotations", annotations::POD_INDEX_OFFSET) = json!("1");
        }
        let Some(serving) = job.kind.serving else { continue };
        *entry(template, "annotations", annotations::POD_SUSPENDING_PARENT) =
            json!(job.kind.framework);
        // The pod webhook is called only for pods that name a queue.
        let inherited = match serving {
            Serving::EachPod => &[labels::QUEUE_NAME, labels::PRIORITY_CLASS][..],
            _ => &[labels::QUEUE_NAME],
        };
        for (key, value) in inherited.iter().filter_map(|key| Some((key, own_labels.get(key)?))) {
            *entry(template, "labels", key) = value.clone();
        }
        if serving == Serving::EachPod {
            *entry(template, "labels", labels::MANAGED) = json!("true");
        }
    }
}

fn prepare_pod(pod: &mut Value) {
    *entry(pod, "labels", labels::MANAGED) = json!("true");
    append(child(child(pod, "metadata"), "finalizers"), json!(MANAGED_FINALIZER));
    gate(pod);
    let meta = &pod["metadata"];
    let source = meta["annotations"][annotations::POD_GROUP_POD_INDEX_LABEL].as_str();
    if let Some(index) = source.and_then(|label| meta["labels"].get(label)).cloned() {
        *entry(pod, "labels", labels::POD_GROUP_POD_INDEX) = index;
    }
    if pod["metadata"]["annotations"][annotations::ROLE_HASH].is_null() {
        *entry(pod, "annotations", annotations::ROLE_HASH) = json!(role_hash(pod));
    }
}

fn gate(pod: &mut Value) {
    for name in [ADMISSION_GATE, TOPOLOGY_GATE] {
        append(child(child(pod, "spec"), "schedulingGates"), json!({"name": name}));
    }
}

/// Pods with the same hash need the same of a node, and form one pod set.
fn role_hash(pod: &Value) -> String {
    let spec = &pod["spec"];
    let containers = |field: &str| {
        let shape = |it: &Value| json!({"ports": it["ports"], "resources": {"requests": it["resources"]["requests"]}});
        spec[field].as_array().map(|all| all.iter().map(shape).collect::<Vec<_>>())
    };
    let mut shape = json!({"containers": containers("containers"), "initContainers": containers("initContainers")});
    let fields = "affinity nodeSelector overhead priority resourceClaims runtimeClassName tolerations topologySpreadConstraints";
    fields.split(' ').for_each(|field| shape[field] = spec[field].clone());
    if let Some(resources) = spec.get("resources") {
        shape["resources"] = resources["requests"].clone();
    }
    let mut whole = json!({"spec": shape});
    for key in tensor_fusion::names::ASKING {
        pod["metadata"]["annotations"].get(key).into_iter().for_each(|it| whole[key] = it.clone());
    }
    whole.sort_all_objects();
    Sha256::digest(whole.to_string())[..4].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn entry<'a>(object: &'a mut Value, map: &str, key: &str) -> &'a mut Value {
    child(child(child(object, "metadata"), map), key)
}

pub(crate) fn append(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) if items.contains(&item) => {}
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}
