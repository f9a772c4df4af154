//! The GPU pods that are in no queue, and wait only for their namespace's quota.

use std::collections::BTreeMap;

use quotum_api::kueue::names::ADMISSION_GATE;
use quotum_control::{Control, Explanation, WaitReason};
use quotum_reconcile::Key;
use quotum_usage::Millis;
use serde_json::Value;

use crate::api_server::{admit_gpu_pod, has_gpu_quota, is_from_a_cluster};
use crate::context::Context;
use crate::measurements::UnfinishedJob;

#[derive(Clone)]
enum PodState {
    Waiting { since: Millis },
    Started,
}

#[derive(Clone, Default)]
pub struct GpuPods {
    /// The state of each pod, until it succeeds.
    states: BTreeMap<Key, PodState>,
    /// The pods whose name another pod has taken since.
    replaced: Vec<UnfinishedJob>,
}

impl GpuPods {
    /// Stores a new pod, unless the webhook refuses it.
    pub fn create(&mut self, key: Key, mut object: Value, context: &mut Context) {
        let is_seen = !is_from_a_cluster(&object) && has_gpu_quota(&key, context.control);
        let verdict = if is_seen {
            admit_gpu_pod(&key, None, &mut object, context.control)
        } else {
            Ok(false)
        };
        context.webhooks.set_refusal(&key, verdict.clone().err());
        let Ok(asks_for_gpus) = verdict else {
            self.states.remove(&key);
            return;
        };
        if asks_for_gpus && !is_queued(&object) {
            let waiting = PodState::Waiting { since: context.clock.now };
            if let Some(old) = self.states.insert(key.clone(), waiting) {
                self.replaced.push(describe(&key, &old, None));
            }
        }
        context.store.create(key.clone(), object, context.clock);
        // The next pod of this instant has to find its room taken.
        if is_seen && let Some(Ok(pod)) = context.store.decode(&key) {
            context.control.observe(&pod, None);
        }
    }

    pub fn start(&mut self, key: &Key, context: &mut Context) {
        if let Some(state) = self.states.get_mut(key)
            && let PodState::Waiting { since } = std::mem::replace(state, PodState::Started)
        {
            context.measurements.count_wait(None, context.clock.now - since);
        }
    }

    pub fn finish(&mut self, key: &Key, context: &mut Context) {
        if self.states.remove(key).is_some() {
            context.measurements.finish_unqueued_pod();
        }
    }

    /// Stops counting a pod that never started, because its Job is counted in its place.
    pub fn forget_if_waiting(&mut self, key: &Key) {
        if let Some(PodState::Waiting { .. }) = self.states.get(key) {
            self.states.remove(key);
        }
    }

    pub fn running(&self) -> impl Iterator<Item = &Key> {
        self.states.iter().filter(|(_, it)| matches!(it, PodState::Started)).map(|(key, _)| key)
    }

    pub fn unfinished(&self, control: &Control) -> impl Iterator<Item = UnfinishedJob> {
        let present = self.states.iter().map(|(key, state)| {
            describe(key, state, control.limits().explain_gated_pod(&key.name))
        });
        self.replaced.iter().cloned().chain(present)
    }
}

fn describe(key: &Key, state: &PodState, why_gated: Option<Explanation>) -> UnfinishedJob {
    let never_started = match state {
        PodState::Started => None,
        PodState::Waiting { .. } => why_gated.or(Some(Explanation::new(
            WaitReason::GpuQuota { never_fits: false },
            "deleted while waiting",
        ))),
    };
    UnfinishedJob { name: key.name.to_string(), queue: None, never_started }
}

fn is_queued(pod: &Value) -> bool {
    pod["spec"]["schedulingGates"]
        .as_array()
        .is_some_and(|all| all.iter().any(|it| it["name"] == ADMISSION_GATE))
}
