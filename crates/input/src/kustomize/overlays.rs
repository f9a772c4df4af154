//! Builds the overlays of one path, and refuses those that cannot be meant for one cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;

use quotum_api::Kind;
use quotum_api::kueue::names::GROUP;

use super::build::Builder;
use super::files::Kustomizations;
use super::resource::{Resource, or_default};
use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::source::Source;
use crate::yaml::Editable;

const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";

/// The objects of some overlays. One that several give alike counts once.
pub(crate) fn build<'a>(
    files: &'a Kustomizations,
    overlays: &[PathBuf],
    diagnostics: &mut Diagnostics,
) -> Vec<Editable<'a>> {
    let mut builder = Builder::new(files, diagnostics);
    let mut all = Overlays::default();
    for path in overlays {
        match (builder.overlay(path), files.source(path)) {
            (Ok(resources), Some(overlay)) => all.add(overlay, resources, builder.diagnostics),
            (Ok(_), None) => {}
            (Err(error), _) => builder.diagnostics.push(*error),
        }
        if builder.is_past_limit() {
            break;
        }
    }
    all.objects
}

#[derive(Default)]
struct Overlays<'a> {
    objects: Vec<Editable<'a>>,
    /// The overlay and the index of each object, by its group, kind, namespace and name.
    given: BTreeMap<[String; 4], (&'a Source, usize)>,
    /// The overlay that first gave each ClusterQueue, by the place where that is written.
    queues: BTreeMap<(usize, usize), &'a Source>,
}

impl<'a> Overlays<'a> {
    fn add(&mut self, overlay: &'a Source, resources: Vec<Resource<'a>>, out: &mut Diagnostics) {
        let (mut conflict, mut shared) = (None, None);
        for resource in resources {
            let local = resource.object.text_at(&["metadata", "annotations", LOCAL_CONFIG]);
            if local.is_some_and(|it| it != "false") {
                continue;
            }
            let index = self.objects.len();
            let (first, earlier) = *self.given.entry(key(&resource)).or_insert((overlay, index));
            if first.rank != overlay.rank && !resource.name().is_empty() {
                if bears_on_queues(&resource)
                    && content(&self.objects[earlier]) != content(&resource.object)
                {
                    conflict
                        .get_or_insert((first, format!("{} {}", resource.kind(), resource.name())));
                }
                continue;
            }
            if resource.known_kind() == Some(Kind::ClusterQueue) {
                let at = resource.object.at;
                let first =
                    *self.queues.entry((at.source.rank, at.span.range().start)).or_insert(overlay);
                shared = shared.or((first.rank != overlay.rank).then_some(first));
            }
            self.objects.push(resource.object);
        }
        let own = folder(overlay);
        if let Some((first, object)) = conflict {
            let first = folder(first);
            let message = format!(
                "the overlays {first} and {own} differ in {object}, so they are not for one cluster"
            );
            let hint = format!("give the folder of the one that is meant, such as {first}");
            out.push(Diagnostic::error(message).at(overlay.at(0..0)).hint(hint));
        } else if let Some(first) = shared.map(folder) {
            let both = format!("overlays {first} and {own} make ClusterQueues from one base");
            let warning = Diagnostic::warning(format!("the {both}, and all of them count"));
            let hint =
                format!("if they are for different clusters, give one folder, such as {first}");
            out.push(warning.at(overlay.at(0..0)).hint(hint));
            out.caveat(format!("The {both}, and are taken to be for one cluster"));
        }
    }
}

fn key(resource: &Resource<'_>) -> [String; 4] {
    let has_namespace = resource.known_kind().is_none_or(Kind::is_namespaced);
    let namespace = if has_namespace { or_default(resource.namespace()) } else { "" };
    [resource.group_and_version().0, resource.kind(), namespace, resource.name()].map(Into::into)
}

/// An object without its namespace, which kustomize also writes on kinds that have none.
fn content(object: &Editable<'_>) -> serde_json::Value {
    let mut object = object.clone();
    object.get_mut("metadata").and_then(|it| it.remove("namespace"));
    object.to_value()
}

/// Whether it matters to a run which version of an object counts. It does not for the other programs of a repository.
fn bears_on_queues(resource: &Resource<'_>) -> bool {
    let is_common = |kind: Kind| {
        kind.is_job()
            || matches!(
                kind,
                Kind::ConfigMap | Kind::DaemonSet | Kind::ClusterRole | Kind::ClusterRoleBinding
            )
    };
    resource.known_kind().is_some_and(|it| !is_common(it))
        || resource.object.to_value().to_string().contains(GROUP)
}

fn folder(kustomization: &Source) -> &str {
    kustomization.name.rsplit_once(std::path::is_separator).map_or(".", |(folder, _)| folder)
}
