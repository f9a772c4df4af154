//! What the webhooks do to the writes of users and of Kubernetes.

use quotum_api::jobs::{self, DefaultQueue, Payment};
use quotum_api::{Kind, Object, validate, validate_queued_pod, validate_update};
use quotum_reconcile::{Change, Key};
use serde_json::{Value, json};

use super::Storm;
use super::audit::is_labelled;
use super::server::{items, key_of};

fn read(kind: Kind, object: &Value) -> Object {
    Object::decode(kind, object).expect("it decodes")
}

impl Storm {
    /// Sends a change through the webhooks, and returns whether it was let in. The webhook that fails open is missed
    /// with probability `outage`.
    pub fn submit(&mut self, key: &Key, change: Change, outage: f32) -> bool {
        let change = match change {
            Change::Create(object) if key.kind.is_job() => {
                self.admit(object, outage).map(Change::Create)
            }
            Change::Patch(patch) if key.kind.is_job() => {
                self.admit_edit(key, patch).map(Change::Patch)
            }
            change => Some(change),
        };
        change.map(|it| self.server.change(key, it)).is_some()
    }

    fn admit(&mut self, mut object: Value, outage: f32) -> Option<Value> {
        let (kind, meta) = (key_of(&object).kind, &object["metadata"]);
        let is_of_a_server =
            meta["annotations"].get("kueue.x-k8s.io/pod-suspending-parent").is_some();
        let is_seen = is_labelled(&object) || is_of_a_server || self.rng.f32() >= outage;
        let is_claimed = meta.get("ownerReferences").is_some()
            || meta["annotations"].get("kueue.x-k8s.io/workload").is_some();
        let payment = match self.replicas[0].control() {
            _ if !is_seen => Payment::ByOwner,
            Some(control) if is_claimed && !is_of_a_server => {
                control.payment_for("default", &read(kind, &object))?
            }
            None if outage == 0.0 && is_claimed => return None,
            None if meta["ownerReferences"][0]["kind"] == "Job" => Payment::ByOwner,
            _ => Payment::Own,
        };
        let default_queue =
            self.users.features.tenants.then(|| DefaultQueue::All("default".into()));
        match payment {
            Payment::Own => {
                jobs::prepare(
                    kind,
                    &mut object,
                    &self.users.configuration,
                    default_queue.as_ref(),
                    None,
                );
            }
            Payment::ByOwner => {}
            Payment::Refused(_) => return None,
        }
        if self.users.features.gpu_quota && kind == Kind::Pod {
            let gates = items(&object["spec"]["schedulingGates"]).iter().cloned();
            object["spec"]["schedulingGates"] =
                gates.chain([json!({"name": "quotum.dev/gpu-quota"})]).collect();
        }
        (!is_labelled(&object) || validate(&read(kind, &object)).is_empty()).then_some(object)
    }

    fn admit_edit(&self, key: &Key, patch: Value) -> Option<Value> {
        let old = self.server.get(key)?;
        let mut new = old.clone();
        json_patch::merge(&mut new, &patch);
        let mut problems = Vec::new();
        if is_labelled(old) || is_labelled(&new) {
            problems = validate_update(
                &read(key.kind, old),
                &read(key.kind, &new),
                &self.users.configuration,
            );
        }
        if key.kind == Kind::Pod {
            problems.extend(validate_queued_pod(old, &new));
        }
        let drops_queue = is_labelled(old) && !is_labelled(&new);
        (problems.is_empty() && !drops_queue).then_some(patch)
    }
}
