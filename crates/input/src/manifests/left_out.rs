//! Objects that name a queue, and that a run leaves out all the same.

use std::collections::BTreeMap;

use quotum_api::Kind;
use quotum_api::config::{Configuration, DEFAULT_NAMESPACE};
use quotum_api::jobs::{NEVER_QUEUED, framework, label_warning};
use quotum_api::kueue::names::labels::QUEUE_NAME;
use quotum_api::meta::{NAMESPACE_NAME_LABEL, selects};
use serde_json::Value;

use super::object::{Field, Written};
use crate::Scenario;
use crate::diagnostics::{Diagnostics, Severity};
use crate::yaml::Node;

/// The objects that name a queue, in groups that share their fate. What is in a cluster has its pods and Workloads
/// there, so only objects that were written by hand count.
#[derive(Default)]
pub(super) struct LeftOut<'a> {
    groups: BTreeMap<Sort, Group<'a>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Sort {
    kind_name: String,
    kind: Option<Kind>,
    namespace: String,
    has_own_label: bool,
    has_inner_label: bool,
}

/// Objects of one sort, for which the first stands.
struct Group<'a> {
    first: Value,
    label: Field<'a>,
    count: usize,
}

/// The queue label of a template in an object's spec.
pub(super) fn inner_label<'t, 'a>(object: Node<'t, 'a>) -> Option<Node<'t, 'a>> {
    object.get("spec")?.descendants("labels").into_iter().find_map(|it| it.get(QUEUE_NAME))
}

impl<'a> LeftOut<'a> {
    pub fn add(&mut self, object: Written<'_, 'a>) {
        if object.is_from_cluster() || !may_run_pods(object) {
            return;
        }
        let own = object.node.find(&["metadata", "labels", QUEUE_NAME]);
        let inner = inner_label(object.node);
        let (Some(label), Some(kind_name)) = (own.or(inner), object.kind_name) else { return };
        let sort = Sort {
            kind_name: kind_name.into(),
            kind: object.kind.filter(|it| it.is_job()),
            namespace: object.namespace().into(),
            has_own_label: own.is_some(),
            has_inner_label: inner.is_some(),
        };
        let new = || Group {
            first: object.to_value(&mut Vec::new()),
            label: object.field(label),
            count: 0,
        };
        self.groups.entry(sort).or_insert_with(new).count += 1;
    }

    pub fn report(self, scenario: &Scenario, out: &mut Diagnostics) {
        let given = scenario.changed_configuration.as_ref().or(scenario.configuration.as_ref());
        let configuration = given.cloned().unwrap_or_default();
        let labels = labels_of_namespaces(scenario);
        let mut counts = BTreeMap::<_, usize>::new();
        for (sort, Group { first, label, count }) in self.groups {
            let is_managed = is_managed(&sort.namespace, &labels, &configuration);
            let Some(why) = cause(&sort, is_managed, &configuration) else { continue };
            let total = counts.entry((sort.kind_name, why.clone())).or_default();
            if *total == 0 {
                let message = label_warning(&first, &configuration);
                let message =
                    message.unwrap_or_else(|| format!("it is left out of the results: {why}"));
                out.push(label.says_as(Severity::Warning, &message));
            }
            *total += count;
        }
        for ((kind, why), count) in counts {
            out.caveat(match count {
                1 => format!("1 {kind} names a queue and is left out: {why}"),
                _ => format!("{count} objects of kind {kind} name a queue and are left out: {why}"),
            });
        }
    }
}

/// Whether an object is of a kind that may lead to pods. A kustomization puts its labels on Services and roles too.
fn may_run_pods(object: Written<'_, '_>) -> bool {
    let group = object.api_version.and_then(|it| it.split_once('/')).map_or("", |it| it.0);
    let is_custom = group.contains('.') && !group.ends_with(".k8s.io") && !group.contains("kueue.");
    NEVER_QUEUED.iter().any(|it| it.0 == group && Some(it.1) == object.kind_name)
        || object.kind.map_or(is_custom, Kind::is_job)
}

/// Why objects of a sort are in no figure, if they are in none.
fn cause(sort: &Sort, is_managed: bool, configuration: &Configuration) -> Option<String> {
    let is_never_queued = NEVER_QUEUED.iter().any(|it| it.1 == sort.kind_name);
    let turned_off =
        |kind| format!("{} is not in integrations.frameworks", framework(kind).unwrap_or_default());
    let Some(kind) = sort.kind else {
        return Some(match is_never_queued {
            true if sort.has_inner_label => {
                format!("quotum does not simulate a {}", sort.kind_name)
            }
            true => "the label is not on its template".into(),
            false => "quotum does not know the kind".into(),
        });
    };
    let is_named = sort.has_own_label || configuration.manage_jobs_without_queue_name;
    let makes_pods = kind == Kind::Job || kind.serving().is_some();
    Some(match (is_named && configuration.queues_kind(kind), sort.has_inner_label) {
        _ if !is_managed => format!("the namespace {} is not managed", sort.namespace),
        (true, _) if kind.is_unsupported() => "quotum does not support the kind".into(),
        (true, _) => return None,
        (false, true) if makes_pods && configuration.queues_kind(Kind::Pod) => return None,
        (false, true)
            if (is_never_queued || !sort.has_own_label)
                && !configuration.queues_kind(Kind::Pod) =>
        {
            format!("the label is on its pods, and {}", turned_off(Kind::Pod))
        }
        (false, true) if !sort.has_own_label => {
            "the label is only on a template, whose pods quotum does not simulate".into()
        }
        (false, _) => turned_off(kind),
    })
}

type Labels = BTreeMap<String, String>;

fn labels_of_namespaces(scenario: &Scenario) -> BTreeMap<&str, Labels> {
    let all = scenario.manifests.iter().chain(&scenario.change);
    let metadata = all.filter(|it| it.kind == Kind::Namespace).map(|it| &it.value["metadata"]);
    let labels = |it: &Value| serde_json::from_value(it["labels"].clone()).unwrap_or_default();
    metadata.filter_map(|it| Some((it["name"].as_str()?, labels(it)))).collect()
}

fn is_managed(
    namespace: &str,
    all: &BTreeMap<&str, Labels>,
    configuration: &Configuration,
) -> bool {
    let own = configuration.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
    let label = |key: &str| match key {
        NAMESPACE_NAME_LABEL => Some(namespace),
        _ => all.get(namespace)?.get(key).map(String::as_str),
    };
    match &configuration.managed_jobs_namespace_selector {
        Some(selector) => selects(selector, label),
        None => !["kube-system", own].contains(&namespace),
    }
}
