//! `labels`, `commonLabels`, `commonAnnotations` and `replicas`.

use super::build::Builder;
use super::resource::Resource;
use super::{Built, fields, mistake};
use crate::yaml::Editable;

const SCALED: [&str; 4] = ["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet"];

/// How far into an object a label or an annotation goes.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reach {
    Object,
    Templates,
    Selectors,
}

pub(super) fn add_labels_and_annotations<'a>(
    builder: &mut Builder<'_, 'a>,
    kustomization: &Editable<'a>,
    resources: &mut [Resource<'a>],
) -> Built<'a, ()> {
    let mut additions = Vec::new();
    for entry in kustomization.list("labels") {
        fields::check_item(entry, &["pairs", "includeSelectors", "includeTemplates", "fields"])?;
        if let Some(more) = entry.get("fields") {
            fields::report_omission(more, "`labels[].fields`", builder.diagnostics);
        }
        let is_on = |key| entry.get(key).is_some_and(|it| it.to_value() == true);
        let reach = match (is_on("includeSelectors"), is_on("includeTemplates")) {
            (true, _) => Reach::Selectors,
            (_, true) => Reach::Templates,
            _ => Reach::Object,
        };
        additions.push(("labels", entry.get("pairs"), reach));
    }
    additions.push(("labels", kustomization.get("commonLabels"), Reach::Selectors));
    additions.push(("annotations", kustomization.get("commonAnnotations"), Reach::Templates));
    for (map, pairs, reach) in additions {
        let Some(pairs) = pairs else { continue };
        builder.count(pairs.size().saturating_mul(resources.len()), pairs.at)?;
        for resource in resources.iter_mut() {
            for place in places(resource, map, reach) {
                for (key, value) in pairs.entries() {
                    let text = Editable::new_text(value.text().unwrap_or_default(), value.at);
                    resource.object.set(&[&place[..], &[key]].concat(), text);
                }
            }
        }
    }
    Ok(())
}

/// The paths of the maps that get a label or an annotation.
fn places(resource: &Resource<'_>, map: &'static str, reach: Reach) -> Vec<Vec<&'static str>> {
    let (kind, has_templates) = (resource.kind(), reach >= Reach::Templates);
    let mut owners = vec![vec![]];
    if has_templates && (SCALED.contains(&kind) || matches!(kind, "DaemonSet" | "Job")) {
        owners.push(vec!["spec", "template"]);
    } else if has_templates && kind == "CronJob" {
        owners
            .extend([vec!["spec", "jobTemplate"], vec!["spec", "jobTemplate", "spec", "template"]]);
    }
    let mut all: Vec<_> =
        owners.into_iter().map(|it| [it, vec!["metadata", map]].concat()).collect();
    match kind {
        _ if reach < Reach::Selectors => {}
        "ReplicationController" => all.push(vec!["spec", "selector"]),
        "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => {
            all.push(vec!["spec", "selector", "matchLabels"]);
        }
        _ => {}
    }
    all
}

pub(super) fn set_replicas<'a>(
    kustomization: &Editable<'a>,
    resources: &mut [Resource<'a>],
) -> Built<'a, ()> {
    for entry in kustomization.list("replicas") {
        let Some((name, count)) = entry.text_at(&["name"]).zip(entry.get("count")) else {
            return Err(mistake(
                entry.at,
                "an entry of `replicas` is incomplete",
                "give `name` and `count`",
            ));
        };
        for resource in resources.iter_mut().filter(|it| SCALED.contains(&it.kind())) {
            if resource.identities().any(|it| it.1 == name) {
                resource.object.set(&["spec", "replicas"], count.clone());
            }
        }
    }
    Ok(())
}
