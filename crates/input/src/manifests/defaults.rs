//! The queues that a `Kueue` component will make, which other objects may name.

use std::collections::BTreeMap;

use quotum_api::kueue::names::DEFAULT_LOCAL_QUEUE;
use quotum_api::platform::is_managed;
use quotum_api::platform::names::{AMD_FLAVOR, DEFAULT_FLAVOR, NVIDIA_FLAVOR};
use quotum_api::{Kind, Object};
use quotum_bootstrap::Settings;

use super::Manifest;
use crate::Scenario;
use crate::declared::Declared;

/// A LocalQueue that no manifest declares.
#[derive(Clone, Debug, PartialEq)]
pub struct DefaultQueue {
    pub namespace: String,
    pub name: String,
    pub cluster_queue: String,
}

impl Scenario {
    /// The default LocalQueues that exist at any moment of the run.
    pub fn default_queues(&self) -> Vec<DefaultQueue> {
        let mut queues = Vec::new();
        for settings in settings(&self.manifests) {
            for namespace in self.manifests.iter().filter(|it| it.kind == Kind::Namespace) {
                let meta = &namespace.value["metadata"];
                let labels: BTreeMap<_, _> =
                    serde_json::from_value(meta["labels"].clone()).unwrap_or_default();
                let namespace = meta["name"].as_str().unwrap_or_default();
                let queue = settings.queue_for(namespace, &labels).filter(|_| is_managed(&labels));
                queues.extend(queue.map(|queue| DefaultQueue {
                    namespace: namespace.into(),
                    name: settings.local_queue.clone(),
                    cluster_queue: queue.into(),
                }));
            }
        }
        queues
    }
}

fn settings(manifests: &[Manifest]) -> impl Iterator<Item = Settings> {
    let components = manifests.iter().filter(|it| it.kind == Kind::KueueComponent);
    components.filter_map(|it| match Object::decode(it.kind, &it.value) {
        Ok(Object::KueueComponent(it)) if it.spec.is_active() => Settings::of(&it).ok(),
        _ => None,
    })
}

/// Declares the queues and flavors that the bootstrap will make. Returns the namespaces whose jobs need not name a
/// queue.
pub(super) fn declare(scenario: &Scenario, declared: &mut Declared<'_>) -> Vec<String> {
    for settings in settings(&scenario.manifests) {
        settings.queue_names().for_each(|name| declared.add(Kind::ClusterQueue, "", name));
        for flavor in [DEFAULT_FLAVOR, NVIDIA_FLAVOR, AMD_FLAVOR] {
            declared.add(Kind::ResourceFlavor, "", flavor);
        }
    }
    let queues = scenario.default_queues();
    queues.iter().for_each(|it| declared.add(Kind::LocalQueue, &it.namespace, &it.name));
    queues.into_iter().filter(|it| it.name == DEFAULT_LOCAL_QUEUE).map(|it| it.namespace).collect()
}
