//! What is applied and deleted when. The time annotations of `simulate` hold here in real time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use quotum_api::Kind;
use quotum_api::annotations::VIRTUAL_NODES;
use quotum_cluster::Kubectl;
use quotum_input::Manifest;
use serde_json::{Value, json};

/// The verbs of kubectl, in the order in which those of one moment are run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verb {
    Apply,
    /// The verb for an object that has only a `generateName`.
    Create,
    Delete,
}

pub struct Programme(BTreeMap<(Duration, Verb), Vec<Value>>);

impl Programme {
    pub fn new(mut manifests: Vec<Manifest>) -> Self {
        let has = |kind| manifests.iter().any(|it| it.kind == kind);
        let (has_inventory, has_nodes) = (has(Kind::SgpuInventory), has(Kind::Node));
        // The jobs then wait for the queues that it makes.
        let earliest_job = Duration::from_nanos(has(Kind::KueueComponent).into());
        let mut first = namespaces_used_in(&manifests);
        first.extend((!has_inventory).then(starter_fleet));
        let mut steps = BTreeMap::from([((Duration::ZERO, Verb::Apply), first)]);

        // A job is refused, or passed by, if what it names comes after it.
        manifests.sort_by_key(|it| it.kind.is_job());
        for Manifest { kind, mut value, at, delete_at, .. } in manifests {
            let metadata = &mut value["metadata"];
            if kind == Kind::SgpuInventory
                && !has_nodes
                && metadata["annotations"][VIRTUAL_NODES].is_null()
            {
                metadata["annotations"][VIRTUAL_NODES] = json!("true");
            }
            for of_another_cluster in ["uid", "resourceVersion", "managedFields"] {
                metadata.as_object_mut().map(|it| it.remove(of_another_cluster));
            }
            let verb = if metadata["name"].is_null() { Verb::Create } else { Verb::Apply };
            let earliest = if kind.is_job() { earliest_job } else { Duration::ZERO };
            if let Some(at) = delete_at {
                steps
                    .entry((at.unsigned_abs().max(earliest), Verb::Delete))
                    .or_default()
                    .push(value.clone());
            }
            steps.entry((at.unsigned_abs().max(earliest), verb)).or_default().push(value);
        }
        Self(steps)
    }

    /// The first object of a kind that is there from the start.
    pub fn first(&self, kind: Kind) -> Option<&Value> {
        self.0.get(&(Duration::ZERO, Verb::Apply))?.iter().find(|it| it["kind"] == kind.name())
    }

    /// Does all that is due. An object that the server refuses holds up no other.
    pub fn play(&mut self, now: Duration, kubectl: &Kubectl, tell: fn(&str)) {
        while let Some(step) = self.0.first_entry().filter(|it| it.key().0 <= now) {
            let ((_, verb), objects) = step.remove_entry();
            let command: &[_] = match verb {
                Verb::Apply => &["apply", "--filename=-"],
                Verb::Create => &["create", "--filename=-"],
                Verb::Delete => &["delete", "--filename=-", "--wait=false", "--ignore-not-found"],
            };
            let documents: String = objects.iter().map(|it| format!("{it}\n")).collect();
            if let Err(error) = kubectl.run_with_input(command, &documents) {
                tell(&format!("warning: {error:#}"));
            }
        }
    }
}

fn namespaces_used_in(manifests: &[Manifest]) -> Vec<Value> {
    let used = manifests.iter().filter_map(|it| it.value["metadata"]["namespace"].as_str());
    let missing = used.filter(|it| *it != "default" && !it.starts_with("kube-"));
    (missing.collect::<BTreeSet<_>>().into_iter())
        .map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
        .collect()
}

/// An inventory with the hardware that the flavors of the starter example name.
fn starter_fleet() -> Value {
    json!({
        "apiVersion": Kind::SgpuInventory.api_version(),
        "kind": Kind::SgpuInventory.name(),
        "metadata": {"name": "lab", "annotations": {VIRTUAL_NODES: "true"}},
        "spec": {"rackGroups": [
            {"id": "h100", "count": 2, "profileRef": {"name": "builtin-h100"}},
            {"id": "l40s", "count": 1, "profileRef": {"name": "builtin-l40s"}},
        ]},
    })
}
