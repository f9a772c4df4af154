//! `namespace`, `namePrefix` and `nameSuffix`, and the fields that follow an object to its new name.

use std::collections::{BTreeMap, BTreeSet};

use super::build::Output;
use super::fields::report_omission;
use super::resource::{Resource, or_default};
use crate::diagnostics::Diagnostics;
use crate::yaml::Editable;

const KEEP_THEIR_NAMES: [&str; 3] = ["APIService", "CustomResourceDefinition", "Namespace"];

/// A field that names an object of some kind.
#[derive(Clone)]
pub(super) struct NameReference {
    named_kind: String,
    /// The kind that has the field. Any, if absent.
    kind: Option<String>,
    /// Field names joined by slashes. A slash in a name is written `\/`. Lists on the way are entered.
    path: String,
}

pub(super) fn rename<'a>(fields: &Editable<'a>, resources: &mut [Resource<'a>]) {
    if let Some(namespace) = fields.get("namespace").filter(|it| it.text().is_some()) {
        for resource in resources.iter_mut() {
            if resource.kind() == "Namespace" {
                resource.rename("name", namespace.clone());
            } else if resource.takes_namespace() {
                resource.rename("namespace", namespace.clone());
            }
        }
    }
    let [prefix, suffix] =
        ["namePrefix", "nameSuffix"].map(|it| fields.text_at(&[it]).unwrap_or_default());
    let Some(written) = fields.get("namePrefix").or(fields.get("nameSuffix")) else { return };
    for resource in resources {
        if !KEEP_THEIR_NAMES.contains(&resource.kind()) && !resource.name().is_empty() {
            let name = format!("{prefix}{}{suffix}", resource.name());
            resource.rename("name", Editable::new_text(name, written.at));
        }
    }
}

/// The references that a file of `configurations` declares.
pub(super) fn references_in(
    file: &Editable<'_>,
    diagnostics: &mut Diagnostics,
) -> Vec<NameReference> {
    for (key, value) in file
        .entries()
        .iter()
        .filter(|it| !matches!(&*it.0, "nameReference" | "images" | "varReference"))
    {
        report_omission(value, &format!("the configuration `{key}`"), diagnostics);
    }
    let of_kind = |named: &Editable<'_>| {
        let reference = |field: &Editable<'_>| {
            Some(NameReference {
                named_kind: named.text_at(&["kind"])?.into(),
                kind: field.text_at(&["kind"]).map(Into::into),
                path: field.text_at(&["path"])?.into(),
            })
        };
        named.list("fieldSpecs").iter().filter_map(reference).collect::<Vec<_>>()
    };
    file.list("nameReference").iter().flat_map(of_kind).collect()
}

/// Gives each reference the present name of its object, if just one object has had the name that it has.
pub(super) fn follow_renames(output: &mut Output<'_>) {
    for reference in built_in_references().iter().chain(&output.name_references) {
        let mut renamed = BTreeMap::<_, BTreeSet<_>>::new();
        for named in output.resources.iter().filter(|it| it.kind() == reference.named_kind) {
            let is_global = named.known_kind().is_some_and(|it| !it.is_namespaced());
            let namespace = (!is_global).then(|| or_default(named.namespace()).to_owned());
            for (_, name) in named.identities() {
                renamed
                    .entry((namespace.clone(), name.to_owned()))
                    .or_default()
                    .insert(named.name().to_owned());
            }
        }
        let path = steps(&reference.path);
        let has_field =
            |it: &&mut Resource<'_>| reference.kind.as_ref().is_none_or(|kind| kind == it.kind());
        for resource in output.resources.iter_mut().filter(has_field) {
            let namespaces = [None, Some(or_default(resource.namespace()).to_owned())];
            for_each_at(&mut resource.object, &path, &mut |field| {
                let old = field.text().unwrap_or_default();
                let names = namespaces.iter().find_map(|it| renamed.get(&(it.clone(), old.into())));
                if let Some(new) = names.filter(|it| it.len() == 1).and_then(|it| it.first()) {
                    *field = Editable::new_text(new, field.at);
                }
            });
        }
    }
}

/// The references that kustomize knows by itself, and that bear on admission.
fn built_in_references() -> [NameReference; 6] {
    let of_template = "spec/template/spec/priorityClassName";
    [
        ("Pod", "spec/priorityClassName"),
        ("Job", of_template),
        ("Deployment", of_template),
        ("StatefulSet", of_template),
        ("DaemonSet", of_template),
        ("ReplicationController", of_template),
    ]
    .map(|(kind, path)| NameReference {
        named_kind: "PriorityClass".into(),
        kind: Some(kind.into()),
        path: path.into(),
    })
}

fn steps(path: &str) -> Vec<String> {
    let path = path.replace("\\/", "\0");
    path.split('/').map(|it| it.trim_end_matches("[]").replace('\0', "/")).collect()
}

fn for_each_at<'a>(
    node: &mut Editable<'a>,
    path: &[String],
    each: &mut impl FnMut(&mut Editable<'a>),
) {
    match path {
        _ if node.is_sequence() => {
            node.items_mut().iter_mut().for_each(|it| for_each_at(it, path, each));
        }
        [] => each(node),
        [key, rest @ ..] => {
            node.get_mut(key).into_iter().for_each(|it| for_each_at(it, rest, each));
        }
    }
}
