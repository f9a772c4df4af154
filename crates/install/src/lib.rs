//! What to apply to a cluster to install quotum.
//!
//! `charts/quotum` yields the same objects, less the namespace and the CRDs, and a test compares them.
//! The chart's roles and kinds of job are generated from this crate, by `tests/chart`.

mod agent;
mod crds;
mod deployment;
mod installation;
mod rbac;
mod visibility;
mod watches;
mod webhooks;

use serde_json::{Value, json};

pub use installation::{DEFAULT_CONFIGURATION, DEFAULT_IMAGE, Installation, Options, OptionsError};
pub use watches::watches;

impl Installation {
    /// The CustomResourceDefinitions alone.
    pub fn crds(&self) -> Vec<Value> {
        crds::all(self)
    }

    /// The ServiceAccounts, roles and bindings alone.
    pub fn rbac(&self) -> Vec<Value> {
        rbac::all(self)
    }

    /// Every object, in an order in which they can be applied.
    pub fn manifests(&self) -> Vec<Value> {
        // Unlabelled, because it may be Kueue's and must not be deleted along with quotum.
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
        [
            vec![namespace],
            self.crds(),
            self.rbac(),
            deployment::all(self),
            webhooks::all(self),
            visibility::all(self),
            agent::all(self),
        ]
        .concat()
    }
}

fn labels() -> Value {
    json!({"app.kubernetes.io/name": quotum_api::installed::QUOTUM})
}

/// A labelled object with the top-level fields of `body`.
fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = json!(api_version);
    body["kind"] = json!(kind);
    body["metadata"] = json!({"name": name, "labels": labels()});
    body
}

fn in_namespace(namespace: &str, mut object: Value) -> Value {
    object["metadata"]["namespace"] = json!(namespace);
    object
}
