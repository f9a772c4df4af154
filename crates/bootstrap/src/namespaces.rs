//! The namespaces and LocalQueues that go into a repository with the queues.

use std::collections::BTreeMap;

use quotum_api::platform::is_managed;
use quotum_api::platform::names::{MANAGED_LABEL, TEAM_LABEL};
use quotum_api::{Kind, Object};
use serde_json::json;

use crate::{Draft, Plan};

#[derive(Default)]
pub struct LocalQueues {
    /// The LocalQueues. Each comes after its Namespace, if that lacks the label that the queues select by.
    pub drafts: Vec<Draft>,
    pub warnings: Vec<String>,
}

impl LocalQueues {
    /// The LocalQueues for the managed namespaces among `objects`, and for those that are `named`.
    pub fn new(plan: &Plan, objects: &[Object], named: &[String]) -> Self {
        let mut all = Self::default();
        let mut namespaces: BTreeMap<_, _> = named.iter().map(|it| (it, BTreeMap::new())).collect();
        for meta in objects.iter().filter(|it| it.kind() == Kind::Namespace).map(Object::metadata) {
            let (Some(name), Some(labels)) = (&meta.name, &meta.labels) else { continue };
            if namespaces.remove(name).is_none() && !is_managed(labels) {
                continue;
            }
            match meta.deletion_timestamp {
                Some(_) => all.pass_over(name, "it is terminating"),
                None => _ = namespaces.insert(name, labels.clone()),
            }
        }
        for (name, labels) in namespaces {
            let Some(queue) = plan.settings.queue_for(name, &labels) else {
                all.pass_over(name, &format!("it is of no team; label it {TEAM_LABEL}=TEAM"));
                continue;
            };
            if named.contains(name) || !labels.contains_key(MANAGED_LABEL) {
                all.drafts.push(managed_namespace(name));
            }
            all.drafts.push(plan.local_queue(name, queue));
        }
        all
    }

    fn pass_over(&mut self, namespace: &str, why: &str) {
        self.warnings.push(format!("the namespace {namespace} gets no LocalQueue: {why}"));
    }
}

fn managed_namespace(name: &str) -> Draft {
    let metadata = json!({"name": name, "labels": {MANAGED_LABEL: "true"}});
    Draft {
        kind: Kind::Namespace,
        comment: "The label lets its jobs use the ClusterQueue.".into(),
        value: json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}),
    }
}
