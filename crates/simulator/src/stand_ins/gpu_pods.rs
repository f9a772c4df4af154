//! The GPU pods that are in no queue, and wait only for their namespace's quota.

use std::collections::BTreeMap;

use quotum_api::kueue::names::ADMISSION_GATE;
use quotum_control::{Control, Explanation, WaitReason};
use quotum_ledger::Gpus;
use quotum_reconcile::Key;
use serde_json::Value;

use super::job_pods::milli_gpus;
use crate::api_server::{admit_gpu_pod, has_gpu_quota, is_from_a_cluster};
use crate::context::Context;
use crate::measurements::{Fate, JobName, JobOutcome};

#[derive(Clone, Default)]
pub struct GpuPods {
    /// Each pod, until it succeeds.
    present: BTreeMap<Key, JobOutcome>,
    /// The pods that have succeeded, or whose name another pod has taken since.
    ended: Vec<JobOutcome>,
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
        context.webhooks.set_refusal(&key, verdict.clone().err(), context.clock.now);
        let Ok(asks_for_gpus) = verdict else {
            self.present.remove(&key);
            return;
        };
        if asks_for_gpus && !is_queued(&object) {
            let (gpus, now) = (Gpus::from_milli(milli_gpus(&object["spec"])), context.clock.now);
            let waiting = JobOutcome::waiting(JobName::Object(key.name.clone()), gpus, now);
            let replaced = self.present.insert(key.clone(), waiting);
            self.ended.extend(replaced.map(|it| with_reason(it, None).deleted(now)));
        }
        context.store.create(key.clone(), object, context.clock);
        // The next pod of this instant has to find its room taken.
        if is_seen && let Some(Ok(pod)) = context.store.decode(&key) {
            context.control.observe(&pod, None);
        }
    }

    pub fn start(&mut self, key: &Key, context: &mut Context) {
        if let Some(pod) = self.present.get_mut(key).filter(|it| it.kept_since.is_none()) {
            let now = Some(context.clock.now);
            (pod.fate, pod.history.first_start, pod.kept_since) = (Fate::Running, now, now);
        }
    }

    pub fn finish(&mut self, key: &Key, context: &mut Context) {
        let finished = |it| JobOutcome { fate: Fate::Finished, end: Some(context.clock.now), ..it };
        self.ended.extend(self.present.remove(key).map(finished));
    }

    /// Notes that a pod is gone.
    pub fn remove(&mut self, key: &Key, context: &mut Context) {
        let deleted = self.present.remove(key);
        self.ended.extend(deleted.map(|it| with_reason(it, None).deleted(context.clock.now)));
    }

    /// Stops counting a pod, because its Job is counted in its place.
    pub fn forget(&mut self, key: &Key) {
        self.present.remove(key);
    }

    pub fn running(&self) -> impl Iterator<Item = &Key> {
        self.present.iter().filter(|(_, it)| it.kept_since.is_some()).map(|(key, _)| key)
    }

    pub fn outcomes(&self, control: &Control) -> impl Iterator<Item = JobOutcome> {
        let present = self.present.iter();
        let present = present.map(|(key, it)| {
            with_reason(it.clone(), control.limits().explain_gated_pod(&key.name))
        });
        self.ended.iter().cloned().chain(present)
    }
}

fn with_reason(pod: JobOutcome, why_gated: Option<Explanation>) -> JobOutcome {
    let in_general = || {
        Explanation::new(
            WaitReason::GpuQuota { never_fits: false },
            "its namespace's GPU quota has no room for it",
        )
    };
    JobOutcome {
        why: pod.kept_since.is_none().then(|| why_gated.unwrap_or_else(in_general)),
        ..pod
    }
}

fn is_queued(pod: &Value) -> bool {
    pod["spec"]["schedulingGates"]
        .as_array()
        .is_some_and(|all| all.iter().any(|it| it["name"] == ADMISSION_GATE))
}
