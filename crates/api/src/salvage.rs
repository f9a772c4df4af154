//! Reading what can be read of an object that does not decode.

use serde_json::{Value, json};
use serde_path_to_error::{Deserializer, Path, Segment, Track};

use crate::object::drop_nulls;
use crate::{Kind, Object};

/// After this many bad fields, only the metadata is kept.
const MAX_REMOVALS: usize = 64;

impl Object {
    /// Decodes without the fields that stand in the way, and says which was the first. What is
    /// left still shows the quota that a Workload holds, or the cohort that a queue draws on.
    pub fn salvage(kind: Kind, json: &str) -> Option<(Object, Option<String>)> {
        let mut value = serde_json::from_str(json).ok()?;
        drop_nulls(&mut value);
        let mut flaw = None;
        for _ in 0..MAX_REMOVALS {
            let mut track = Track::new();
            let error = match Object::read(kind, Deserializer::new(&value, &mut track)) {
                Ok(object) => return Some((object, flaw)),
                Err(error) => error,
            };
            let path = track.path();
            flaw.get_or_insert_with(|| format!("{path}: {error}"));
            if remove(&mut value, &path).is_none() {
                break;
            }
        }
        let bare = json!({"metadata": value["metadata"]});
        Some((Object::read(kind, &bare).ok()?, flaw))
    }
}

fn remove(mut value: &mut Value, path: &Path) -> Option<Value> {
    let mut steps =
        path.iter().filter(|it| matches!(it, Segment::Map { .. } | Segment::Seq { .. }));
    let last = steps.next_back()?;
    for step in steps {
        value = match step {
            Segment::Seq { index } => value.get_mut(index)?,
            key => value.get_mut(key.to_string())?,
        };
    }
    match (value, last) {
        (Value::Array(items), Segment::Seq { index }) => {
            (*index < items.len()).then(|| items.remove(*index))
        }
        (value, key) => value.as_object_mut()?.remove(&key.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workload_keeps_its_admission() {
        let container = json!({"name": "main", "ports": [{"containerPort": 1u64 << 40}]});
        let workload = json!({
            "metadata": {"name": "w"},
            "spec": {"podSets": [{"template": {"spec": {"containers": [container]}}}]},
            "status": {"admission": {"clusterQueue": "q", "podSetAssignments": []}},
        });
        let Some((Object::Workload(read), Some(flaw))) =
            Object::salvage(Kind::Workload, &workload.to_string())
        else {
            panic!("it should be read, with a flaw");
        };
        assert!(flaw.starts_with("spec.podSets[0].template.spec.containers[0].ports[0]"), "{flaw}");
        assert_eq!(read.status.admission.unwrap().cluster_queue, "q");
        assert_eq!(read.spec.pod_sets.len(), 1);
    }

    #[test]
    fn every_kind_can_do_with_metadata_alone() {
        for kind in Kind::ALL {
            let object = json!({"metadata": {"name": "x"}, "spec": 1, "status": 1, "value": ""});
            assert!(Object::salvage(kind, &object.to_string()).is_some(), "{kind}");
        }
    }
}
