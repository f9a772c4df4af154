//! What a job is given when it is stored, so that it waits for admission.

use serde_json::{Value, json};

use super::path::{child, set_field};
use super::role_hash::role_hash;
use super::{CustomJob, JobPodSet, Serving};
use crate::config::Configuration;
use crate::kueue::names::{ADMISSION_GATE, MANAGED_FINALIZER, TOPOLOGY_GATE};
use crate::kueue::names::{annotations, labels};
use crate::meta::{annotation, controller, label};
use crate::platform::queue_name;
use crate::{Kind, Object};

/// The labels and annotations that Kueue, or an earlier quotum, has put on the templates of serving workloads.
const SERVER_MARKS: [(&str, &str); 10] = [
    ("labels", labels::MANAGED),
    ("labels", labels::POD_GROUP_NAME),
    ("labels", labels::PRIORITY_CLASS),
    ("labels", labels::QUEUE_NAME),
    ("annotations", annotations::POD_GROUP_FAST_ADMISSION),
    ("annotations", annotations::POD_GROUP_POD_INDEX_LABEL),
    ("annotations", annotations::POD_GROUP_SERVING),
    ("annotations", annotations::POD_GROUP_TOTAL_COUNT),
    ("annotations", annotations::POD_INDEX_OFFSET),
    ("annotations", annotations::POD_SUSPENDING_PARENT),
];

/// The LocalQueue that takes a namespace's jobs that name none.
#[derive(Clone, Debug, PartialEq)]
pub enum DefaultQueue {
    /// The LocalQueue `default`, which takes every job that names none.
    All(String),
    /// The queue of the `Kueue` component, which takes the jobs that are not refused for naming none.
    Unrefused(String),
}

impl DefaultQueue {
    pub fn name(&self) -> &str {
        let (Self::All(name) | Self::Unrefused(name)) = self;
        name
    }

    fn takes(&self, kind: Kind, object: &Value) -> bool {
        matches!(self, Self::All(_)) || !queue_name::is_required_of(kind, object)
    }
}

/// The mutating webhooks, as the cluster has them.
#[derive(Clone, Debug, PartialEq)]
pub struct Registration {
    /// A value that changes with every edit of the registration, since an edit may follow a time without the webhooks.
    pub revision: String,
    /// The kinds for which the webhooks are called even without a queue label.
    pub kinds: Vec<Kind>,
}

/// Who pays for a new job or pod, by what is known of its owners.
#[derive(Clone, Debug, PartialEq)]
pub enum Payment {
    /// No other job pays for the object, so it is queued in its own right if at all.
    Own,
    /// The object is part of a queued job.
    ByOwner,
    /// The object is part of a queued job that does not pay for it, for this reason.
    Refused(String),
}

/// Makes a new object wait for admission, if it is to be queued. No other job pays for it.
pub fn prepare(
    kind: Kind,
    object: &mut Value,
    configuration: &Configuration,
    default_queue: Option<&DefaultQueue>,
    default_priority_class: Option<&str>,
) {
    let Ok(read) = Object::decode(kind, object) else { return };
    if let Object::Custom(job) = &read
        && (job.kind.ignore_when.passes(object) || job.is_part_of_a_server(configuration))
    {
        return;
    }
    let mut parent = annotation(read.metadata(), annotations::POD_SUSPENDING_PARENT);
    // `kubectl debug` can copy the annotations of a server's pod, and no server would start the copy.
    let is_copy = kind == Kind::Pod
        && controller(read.metadata()).is_none()
        && label(read.metadata(), labels::QUEUE_NAME).is_none();
    if parent.take_if(|_| is_copy && default_queue.is_some()).is_some()
        && let Some(notes) = object["metadata"]["annotations"].as_object_mut()
    {
        notes.retain(|key, _| !key.starts_with("kueue.x-k8s.io/"));
    }
    if let Some((_, serving)) = parent.and_then(|it| configuration.server_kind(it))
        && kind == Kind::Pod
    {
        if serving == Serving::EachPod {
            *entry(object, "labels", labels::MANAGED) = json!("true");
        }
        return gate(object);
    }
    let queue = object["metadata"]["labels"][labels::QUEUE_NAME].as_str();
    let default_queue = default_queue.filter(|it| {
        queue.is_none_or(str::is_empty) && configuration.queues_kind(kind) && it.takes(kind, object)
    });
    match default_queue {
        Some(queue) => *entry(object, "labels", labels::QUEUE_NAME) = json!(queue.name()),
        None if !configuration.queues(kind, read.metadata()) => return,
        None => {}
    }
    if let Some(class) = default_priority_class
        && label(read.metadata(), labels::PRIORITY_CLASS).is_none_or(str::is_empty)
    {
        *entry(object, "labels", labels::PRIORITY_CLASS) = json!(class);
    }
    match &read {
        Object::Custom(job) => prepare_custom(job, object),
        Object::Pod(_) => prepare_pod(object),
        _ => set_field(object, "spec.suspend", json!(true)),
    }
}

/// Keeps the default queue that a serving workload was given, when it is replaced by its own manifest.
pub fn keep_default_queue(old: &Value, object: &mut Value, default_queue: &DefaultQueue) {
    let [was, is] = [old, object].map(|it| &it["metadata"]["labels"][labels::QUEUE_NAME]);
    if *was == default_queue.name() && is.is_null() {
        *entry(object, "labels", labels::QUEUE_NAME) = json!(default_queue.name());
    }
}

/// Keeps the marks on the templates of an edited serving workload. A change to a template replaces every pod, so one
/// that is marked keeps just the marks that it has, and one that is not waits for a real edit.
pub fn prepare_edit(kind: Kind, old: &Value, object: &mut Value, configuration: &Configuration) {
    let Ok(Object::Custom(job)) = Object::decode(kind, object) else { return };
    if !configuration.queues(kind, &job.metadata) || job.is_part_of_a_server(configuration) {
        return;
    }
    let queue_of = |it: &Value| it["metadata"]["labels"][labels::QUEUE_NAME].clone();
    let is_edited = old["spec"] != object["spec"] || queue_of(old) != queue_of(object);
    let own_labels = object["metadata"]["labels"].clone();
    for set in job.pod_sets().unwrap_or_default() {
        let was = &old.pointer(&set.pointer).unwrap_or(&Value::Null)["metadata"];
        let Some(template) = object.pointer_mut(&set.pointer) else { continue };
        if was["annotations"][annotations::POD_SUSPENDING_PARENT] != *job.kind.framework {
            if is_edited {
                mark_template(&job, &set, &own_labels, template);
            }
            continue;
        }
        for (map, key) in SERVER_MARKS {
            let [was, own] = [&was[map][key], &own_labels[key]];
            let is_inherited = [labels::QUEUE_NAME, labels::PRIORITY_CLASS].contains(&key);
            let is_new = *own != old["metadata"]["labels"][key]
                && job.kind.serving == Some(Serving::EachPod);
            if is_inherited && !own.is_null() && (is_new || !was.is_null()) {
                *entry(template, map, key) = own.clone();
            } else if !was.is_null() && key != labels::PRIORITY_CLASS {
                let is = entry(template, map, key);
                if is.is_null() || key == annotations::POD_SUSPENDING_PARENT {
                    *is = was.clone();
                }
            }
        }
    }
}

fn prepare_custom(job: &CustomJob, object: &mut Value) {
    if job.kind.serving.is_none() {
        set_field(object, &job.kind.suspend, json!(true));
    }
    let own_labels = object["metadata"]["labels"].clone();
    for set in job.pod_sets().unwrap_or_default() {
        if let Some(template) = object.pointer_mut(&set.pointer) {
            mark_template(job, &set, &own_labels, template);
        }
    }
}

fn mark_template(job: &CustomJob, set: &JobPodSet, own_labels: &Value, template: &mut Value) {
    let is_grouped = !template["metadata"]["annotations"][annotations::PODSET_GROUP_NAME].is_null();
    if set.rule.ranks_follow_leader.passes(&job.value) && !is_grouped {
        *entry(template, "annotations", annotations::POD_INDEX_OFFSET) = json!("1");
    }
    let Some(serving) = job.kind.serving else { return };
    *entry(template, "annotations", annotations::POD_SUSPENDING_PARENT) = json!(job.kind.framework);
    // These are the labels that Kueue passes on, so going back to it replaces no pod.
    let inherited = match serving {
        Serving::AllPods => &[][..],
        _ => &[labels::QUEUE_NAME, labels::PRIORITY_CLASS],
    };
    for (key, value) in inherited.iter().filter_map(|key| Some((key, own_labels.get(key)?))) {
        *entry(template, "labels", key) = value.clone();
    }
    match serving {
        Serving::EachPod => *entry(template, "labels", labels::MANAGED) = json!("true"),
        Serving::EachReplica => {
            *entry(template, "annotations", annotations::POD_GROUP_SERVING) = json!("true");
        }
        Serving::AllPods => {}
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
