//! Reading what can be read of an object that does not decode.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::object::{drop_nulls, without_position};
use crate::{FieldPath, Kind, Object, Problem, Step, mokka};

/// How many bad fields are removed one by one. After that, only the metadata and the status are kept.
const MAX_REMOVALS: usize = 64;
const MAX_DEPTH: usize = 32;

impl Object {
    /// Decodes without the fields that stand in the way, and says which was the first. What is
    /// left still shows the quota that a Workload holds, or the cohort that a queue draws on.
    pub fn salvage(kind: Kind, json: &str) -> Option<(Object, Option<Problem>)> {
        let mut value = shallow(serde_json::from_str(json).ok()?, MAX_DEPTH);
        drop_nulls(&mut value);
        let mut problem = None;
        for _ in 0..MAX_REMOVALS {
            let text = value.to_string();
            let error = match Object::read(kind, &text) {
                Ok(object) => return Some((object, problem)),
                Err(error) => error,
            };
            let path = path_at(&text, error.column(), FieldPath::root());
            problem.get_or_insert_with(|| {
                Problem::new(path.clone(), without_position(error).to_string())
            });
            if remove(&mut value, &path).is_none() {
                break;
            }
        }
        let mut spec = bare_spec(kind);
        spec["cohortName"] = value["spec"]["cohortName"].as_str().unwrap_or_default().into();
        let mut bare =
            json!({"metadata": value["metadata"], "spec": spec, "value": 0, "handler": ""});
        let without_status = Object::read(kind, &bare.to_string()).ok()?;
        bare["status"] = value["status"].take();
        Some((Object::read(kind, &bare.to_string()).unwrap_or(without_status), problem))
    }
}

/// The JSON without what is nested deeper than `depth`, since the server takes deeper nesting than the decoder does.
fn shallow(json: &RawValue, depth: usize) -> Value {
    let (text, child) = (json.get(), |it| shallow(it, depth - 1));
    let value = match text.as_bytes().first() {
        Some(b'{' | b'[') if depth == 0 => Ok(Value::Null),
        Some(b'{') => serde_json::from_str::<BTreeMap<String, &RawValue>>(text)
            .map(|fields| fields.into_iter().map(|(key, it)| (key, child(it))).collect()),
        Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(text)
            .map(|it| it.into_iter().map(child).collect()),
        _ => serde_json::from_str(text),
    };
    value.unwrap_or_default()
}

/// A spec with only the fields that a kind cannot do without.
fn bare_spec(kind: Kind) -> Value {
    match kind {
        Kind::SgpuRackProfile => json!(mokka::ProfileSpec::default()),
        Kind::SgpuInventory => json!(mokka::InventorySpec::default()),
        Kind::SgpuRack => json!(mokka::RackSpec::default()),
        Kind::SgpuRuntimePolicy => json!(mokka::PolicySpec::default()),
        Kind::QuotaGrant => {
            let epoch = jiff::Timestamp::UNIX_EPOCH.to_string();
            json!({"clusterQueue": "", "start": epoch, "end": epoch, "resources": []})
        }
        _ => json!({"levels": [], "controllerName": "", "template": {}, "limits": []}),
    }
}

/// The path of the innermost value that reaches this byte of the text.
pub(crate) fn path_at(json: &str, offset: usize, path: FieldPath) -> FieldPath {
    let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(json).unwrap_or_default();
    let items = serde_json::from_str::<Vec<&RawValue>>(json).unwrap_or_default();
    let fields = fields.into_iter().map(|(key, child)| (path.clone().key(&key), child));
    let items = items.into_iter().enumerate().map(|(at, child)| (path.clone().index(at), child));
    let inner = fields.chain(items).find_map(|(path, child)| {
        let within = offset.checked_sub(child.get().as_ptr().addr() - json.as_ptr().addr())?;
        (within <= child.get().len()).then(|| path_at(child.get(), within, path))
    });
    inner.unwrap_or(path)
}

fn remove(mut value: &mut Value, path: &FieldPath) -> Option<Value> {
    let (last, parents) = path.steps().split_last()?;
    for step in parents {
        value = match step {
            Step::Key(key) => value.get_mut(key)?,
            Step::Index(index) => value.get_mut(index)?,
        };
    }
    match last {
        Step::Key(key) => value.as_object_mut()?.remove(key),
        Step::Index(index) => Some(value.as_array_mut()?.remove(*index)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workload_keeps_its_admission() {
        [1, 100].into_iter().for_each(keeps_its_admission);
    }

    fn keeps_its_admission(bad_ports: usize) {
        let container =
            json!({"name": "main", "ports": vec![json!({"containerPort": 1u64 << 40}); bad_ports]});
        let deep = (0..200).fold(json!({}), |inner, _| json!({"f:a": inner}));
        let workload = json!({
            "metadata": {"name": "w", "managedFields": [{"fieldsV1": deep}]},
            "spec": {"podSets": [{"template": {"spec": {"containers": [container]}}}]},
            "status": {"admission": {"clusterQueue": "q", "podSetAssignments": []}},
        });
        let Some((Object::Workload(read), Some(problem))) =
            Object::salvage(Kind::Workload, &workload.to_string())
        else {
            panic!("it should be read, with a problem");
        };
        let path = problem.path.to_string();
        assert!(path.starts_with("spec.podSets[0].template.spec.containers[0].ports[0]"), "{path}");
        assert_eq!(read.status.admission.unwrap().cluster_queue, "q");
        assert_eq!(read.spec.pod_sets.len(), usize::from(bad_ports == 1));
    }

    #[test]
    fn every_kind_can_do_with_metadata_alone() {
        for kind in Kind::ALL {
            let object = json!({"metadata": {"name": "x"}, "spec": 1, "status": 1, "value": ""});
            assert!(Object::salvage(kind, &object.to_string()).is_some(), "{kind}");
        }
    }
}
