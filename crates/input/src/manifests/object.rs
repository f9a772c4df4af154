//! An object as it is written, before anything is known to be right about it.

use quotum_api::{Kind, Problem, Step};
use serde_json::Value;

use crate::diagnostics::{Diagnostic, Severity};
use crate::source::Location;
use crate::yaml::{Node, RepeatedKey};

#[derive(Clone, Copy)]
pub(super) struct Written<'t, 'a> {
    pub node: Node<'t, 'a>,
    pub api_version: Option<&'t str>,
    pub kind_name: Option<&'t str>,
    pub kind: Option<Kind>,
}

/// A field that a message is about.
pub(super) struct Field<'a> {
    /// The object and the path, such as `ClusterQueue team-a: spec.cohortName`.
    label: String,
    pub location: Location<'a>,
    /// The highest severity of a mistake here. In a cluster, the object exists whatever it says.
    pub severity: Severity,
}

impl<'t, 'a> Written<'t, 'a> {
    /// Reads an object's type. The items of a typed list, such as a `ClusterQueueList`, take their type from the list.
    pub fn new(node: Node<'t, 'a>, list: Option<Self>) -> Self {
        let item_kind = list
            .and_then(|list| list.kind_name?.strip_suffix("List"))
            .filter(|kind| !kind.is_empty());
        let api_version =
            node.text_at(&["apiVersion"]).or_else(|| item_kind.and(list?.api_version));
        let kind_name = node.text_at(&["kind"]).or(item_kind);
        let kind = api_version.zip(kind_name).and_then(|(version, name)| Kind::of(version, name));
        Self { node, api_version, kind_name, kind }
    }

    /// The `items`, if this is a list.
    pub fn items(self) -> Option<Node<'t, 'a>> {
        self.node.get("items").filter(|_| self.kind_name.is_some_and(|kind| kind.ends_with("List")))
    }

    pub fn name(self) -> Option<&'t str> {
        self.node.text_at(&["metadata", "name"])
    }

    /// The object's namespace, which is empty for kinds that have none.
    pub fn namespace(self) -> &'t str {
        match self.kind {
            Some(kind) if kind.is_namespaced() => {
                let own = self.node.text_at(&["metadata", "namespace"]);
                own.unwrap_or(&self.node.location().source.namespace)
            }
            _ => "",
        }
    }

    pub fn annotations(self) -> Vec<Node<'t, 'a>> {
        self.node.find(&["metadata", "annotations"]).map(Node::entries).unwrap_or_default()
    }

    pub fn is_from_cluster(self) -> bool {
        self.node.text_at(&["metadata", "resourceVersion"]).is_some()
    }

    /// The object with the type and namespace that kubectl would send it with.
    pub fn to_value(self, repeated: &mut Vec<RepeatedKey<'t, 'a>>) -> Value {
        let mut value = self.node.to_value(repeated);
        let Some(fields) = value.as_object_mut() else { return value };
        for (key, text) in [("apiVersion", self.api_version), ("kind", self.kind_name)] {
            if let Some(text) = text {
                fields.entry(key).or_insert_with(|| text.into());
            }
        }
        if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
            let is_unset = |namespace: &Value| namespace.is_null() || namespace == "";
            if self.namespace().is_empty() {
                metadata.remove("namespace");
            } else if metadata.get("namespace").is_none_or(is_unset) {
                metadata.insert("namespace".into(), self.namespace().into());
            }
        }
        value
    }

    pub fn whole(self) -> Field<'a> {
        self.labelled(self.node, "")
    }

    pub fn field(self, entry: Node<'t, 'a>) -> Field<'a> {
        self.labelled(entry, &self.node.path_to(entry))
    }

    pub fn field_of(self, problem: &Problem) -> Field<'a> {
        self.labelled(self.node_of(problem), &problem.path.to_string())
    }

    pub fn describe_repeat(self, repeat: &RepeatedKey<'t, 'a>, hint: &str) -> Diagnostic<'a> {
        let message = format!("this key is also on line {}", repeat.first.location().line());
        self.field(repeat.again).says(&message).hint(hint)
    }

    /// The problem's field or, where that is missing, the nearest one around it.
    pub fn node_of(self, problem: &Problem) -> Node<'t, 'a> {
        let mut node = self.node;
        for step in problem.path.steps() {
            let child = match step {
                Step::Key(key) => node.get(key),
                Step::Index(index) => node.items().nth(*index),
            };
            let Some(child) = child else { break };
            node = child;
        }
        node
    }

    fn labelled(self, node: Node<'t, 'a>, path: &str) -> Field<'a> {
        let kind = self.kind_name.unwrap_or("object");
        let name = self.name().or_else(|| self.node.text_at(&["metadata", "generateName"]));
        let object = match (self.namespace(), name) {
            (_, None) => kind.to_owned(),
            ("", Some(name)) => format!("{kind} {name}"),
            (namespace, Some(name)) => format!("{kind} {namespace}/{name}"),
        };
        let label = if path.is_empty() { object } else { format!("{object}: {path}") };
        let severity = if self.is_from_cluster() { Severity::Warning } else { Severity::Error };
        Field { label, location: node.location(), severity }
    }
}

impl<'a> Field<'a> {
    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn says(&self, message: &str) -> Diagnostic<'a> {
        self.says_as(self.severity, message)
    }

    pub fn says_as(&self, severity: Severity, message: &str) -> Diagnostic<'a> {
        Diagnostic::new(severity, format!("{}: {message}", self.label)).at(self.location)
    }
}
