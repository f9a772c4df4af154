//! Applying the input that is due, as kubectl and the webhooks would.

use quotum_api::{Kind, Object};
use quotum_reconcile::{Change, Key, Name};
use quotum_usage::Millis;
use serde_json::Value;

use super::{Error, Simulation};
use crate::owners::Timing;
use crate::script::{self, Action, ScheduledInput};
use crate::{api_server, gpu_pods};

impl Simulation {
    pub(super) fn arrive(&mut self, at: Millis) -> Result<(), Error> {
        self.advance(at);
        let (_, rows, mut context) = self.split();
        rows.finish_due(&mut context);
        self.flush()?;
        let mut awaits_queues = self.has_component;
        while let Some(ScheduledInput { key, action, .. }) =
            self.inputs.pop_front_if(|input| input.at <= at)
        {
            // The bootstrap makes its queues before any job looks for one.
            if action.is_submission(key.kind) && std::mem::take(&mut awaits_queues) {
                self.flush()?;
            }

            match action {
                Action::Apply(document, timing) => self.apply(key, document, timing)?,
                Action::Delete => {
                    let (owners, _, mut context) = self.split();
                    owners.delete(&key, &mut context);
                    self.flush()?;
                }
            }
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            self.observe_changes()?;
            self.control.lead();
        }
        self.flush()?;

        self.rows.submit_due(&mut self.control, self.clock);
        Ok(())
    }

    fn apply(&mut self, key: Key, document: Value, timing: Timing) -> Result<(), Error> {
        let namespace = Name::global(&key.name.namespace).key(Kind::Namespace);
        if key.kind.is_namespaced() && self.store.get(&namespace).is_none() {
            let mut implied = api_server::namespace(&key.name.namespace);
            api_server::fill_defaults(Kind::Namespace, &mut implied);
            self.apply(namespace, implied, Timing::default())?;
        }
        if self.refuses_new(&key, &document) {
            return Ok(());
        }
        let (owners, _, context) = self.split();
        owners.adopt(&key, &document, timing, &context);
        let earlier = self.applied.insert(key.clone(), document.to_string());
        match earlier.filter(|_| self.store.contains(&key)) {
            Some(earlier) => {
                let earlier = serde_json::from_str(&earlier).unwrap_or_default();
                let patch = api_server::patch_between(key.kind, &earlier, &document);
                let mut object = self.store.get(&key).cloned().unwrap_or_default();
                json_patch::merge(&mut object, &patch);
                api_server::undo_cuts(key.kind, &mut object, &document);
                object["metadata"]["resourceVersion"] =
                    document["metadata"]["resourceVersion"].clone();
                api_server::mutate(&key, self.store.get(&key), &mut object, &mut self.control);
                let names_no_queue = self.queue_name_refusal(&key, &object).is_some();
                let (old, control) = (self.store.get(&key), &mut self.control);
                if names_no_queue
                    || (gpu_pods::has_quota(&key, control)
                        && gpu_pods::admit(&key, old, &mut object, control).is_err())
                {
                    return Ok(());
                }
                let patch =
                    api_server::difference(self.store.get(&key).unwrap_or(&Value::Null), &object);
                self.store.write(&key, Change::Patch(patch), self.clock);
            }
            None => {
                let mut object = document;
                api_server::mutate(&key, None, &mut object, &mut self.control);
                let (owners, _, mut context) = self.split();
                match key.kind {
                    Kind::Pod => owners.pods.gpu_pods.create(key.clone(), object, &mut context),
                    _ => context.store.create(key.clone(), object, context.clock),
                }
            }
        }
        // One that was being deleted may be gone at once.
        if script::is_seen_by_webhooks(key.kind, self.owners.pods.have_gpu_quota)
            && self.store.contains(&key)
        {
            self.control.observe(&decode(&key, &self.store.copy(&key))?, None);
        }
        Ok(())
    }
}

fn decode(key: &Key, object: &Value) -> Result<Object, Error> {
    Object::decode(key.kind, object).map_err(|error| Error::Undecodable(key.clone(), error))
}
