//! What surrounds the component: the Kueue operator, its config map, and the roles for people.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quotum_api::meta::label;
use quotum_api::platform::KueueComponent;
use quotum_api::platform::names::{
    ADMIN_BINDING, ADMIN_ROLE, BATCH_USER_LABEL, CONFIG_MAP, CONFIG_MAP_ENTRY, OPERATOR_PREFIX,
    VIEWER_ROLE,
};
use quotum_api::{Kind, Object};
use quotum_reconcile::{Change, Key, Name};
use serde_json::{Value, json};

use super::record::{component_labels, is_hands_off};
use crate::Settings;

/// The namespaces in which to look for the config map: those of Open Data Hub and of OpenShift AI. A tenant's config
/// map must not count.
const APPLICATIONS_NAMESPACES: [&str; 2] = ["opendatahub", "redhat-ods-applications"];
const EVERYONE: &str = "system:authenticated";

#[derive(Clone)]
struct Binding {
    subjects: Value,
    has_our_role: bool,
    is_owned: bool,
    is_hands_off: bool,
}

#[derive(Clone, Default)]
pub(super) struct Platform {
    operators: BTreeSet<Name>,
    admin_groups: BTreeMap<Name, Vec<String>>,
    /// The text of the config map in each namespace.
    config_maps: BTreeMap<Arc<str>, String>,
    viewer_role_needs_label: bool,
    binding: Option<Binding>,
}

impl Platform {
    /// Takes in an object, and returns whether it is of use.
    pub fn observe(&mut self, name: &Name, object: &Object) -> bool {
        match object {
            Object::OperatorCondition(_) if name.name.starts_with(OPERATOR_PREFIX) => {
                self.operators.insert(name.clone());
            }
            Object::Auth(auth) => {
                let groups = auth.spec.get("adminGroups").and_then(Value::as_array);
                let groups = groups.into_iter().flatten().filter_map(Value::as_str);
                let groups = groups.filter(|it| !it.is_empty() && *it != EVERYONE);
                self.admin_groups.insert(name.clone(), groups.map(Into::into).collect());
            }
            Object::ConfigMap(map) if *name.name == *CONFIG_MAP => {
                let text = map.data.as_ref().and_then(|it| it.get(CONFIG_MAP_ENTRY));
                self.config_maps.insert(name.namespace.clone(), text.cloned().unwrap_or_default());
            }
            Object::ClusterRole(role) if *name.name == *VIEWER_ROLE => {
                self.viewer_role_needs_label = label(&role.metadata, BATCH_USER_LABEL)
                    != Some("true")
                    && !is_hands_off(object);
            }
            Object::ClusterRoleBinding(binding) if *name.name == *ADMIN_BINDING => {
                let mut owners = binding.metadata.owner_references.iter().flatten();
                self.binding = Some(Binding {
                    subjects: json!(binding.subjects.as_deref().unwrap_or_default()),
                    has_our_role: json!(binding)["roleRef"]["name"] == ADMIN_ROLE,
                    is_owned: owners.any(|it| it.api_version == Kind::KueueComponent.api_version()),
                    is_hands_off: is_hands_off(object),
                });
            }
            _ => return false,
        }
        true
    }

    pub fn forget(&mut self, Key { kind, name }: &Key) {
        match kind {
            Kind::OperatorCondition => _ = self.operators.remove(name),
            Kind::Auth => _ = self.admin_groups.remove(name),
            Kind::ConfigMap => _ = self.config_maps.remove(&name.namespace),
            Kind::ClusterRole => self.viewer_role_needs_label = false,
            _ => self.binding = None,
        }
    }

    pub fn has_operator(&self) -> bool {
        !self.operators.is_empty()
    }

    /// The namespace and the text of the config map that is used.
    pub fn config_map(&self, settings: &Settings, own_namespace: &str) -> Option<(&str, &str)> {
        let find = |namespace: &str| self.config_maps.get_key_value(namespace);
        let found = match &settings.applications_namespace {
            Some(namespace) => find(namespace),
            None => APPLICATIONS_NAMESPACES.into_iter().chain([own_namespace]).find_map(find),
        };
        found.map(|(namespace, text)| (&**namespace, text.as_str()))
    }

    pub fn label_viewer_role(&self) -> Option<Change> {
        let patch = json!({"metadata": {"labels": {BATCH_USER_LABEL: "true"}}});
        self.viewer_role_needs_label.then_some(Change::Patch(patch))
    }

    /// The next write to the administrators' binding. `owner` is absent if no binding is asked for.
    pub fn bind_admins(&self, owner: Option<&KueueComponent>) -> Option<Change> {
        let rbac = Kind::ClusterRole.group();
        let groups: BTreeSet<_> = self.admin_groups.values().flatten().collect();
        let subject = |name| json!({"apiGroup": rbac, "kind": "Group", "name": name});
        let subjects: Value = groups.into_iter().map(subject).collect();
        let owner = if self.admin_groups.is_empty() { None } else { owner };
        let owners = owner.map(|it| {
            let (kind, meta) = (Kind::KueueComponent, &it.metadata);
            json!([{"apiVersion": kind.api_version(), "kind": kind.name(), "name": meta.name, "uid": meta.uid}])
        });
        match (&self.binding, owners) {
            (Some(binding), _) if binding.is_hands_off => None,
            (binding, None) => binding.as_ref().filter(|it| it.is_owned).map(|_| Change::Delete),
            // The role of a binding cannot be changed.
            (Some(binding), _) if !binding.has_our_role => Some(Change::Delete),
            (Some(binding), Some(owners)) => {
                let patch = json!({"metadata": {"ownerReferences": owners}, "subjects": subjects});
                (binding.subjects != subjects || !binding.is_owned).then_some(Change::Patch(patch))
            }
            // Unlike a creation, an apply can be allowed for one name only.
            (None, Some(owners)) => Some(Change::Overwrite(json!({
                "apiVersion": Kind::ClusterRoleBinding.api_version(),
                "kind": Kind::ClusterRoleBinding.name(),
                "metadata": {"name": ADMIN_BINDING, "labels": component_labels(), "ownerReferences": owners},
                "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": ADMIN_ROLE},
                "subjects": subjects,
            }))),
        }
    }
}
