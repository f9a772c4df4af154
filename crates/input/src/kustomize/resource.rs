//! An object on its way through kustomizations.

use quotum_api::Kind;

use crate::yaml::Editable;

/// The kinds that kustomize knows to have no namespace, beyond those that quotum reads.
const OTHER_CLUSTER_KINDS: [&str; 6] = [
    "APIService",
    "CustomResourceDefinition",
    "MutatingWebhookConfiguration",
    "PersistentVolume",
    "StorageClass",
    "ValidatingWebhookConfiguration",
];

#[derive(Clone)]
pub(super) struct Resource<'a> {
    pub object: Editable<'a>,
    /// The namespaces and names that it had in its bases, by which overlays may still name it.
    pub former: Vec<(String, String)>,
}

impl<'a> Resource<'a> {
    pub fn new(object: Editable<'a>) -> Self {
        Self { object, former: Vec::new() }
    }

    fn text(&self, keys: &[&str]) -> &str {
        self.object.text_at(keys).unwrap_or_default()
    }

    pub fn group_and_version(&self) -> (&str, &str) {
        let api_version = self.text(&["apiVersion"]);
        api_version.split_once('/').unwrap_or(("", api_version))
    }

    pub fn kind(&self) -> &str {
        self.text(&["kind"])
    }

    pub fn known_kind(&self) -> Option<Kind> {
        Kind::of(self.text(&["apiVersion"]), self.kind())
    }

    pub fn name(&self) -> &str {
        self.text(&["metadata", "name"])
    }

    /// The namespace as it is written, which may be empty.
    pub fn namespace(&self) -> &str {
        self.text(&["metadata", "namespace"])
    }

    /// Whether kustomize has the kind's schema. It has those of Kubernetes' own kinds.
    pub fn is_built_in(&self) -> bool {
        let (group, _) = self.group_and_version();
        !group.contains('.') || group.ends_with(".k8s.io")
    }

    /// Whether kustomize gives it a namespace, as it does every custom resource.
    pub fn takes_namespace(&self) -> bool {
        let has_none = self.known_kind().is_some_and(|it| !it.is_namespaced())
            || OTHER_CLUSTER_KINDS.contains(&self.kind());
        !(self.is_built_in() && has_none)
    }

    /// The namespaces and names that it has had, from the first to the present one.
    pub fn identities(&self) -> impl Iterator<Item = (&str, &str)> {
        let former = self.former.iter().map(|(namespace, name)| (&**namespace, &**name));
        let all = former.chain([(self.namespace(), self.name())]);
        all.map(|(namespace, name)| (or_default(namespace), name))
    }

    /// Whether `other` names this object, as a patch or a generator does.
    pub fn is_named_by(&self, other: &Self) -> bool {
        let is_named = |(namespace, name): (&str, &str)| {
            name == other.name()
                && (!self.takes_namespace() || namespace == or_default(other.namespace()))
        };
        self.kind() == other.kind()
            && self.group_and_version() == other.group_and_version()
            && self.identities().any(is_named)
    }

    /// Sets `metadata.name` or `metadata.namespace`.
    pub fn rename(&mut self, field: &str, to: Editable<'a>) {
        self.former.push((self.namespace().into(), self.name().into()));
        self.object.set(&["metadata", field], to);
    }
}

pub(super) fn or_default(namespace: &str) -> &str {
    if namespace.is_empty() { "default" } else { namespace }
}
