//! What metrics need to know of objects beyond their counts: custom labels, and which have been left out or deleted.

use foldhash::{HashMap, HashSet};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::config::{Configuration, SourceKind};
use quotum_api::meta::{label, selects};
use quotum_api::{Kind, Object};
use quotum_reconcile::{Key, Name};

#[derive(Clone, Default)]
pub struct MetricSubjects {
    /// The values of each object's custom labels, in the order of the configuration.
    values: HashMap<Key, Vec<String>>,
    /// The LocalQueues that `localQueueSelector` leaves out.
    unselected: HashSet<Name>,
    /// The queues and cohorts that have been deleted. Absent unless somebody takes them.
    deleted: Option<Vec<Key>>,
}

impl MetricSubjects {
    /// Takes in an object, or its deletion.
    pub(crate) fn set(
        &mut self,
        key: &Key,
        object: Option<&Object>,
        configuration: &Configuration,
    ) {
        let Some(source) = source_kind(key.kind) else { return };
        let Some(meta) = object.map(Object::metadata) else { return self.remove(key) };
        let values = values_of(meta, source, configuration);
        if !values.is_empty() {
            self.values.insert(key.clone(), values);
        }
        if let (Kind::LocalQueue, Some(selector)) =
            (key.kind, &configuration.metrics.local_queue_metrics.local_queue_selector)
        {
            match selects(selector, |it| label(meta, it)) {
                true => self.unselected.remove(&key.name),
                false => self.unselected.insert(key.name.clone()),
            };
        }
    }

    fn remove(&mut self, key: &Key) {
        self.values.remove(key);
        if key.kind == Kind::LocalQueue {
            self.unselected.remove(&key.name);
        }
        if let Some(deleted) = self.deleted.as_mut().filter(|_| key.kind != Kind::Workload) {
            deleted.push(key.clone());
        }
    }

    /// The queues and cohorts that have been deleted since the last call.
    pub(crate) fn take_deleted(&mut self) -> Vec<Key> {
        self.deleted.replace(Vec::new()).unwrap_or_default()
    }

    pub fn is_selected(&self, local_queue: &Name) -> bool {
        !self.unselected.contains(local_queue)
    }

    /// An object's custom labels, under their names on the page. A cohort without an object has empty values.
    pub fn custom_labels(&self, key: &Key, configuration: &Configuration) -> Vec<(String, String)> {
        let labels =
            source_kind(key.kind).into_iter().flat_map(|it| configuration.custom_labels(it));
        let values = self
            .values
            .get(key)
            .into_iter()
            .flatten()
            .cloned()
            .chain(std::iter::repeat(String::new()));
        labels.map(|it| format!("custom_{}", it.name)).zip(values).collect()
    }
}

fn values_of(meta: &ObjectMeta, source: SourceKind, configuration: &Configuration) -> Vec<String> {
    configuration.custom_labels(source).map(|it| it.value_for(meta).into()).collect()
}

fn source_kind(kind: Kind) -> Option<SourceKind> {
    match kind {
        Kind::Cohort => Some(SourceKind::Cohort),
        Kind::ClusterQueue => Some(SourceKind::ClusterQueue),
        Kind::LocalQueue => Some(SourceKind::LocalQueue),
        Kind::Workload => Some(SourceKind::Workload),
        _ => None,
    }
}
