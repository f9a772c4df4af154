//! What a `Kueue` component means for a run.

use quotum_api::platform::names::COMPONENT;
use quotum_api::platform::{is_managed, queue_name};
use quotum_api::{Kind, Object};
use quotum_reconcile::{Key, Name};
use serde_json::Value;

use super::Simulation;
use crate::api_server;

impl Simulation {
    /// The objects of a kind, as the cluster would hold them now.
    pub fn decoded(&self, kind: Kind) -> impl Iterator<Item = Object> {
        let keys = self.store.by_kind_and_arrival().into_iter().filter(move |it| it.kind == kind);
        keys.filter_map(|key| self.store.decode(key)?.ok())
    }

    /// A real cluster whose component is `Unmanaged` has a Kueue, whose part control has to play
    /// if questions about that cluster are to have answers.
    pub(super) fn concerns_control(&self, key: &Key) -> bool {
        match key.kind {
            Kind::Node => self.admits,
            Kind::KueueComponent => {
                !self.store.get(key).is_some_and(|it| self.store.is_from_elsewhere(it))
            }
            _ => true,
        }
    }

    /// Whether the queue-name webhook refuses a new object. The summary will then say so.
    pub(super) fn refuses_new(&mut self, key: &Key, document: &Value) -> bool {
        if !self.has_component || self.store.contains(key) {
            return false;
        }
        let mut object = document.clone();
        api_server::mutate(key, None, &mut object, &mut self.control);
        let refusal = self.queue_name_refusal(key, &object);
        self.owners.pods.gpu_pods.set_refusal(key, refusal.clone());
        refusal.is_some()
    }

    /// `object` is what would be stored.
    pub(super) fn queue_name_refusal(&self, key: &Key, object: &Value) -> Option<String> {
        let stored = |kind, name| self.store.decode(&Name::global(name).key(kind))?.ok();
        let is_checked = self.has_component
            && queue_name::holds_for(key.kind.group(), key.kind.name())
            && !api_server::is_from_a_cluster(object)
            && stored(Kind::Namespace, &key.name.namespace)?
                .metadata()
                .labels
                .as_ref()
                .is_some_and(is_managed);
        let component = is_checked.then(|| stored(Kind::KueueComponent, COMPONENT))??;
        let Object::KueueComponent(component) = component else { return None };
        let old = self.store.get(key).unwrap_or(&Value::Null);
        queue_name::problem(&component.spec, old, object).map(|it| it.to_string())
    }
}
