//! What is kept of an object that the bootstrap may have made, and how it tells whose that is.

use std::collections::BTreeMap;

use quotum_api::annotations::FOLLOWS_HARDWARE;
use quotum_api::kueue::ResourceGroup;
use quotum_api::meta::annotation;
use quotum_api::platform::names::{COMPONENT_LABELS, MANAGED_ANNOTATION};
use quotum_api::{Kind, Object, Quantity};
use quotum_reconcile::{Change, Key, Name};
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use crate::Draft;

/// The annotation with a digest of the spec that was last written.
const DIGEST: &str = "quotum.dev/bootstrap-digest";
/// The annotation with the generation that the last write led to. The operator's CRD may prune or default that spec.
const GENERATION: &str = "quotum.dev/bootstrap-generation";

/// Who maintains an object.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Maintainer {
    Bootstrap,
    /// A person has just changed the object, and it still has the bootstrap's annotations.
    Editor,
    Person,
}

#[derive(Clone, PartialEq)]
pub(super) struct Record {
    pub maintainer: Maintainer,
    pub is_deleting: bool,
    /// The objects that this one refers to.
    pub refers_to: Vec<Key>,
    /// Whether the object cannot be edited and has to be replaced, as is so for a flavor with a Topology.
    pub is_frozen: bool,
    pub follows_hardware: bool,
    written: String,
    actual: String,
    generation: i64,
    /// Its quotas, by flavor and resource.
    quotas: BTreeMap<(String, String), Quantity>,
}

impl Record {
    pub fn of(object: &Object) -> Option<Self> {
        let key = |kind, name: &String| Name::global(name).key(kind);
        let (mut spec, refers_to, groups): (_, Vec<_>, &[ResourceGroup]) = match object {
            Object::Topology(it) => (json!(it.spec), Vec::new(), &[]),
            Object::OperatorConfig(it) => (json!(it.spec), Vec::new(), &[]),
            Object::ResourceFlavor(it) => {
                let topology = it.spec.topology_name.iter().map(|it| key(Kind::Topology, it));
                (json!(it.spec), topology.collect(), &[])
            }
            Object::Cohort(it) => {
                let parent = it.spec.parent_name.iter().map(|it| key(Kind::Cohort, it));
                (json!(it.spec), parent.collect(), &it.spec.resource_groups)
            }
            Object::ClusterQueue(it) => {
                let cohort = it.spec.cohort_name.iter().map(|it| key(Kind::Cohort, it));
                (json!(it.spec), cohort.collect(), &it.spec.resource_groups)
            }
            Object::LocalQueue(it) => {
                let spec = json!(it.spec);
                let queue = spec["clusterQueue"].as_str().map(Name::global);
                (spec, queue.iter().map(|it| it.key(Kind::ClusterQueue)).collect(), &[])
            }
            _ => return None,
        };
        spec.sort_all_objects();
        let digest = Sha1::digest(spec.to_string());
        let actual: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let (meta, flavors) = (object.metadata(), groups.iter().flat_map(|it| &it.flavors));
        let (written, generation) = (annotation(meta, DIGEST), meta.generation.unwrap_or(1));
        let led_to = annotation(meta, GENERATION).and_then(|it| it.parse::<i64>().ok());
        let is_as_written = written == Some(&actual) || led_to.is_some_and(|it| generation <= it);
        let quotas = flavors.clone().flat_map(|flavor| {
            let all = flavor.resources.iter();
            all.map(|it| ((flavor.name.clone(), it.name.clone()), it.nominal_quota))
        });
        Some(Self {
            maintainer: match written {
                None => Maintainer::Person,
                _ if is_as_written && !is_hands_off(object) => Maintainer::Bootstrap,
                _ => Maintainer::Editor,
            },
            is_deleting: meta.deletion_timestamp.is_some(),
            is_frozen: !spec["topologyName"].is_null(),
            follows_hardware: annotation(meta, FOLLOWS_HARDWARE).is_some(),
            quotas: quotas.collect(),
            refers_to: flavors
                .map(|it| key(Kind::ResourceFlavor, &it.name))
                .chain(refers_to)
                .collect(),
            written: written.unwrap_or_default().into(),
            actual,
            generation,
        })
    }
}

pub(super) fn is_hands_off(object: &Object) -> bool {
    annotation(object.metadata(), MANAGED_ANNOTATION) == Some("false")
}

pub(super) fn component_labels() -> Value {
    COMPONENT_LABELS.into_iter().collect()
}

/// Removes the bootstrap's annotations, so that the object stays a person's even if the edit is undone.
pub(super) fn hand_over() -> Change {
    let marks = json!({DIGEST: null, GENERATION: null, FOLLOWS_HARDWARE: null, MANAGED_ANNOTATION: "false"});
    Change::Patch(json!({"metadata": {"annotations": marks}}))
}

pub(super) fn set_follows_hardware(follows: bool) -> Change {
    Change::Patch(
        json!({"metadata": {"annotations": {FOLLOWS_HARDWARE: follows.then_some("true")}}}),
    )
}

/// An object as it should be.
#[derive(Clone, PartialEq)]
pub(super) struct Wanted {
    kind: Kind,
    value: Value,
    record: Record,
}

impl Wanted {
    pub fn of(draft: &Draft) -> Option<Self> {
        let (kind, mut value) = (draft.kind, draft.as_stored().ok()?);
        value["metadata"]["labels"] = component_labels();
        Some(Self { record: Record::of(&Object::decode(kind, &value).ok()?)?, kind, value })
    }

    pub fn is_met_by(&self, record: &Record) -> bool {
        record.written == self.record.actual
    }

    pub fn shrinks(&self, record: &Record) -> bool {
        record.quotas.iter().any(|(of, had)| self.record.quotas.get(of).is_none_or(|it| it < had))
    }

    pub fn create(&self) -> Change {
        let mut object = self.value.clone();
        object["metadata"]["annotations"] = self.marks(1).collect();
        Change::Create(object)
    }

    pub fn update(&self, record: &Record) -> Change {
        let set = |path: String, value: Value| json!({"op": "add", "path": path, "value": value});
        let marks = self.marks(record.generation.saturating_add(1)).map(|(key, value)| {
            set(format!("/metadata/annotations/{}", key.replace('/', "~1")), value.into())
        });
        Change::Operations(marks.chain([set("/spec".into(), self.value["spec"].clone())]).collect())
    }

    fn marks(&self, generation: i64) -> impl Iterator<Item = (&'static str, String)> {
        let special = match self.kind {
            Kind::ClusterQueue => Some((FOLLOWS_HARDWARE, "true".into())),
            Kind::OperatorConfig => Some((GENERATION, generation.to_string())),
            _ => None,
        };
        special.into_iter().chain([(DIGEST, self.record.actual.clone())])
    }
}
