//! The ClusterQueue that each LocalQueue feeds, for a pod whose admission was never seen.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use quotum_api::meta::selects;
use quotum_api::{Kind, Object};
use quotum_reconcile::{Key, Name};

#[derive(Clone, Default)]
pub(super) struct LocalQueues {
    targets: HashMap<Name, Arc<str>>,
    /// The namespace selector of each ClusterQueue that has one. Without one, it admits nothing.
    selectors: HashMap<Arc<str>, LabelSelector>,
    namespace_labels: HashMap<Arc<str>, BTreeMap<String, String>>,
}

impl LocalQueues {
    /// Takes in an object, or its deletion.
    pub fn set(&mut self, Key { kind, name }: &Key, object: Option<&Object>) {
        match kind {
            Kind::LocalQueue => _ = self.targets.remove(name),
            Kind::ClusterQueue => _ = self.selectors.remove(&name.name),
            Kind::Namespace => _ = self.namespace_labels.remove(&name.name),
            _ => {}
        }
        match object {
            Some(Object::LocalQueue(it)) => {
                self.targets.insert(name.clone(), it.spec.cluster_queue.as_str().into());
            }
            Some(Object::ClusterQueue(it)) => {
                let selector = it.spec.namespace_selector.clone();
                self.selectors.extend(selector.map(|it| (name.name.clone(), it)));
            }
            Some(Object::Namespace(it)) => {
                let labels = it.metadata.labels.clone().unwrap_or_default();
                self.namespace_labels.insert(name.name.clone(), labels);
            }
            _ => {}
        }
    }

    /// A LocalQueue's ClusterQueue, if that admits the namespace. Otherwise a tenant could bill any queue.
    pub fn fed_by(&self, local_queue: &Name) -> Option<&Arc<str>> {
        let queue = self.targets.get(local_queue)?;
        let labels = self.namespace_labels.get(&local_queue.namespace);
        let label = |key: &str| Some(labels?.get(key)?.as_str());
        selects(self.selectors.get(queue)?, label).then_some(queue)
    }
}
