//! Tells a document that is not for us from one whose kind or version is mistyped.

use serde_json::Value;

use crate::annotations::{LEDGER, USAGE_HISTORY};
use crate::kind::split_api_version;
use crate::kueue::names::{CONFIG_GROUP, GROUP};
use crate::place::quoted;
use crate::platform::names::{ADMIN_BINDING, CONFIG_MAP, VIEWER_ROLE};
use crate::problem::closest;
use crate::versions::known_version;
use crate::{FieldPath, Kind, Problem, grant, mokka};

/// Kinds in Kueue's group that play no part in admission.
const UNUSED_KUEUE_KINDS: [&str; 3] =
    ["ProvisioningRequestConfig", "MultiKueueConfig", "MultiKueueCluster"];

/// The kind and version of a document, or `None` if it is some other program's.
pub(super) fn identify(document: &Value) -> Result<Option<(Kind, &'static str)>, Vec<Problem>> {
    if !document.is_object() {
        let message = "expected a Kubernetes object, with `apiVersion` and `kind`";
        return Err(vec![Problem::new(FieldPath::root(), message)]);
    }
    if is_one_of_many(document) {
        return Ok(None);
    }
    match (type_field(document, "apiVersion"), type_field(document, "kind")) {
        (Ok(api_version), Ok(name)) => look_up(api_version, name).map_err(|problem| vec![problem]),
        (api_version, name) => Err(api_version.err().into_iter().chain(name.err()).collect()),
    }
}

/// Whether a document is of a common kind, such as ConfigMap, and is not one of the few such objects that quotum reads.
fn is_one_of_many(document: &Value) -> bool {
    let meta = &document["metadata"];
    match document["kind"].as_str() {
        Some("ConfigMap") => {
            [USAGE_HISTORY, LEDGER].iter().all(|it| meta["labels"][it].is_null())
                && meta["name"] != CONFIG_MAP
        }
        Some("ClusterRole") => meta["name"] != VIEWER_ROLE,
        Some("ClusterRoleBinding") => meta["name"] != ADMIN_BINDING,
        _ => false,
    }
}

fn type_field<'a>(document: &'a Value, field: &str) -> Result<&'a str, Problem> {
    let path = || FieldPath::root().key(field);
    if let Some(value) = document.get(field) {
        let text = value.as_str().filter(|text| !text.is_empty());
        return text.ok_or_else(|| Problem::new(path(), "expected a name"));
    }
    let written = document.as_object().into_iter().flat_map(|fields| fields.keys());
    if let Some(misspelt) = closest(field, written, 2) {
        let problem = Problem::new(
            FieldPath::root().key(misspelt),
            format!("unknown field {}", quoted(misspelt)),
        );
        return Err(problem.with_hint(format!("did you mean `{field}`?")));
    }
    let kind = Kind::ALL.into_iter().find(|kind| document["kind"] == kind.name());
    let hint = kind.map(|kind| format!("add `apiVersion: {}`", kind.api_version()));
    Err(Problem {
        hint,
        ..Problem::new(path(), format!("the required field `{field}` is missing"))
    })
}

fn look_up(api_version: &str, name: &str) -> Result<Option<(Kind, &'static str)>, Problem> {
    if let Some(kind) = Kind::of(api_version, name) {
        return Ok(Some((kind, known_version(kind, api_version)?)));
    }
    let (group, _) = split_api_version(api_version);
    if let Some(kind) = Kind::ALL.into_iter().find(|kind| kind.name() == name)
        && is_slip_for(kind, group)
    {
        let message = format!("{} has no kind {kind}", quoted(api_version));
        return Err(Problem::new(FieldPath::root().key("apiVersion"), message)
            .with_hint(format!("did you mean `{}`?", kind.api_version())));
    }
    if !(is_kueue_group(group) || [mokka::names::GROUP, grant::GROUP].contains(&group))
        || UNUSED_KUEUE_KINDS.contains(&name)
    {
        return Ok(None);
    }
    let custom_kinds = Kind::ALL.into_iter().filter(|kind| !kind.is_built_in()).map(Kind::name);
    Err(Problem::new(
        FieldPath::root().key("kind"),
        format!("{group} has no kind {}", quoted(name)),
    )
    .suggesting(name, custom_kinds.chain(UNUSED_KUEUE_KINDS)))
}

/// Whether a group is probably a mistake for the kind's own. Other projects have a Job or a Workload too, so only a
/// group that cannot be theirs is.
fn is_slip_for(kind: Kind, group: &str) -> bool {
    group.is_empty() || is_kueue_group(group) || closest(group, [kind.group()], 2).is_some()
}

fn is_kueue_group(group: &str) -> bool {
    matches!(group, GROUP | CONFIG_GROUP)
}
