//! What quotum's webhooks change and refuse.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use quotum_api::jobs::{self, Payment};
use quotum_api::kueue::names::annotations::WORKLOAD;
use quotum_api::platform::names::COMPONENT;
use quotum_api::platform::{is_managed, queue_name};
use quotum_api::tensor_fusion::{Ask, Verdict};
use quotum_api::{Kind, Object};
use quotum_control::{Control, Explanation, WaitReason};
use quotum_input::Manifest;
use quotum_ledger::{Gpus, Millis};
use quotum_reconcile::{Key, Name};
use serde_json::Value;

use super::{Store, is_from_a_cluster};
use crate::measurements::{JobName, JobOutcome};

/// Which webhooks have work in a run, and the new objects that they have refused.
#[derive(Clone)]
pub struct Webhooks {
    has_component: bool,
    has_gpu_quota: bool,
    refusals: BTreeMap<Key, (Millis, String)>,
}

impl Webhooks {
    pub fn for_input(manifests: &[Manifest]) -> Self {
        let has = |kind| manifests.iter().any(|it| it.kind == kind);
        Self {
            has_component: has(Kind::KueueComponent),
            has_gpu_quota: has(Kind::GpuResourceQuota),
            refusals: BTreeMap::new(),
        }
    }

    /// Whether the input has a `Kueue` component, which brings the queue-name webhook.
    pub fn has_component(&self) -> bool {
        self.has_component
    }

    /// Whether the input has a GPU quota, so that the pods that are in no queue matter too.
    pub fn has_gpu_quota(&self) -> bool {
        self.has_gpu_quota
    }

    /// Whether a webhook's verdict can depend on objects of this kind.
    pub fn reads(&self, kind: Kind) -> bool {
        match kind {
            Kind::Namespace | Kind::LocalQueue | Kind::WorkloadPriorityClass => true,
            Kind::GpuResourceQuota | Kind::WorkloadProfile | Kind::Node | Kind::ResourceFlavor => {
                self.has_gpu_quota
            }
            _ => false,
        }
    }

    pub fn refusal(&self, key: &Key) -> Option<&str> {
        self.refusals.get(key).map(|(_, why)| &**why)
    }

    /// Records why a new object was refused, or that it was not, in place of the verdict on any earlier one of that
    /// name.
    pub fn set_refusal(&mut self, key: &Key, why: Option<String>, now: Millis) {
        match why {
            Some(why) => self.refusals.insert(key.clone(), (now, why)),
            None => self.refusals.remove(key),
        };
    }

    pub fn refused_jobs(&self) -> impl Iterator<Item = JobOutcome> {
        self.refusals.iter().map(|(key, (at, why))| JobOutcome {
            why: Some(Explanation::new(
                WaitReason::Refused,
                format!("the webhook refuses it: {why}"),
            )),
            ..JobOutcome::waiting(JobName::Object(key.name.clone()), Gpus::ZERO, *at)
        })
    }

    /// Whether the queue-name webhook refuses a new object. The refusal is kept.
    pub fn refuses_new(
        &mut self,
        key: &Key,
        document: &Value,
        store: &Store,
        control: &mut Control,
        now: Millis,
    ) -> bool {
        if !self.has_component || store.contains(key) {
            return false;
        }
        let mut object = document.clone();
        mutate(key, None, &mut object, control);
        self.set_refusal(key, self.queue_name_problem(key, &object, store), now);
        self.refusals.contains_key(key)
    }

    /// Runs every webhook on an update, and returns whether it may be stored.
    pub fn allows_update(
        &self,
        key: &Key,
        old: &Value,
        new: &mut Value,
        store: &Store,
        control: &mut Control,
    ) -> bool {
        mutate(key, Some(old), new, control);
        self.queue_name_problem(key, new, store).is_none()
            && (!has_gpu_quota(key, control) || admit_gpu_pod(key, Some(old), new, control).is_ok())
    }

    /// Why the queue-name webhook would not let `object` be stored.
    fn queue_name_problem(&self, key: &Key, object: &Value, store: &Store) -> Option<String> {
        if !self.has_component
            || !queue_name::holds_for(key.kind.group(), key.kind.name())
            || is_from_a_cluster(object)
        {
            return None;
        }
        let stored = |kind, name| store.decode(&Name::global(name).key(kind))?.ok();
        let namespace = stored(Kind::Namespace, &key.name.namespace)?;
        if !namespace.metadata().labels.as_ref().is_some_and(is_managed) {
            return None;
        }
        let Object::KueueComponent(component) = stored(Kind::KueueComponent, COMPONENT)? else {
            return None;
        };
        let old = store.get(key).unwrap_or(&Value::Null);
        queue_name::problem(&component.spec, old, object).map(|it| it.to_string())
    }
}

/// Runs the mutating webhook. A pod that it would refuse is left for admission to stop.
pub fn mutate(key: &Key, old: Option<&Value>, object: &mut Value, control: &mut Control) {
    let (kind, namespace) = (key.kind, &key.name.namespace);
    if !kind.is_job() || is_from_a_cluster(object) || !control.catalog().manages_jobs_in(namespace)
    {
        return;
    }
    match old {
        Some(old) if kind.serving().is_some() => {
            jobs::prepare_edit(kind, old, object, control.configuration());
        }
        Some(_) => {}
        None => {
            let meta = &object["metadata"];
            let may_be_paid_for =
                !meta["ownerReferences"].is_null() || !meta["annotations"][WORKLOAD].is_null();
            let read = may_be_paid_for.then(|| Object::decode(kind, object).ok()).flatten();
            if read.is_none_or(|it| control.payment_for(namespace, &it) == Some(Payment::Own)) {
                let default_queue = control.catalog().default_queue(namespace);
                let class = control.catalog().default_priority_class();
                jobs::prepare(kind, object, control.configuration(), default_queue.as_ref(), class);
            }
        }
    }
}

/// Whether an object is a pod in a namespace that has a GPU quota.
pub fn has_gpu_quota(key: &Key, control: &mut Control) -> bool {
    key.kind == Kind::Pod && control.gpu_rules().quotas.contains_key(&key.name.namespace)
}

/// Whether the pod or template asks for any GPU.
pub fn asks_for_gpus(pod: &Value) -> bool {
    read(pod).is_some_and(|pod| Ask::at_worst(&pod.metadata, pod.spec.as_ref()).is_some())
}

fn read(pod: &Value) -> Option<Box<Pod>> {
    let mut pod = pod.clone();
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    match Object::decode(Kind::Pod, &pod) {
        Ok(Object::Pod(pod)) => Some(pod),
        _ => None,
    }
}

/// Runs both phases of the GPU quota's webhook. Returns whether the pod asks for a GPU, or why
/// it is refused.
pub fn admit_gpu_pod(
    key: &Key,
    old: Option<&Value>,
    new: &mut Value,
    control: &mut Control,
) -> Result<bool, String> {
    let (rules, namespace) = (control.gpu_rules().clone(), &key.name.namespace);
    let Some(pod) = read(new) else { return Ok(false) };
    if old.is_none() {
        rules.prepare(namespace, &pod, new).map_err(|it| it.message)?;
    }
    let (old, pod) = (old.and_then(read), read(new).unwrap_or(pod));
    let claim = rules.claim_for(namespace, old.as_deref(), &pod).map_err(|it| it.message)?;
    match claim.map(|it| {
        control.limits().judge_claim(namespace, pod.metadata.uid.as_deref().unwrap_or(""), &it)
    }) {
        Some(Verdict::Refused(why)) => Err(why),
        _ => Ok(Ask::at_worst(&pod.metadata, pod.spec.as_ref()).is_some()),
    }
}
