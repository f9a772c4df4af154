//! Applying a manifest, as `kubectl apply` would.

use std::sync::Arc;

use foldhash::HashMap;
use quotum_api::merge_patch;
use quotum_api::{Kind, Object};
use quotum_reconcile::{Key, Name};
use serde_json::Value;

use crate::context::Context;
use crate::stand_ins::jobs::{JobControllers, Timing};
use crate::{Error, api_server};

/// What `kubectl apply` has to remember in order to patch an object.
#[derive(Clone, Default)]
pub struct Kubectl {
    /// The last document that was applied to each object, as JSON.
    applied: HashMap<Key, Arc<str>>,
}

impl Kubectl {
    /// Creates or patches an object, unless a webhook refuses. A namespace is made if it is
    /// missing.
    pub fn apply(
        &mut self,
        key: Key,
        document: Value,
        timing: Timing,
        jobs: &mut JobControllers,
        context: &mut Context,
    ) -> Result<(), Error> {
        let namespace = Name::global(&key.name.namespace).key(Kind::Namespace);
        if key.kind.is_namespaced() && !context.store.contains(&namespace) {
            let mut implied = api_server::namespace(&key.name.namespace);
            api_server::fill_defaults(Kind::Namespace, &mut implied);
            self.apply(namespace, implied, Timing::default(), jobs, context)?;
        }
        if context.webhooks.refuses_new(
            &key,
            &document,
            context.store,
            context.control,
            context.clock.now,
        ) {
            return Ok(());
        }
        jobs.adopt(&key, &document, timing, context);
        match self.applied.insert(key.clone(), document.to_string().into()) {
            Some(earlier) if context.store.contains(&key) => {
                patch(
                    &key,
                    &serde_json::from_str(&earlier).unwrap_or_default(),
                    &document,
                    context,
                );
            }
            _ => create(key.clone(), document, jobs, context),
        }
        // An object that was being deleted may be gone at once.
        if context.webhooks.reads(key.kind) && context.store.contains(&key) {
            let object = Object::decode(key.kind, &context.store.copy(&key));
            context.control.observe(&object.map_err(|it| Error::Undecodable(key, it))?, None);
        }
        Ok(())
    }
}

fn create(key: Key, mut object: Value, jobs: &mut JobControllers, context: &mut Context) {
    api_server::mutate(&key, None, &mut object, context.control);
    match key.kind {
        Kind::Pod => jobs.create_pod(key, object, context),
        _ => context.store.create(key, object, context.clock),
    }
}

fn patch(key: &Key, earlier: &Value, document: &Value, context: &mut Context) {
    let Some(old) = context.store.get(key) else {
        return debug_assert!(false, "{key} is patched, and does not exist");
    };
    let mut new = old.clone();
    json_patch::merge(&mut new, &api_server::patch_between(key.kind, earlier, document));
    api_server::undo_cuts(key.kind, &mut new, document);
    new["metadata"]["resourceVersion"] = document["metadata"]["resourceVersion"].clone();
    update(key, new, context);
}

/// Applies a JSON merge patch to an object, as `kubectl patch` would.
pub fn edit(key: &Key, patch: &Value, context: &mut Context) {
    let mut new = context.store.copy(key);
    json_patch::merge(&mut new, patch);
    update(key, new, context);
}

fn update(key: &Key, mut new: Value, context: &mut Context) {
    let Some(old) = context.store.get(key) else { return };
    if context.webhooks.allows_update(key, old, &mut new, context.store, context.control) {
        let patch = merge_patch::between(old, &new);
        context.store.patch(key, patch, context.clock);
    }
}
