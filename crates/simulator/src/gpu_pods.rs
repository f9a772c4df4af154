//! What the GPU quota's webhook does to pods, and what becomes of those that are in no queue.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use quotum_api::kueue::names::ADMISSION_GATE;
use quotum_api::tensor_fusion::{Ask, Verdict};
use quotum_api::{Kind, Object};
use quotum_control::{Control, Explanation, WaitReason};
use quotum_reconcile::Key;
use quotum_usage::Millis;
use serde_json::Value;

use crate::api_server::is_from_a_cluster;
use crate::owners::Context;
use crate::summary::Unfinished;

enum Fate {
    Waiting { since: Millis },
    Started,
    Refused(String),
}

#[derive(Default)]
pub struct GpuPods {
    /// Until they succeed.
    fates: BTreeMap<Key, Fate>,
    /// Those whose name another pod has taken since.
    replaced: Vec<Unfinished>,
}

impl GpuPods {
    /// Stores a new pod, unless the webhook refuses it.
    pub fn create(&mut self, key: Key, mut object: Value, context: &mut Context) {
        let is_seen = !is_from_a_cluster(&object) && has_quota(&key, context.control);
        match is_seen.then(|| admit(&key, None, &mut object, context.control)) {
            Some(Err(why)) => {
                self.fates.insert(key, Fate::Refused(why));
                return;
            }
            Some(Ok(true)) if !is_queued(&object) => {
                let old =
                    self.fates.insert(key.clone(), Fate::Waiting { since: context.clock.now });
                let old = old.filter(|it| !matches!(it, Fate::Refused(_)));
                self.replaced.extend(old.map(|fate| describe(&key, &fate, None)));
            }
            _ => {}
        }
        context.store.create(key.clone(), object, context.clock);
        // The next pod of this instant has to find its room taken.
        if let Some(Ok(pod)) = context.store.decode(&key).filter(|_| is_seen) {
            context.control.observe(&pod, None);
        }
    }

    pub fn start(&mut self, key: &Key, context: &mut Context) {
        if let Some(fate) = self.fates.get_mut(key)
            && let Fate::Waiting { since } = std::mem::replace(fate, Fate::Started)
        {
            context.measurements.count_wait(None, context.clock.now - since);
        }
    }

    pub fn finish(&mut self, key: &Key, context: &mut Context) {
        if self.fates.remove(key).is_some() {
            context.measurements.finish_unqueued_pod();
        }
    }

    pub fn running(&self) -> impl Iterator<Item = &Key> {
        self.fates.iter().filter(|(_, it)| matches!(it, Fate::Started)).map(|(key, _)| key)
    }

    /// For the verdict of another webhook on a new object of any kind.
    pub fn set_refusal(&mut self, key: &Key, why: Option<String>) {
        match why {
            Some(why) => _ = self.fates.insert(key.clone(), Fate::Refused(why)),
            None if self.refusal(key).is_some() => _ = self.fates.remove(key),
            None => {}
        }
    }

    pub fn refusal(&self, key: &Key) -> Option<&str> {
        if let Fate::Refused(why) = self.fates.get(key)? { Some(why) } else { None }
    }

    pub fn unfinished(&self, control: &Control) -> impl Iterator<Item = Unfinished> {
        let present = self
            .fates
            .iter()
            .map(|(key, fate)| describe(key, fate, control.limits().explain_gated_pod(&key.name)));
        self.replaced.iter().cloned().chain(present)
    }
}

fn describe(key: &Key, fate: &Fate, why_gated: Option<Explanation>) -> Unfinished {
    let never_started = match fate {
        Fate::Started => None,
        Fate::Refused(why) => {
            Some(Explanation::new(WaitReason::Refused, format!("refused: {why}")))
        }
        Fate::Waiting { .. } => why_gated.or(Some(Explanation::new(
            WaitReason::GpuQuota { never_fits: false },
            "deleted while waiting",
        ))),
    };
    Unfinished { name: key.name.to_string(), queue: None, never_started }
}

fn is_queued(pod: &Value) -> bool {
    pod["spec"]["schedulingGates"]
        .as_array()
        .is_some_and(|all| all.iter().any(|it| it["name"] == ADMISSION_GATE))
}

pub fn has_quota(key: &Key, control: &mut Control) -> bool {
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

/// Both phases of admission. Returns whether the pod asks for a GPU, or why it is refused.
pub fn admit(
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
