//! `rbac.yaml`: the ServiceAccounts, roles and bindings.
//!
//! The objects are computed for every combination of the chart's conditions. An object gets an
//! `if` for each condition that changes it, among the combinations that the chart accepts.

use quotum_api::parts::{Part, Parts};
use quotum_install::Options;
use serde_json::{Value, json};

use crate::manifests::{JOBS_ROLE, LEDGER_JOBS_ROLE, is_role, rbac_objects, retention_policies};
use crate::yaml;

/// The template expressions that turn something on, in the order of the arguments of [`objects`].
const CONDITIONS: [&str; 10] = [
    "$settings.parts.admission",
    "$settings.parts.gpuQuota",
    "$settings.parts.bootstrap",
    "$settings.parts.rightsizing",
    "$settings.parts.ledger",
    "$settings.parts.fleet",
    ".Values.visibility",
    ".Values.agent",
    "$settings.makesCertificates",
    "$settings.deletesJobs",
];

const NAMESPACE: &str = "placeholder-namespace";
const LEASE_NAMESPACE: &str = "placeholder-lease-space";
const LEASE_NAME: &str = "placeholder-lease-name";
const PLACEHOLDERS: [(&str, &str); 3] = [
    (NAMESPACE, ".Release.Namespace"),
    (LEASE_NAMESPACE, "$settings.leaseNamespace"),
    (LEASE_NAME, "$settings.leaseName"),
];

pub fn template() -> String {
    // The first half has the first condition true, and each half is ordered likewise by the next.
    let variants: Vec<_> = (0..1 << CONDITIONS.len())
        .map(|row| objects(std::array::from_fn(|at| row >> (CONDITIONS.len() - 1 - at) & 1 == 0)))
        .collect();
    let mut names = Vec::new();
    for name in variants.iter().flatten().flatten().map(kind_and_name) {
        if !names.contains(&name) {
            names.push(name);
        }
    }

    let mut text = "{{- $settings := include \"quotum.settings\" . | fromYaml }}\n".to_owned();
    for name in names {
        let named = |all: &Vec<_>| {
            all.iter().filter(|it| kind_and_name(it) == name).map(document).collect()
        };
        let documents: Vec<_> = variants.iter().map(|all| all.as_ref().map(named)).collect();
        text += &conditional(&CONDITIONS, &documents);
    }
    yaml::fill_in(text, &PLACEHOLDERS)
}

/// The objects for one combination, unless the chart refuses it.
fn objects(conditions: [bool; CONDITIONS.len()]) -> Option<Vec<Value>> {
    let [chosen @ .., visibility, agent, makes_certificates, deletes_jobs] = conditions;
    let names =
        Part::ALL.into_iter().zip(chosen).filter_map(|(it, is_on)| is_on.then_some(it.name()));
    let parts: Parts = names.collect::<Vec<_>>().join(",").parse().ok()?;
    if (visibility && !parts.has(Part::Admission)) || (agent && !parts.has(Part::Fleet)) {
        return None;
    }
    let configuration = json!({
        "namespace": NAMESPACE,
        "leaderElection": {"resourceNamespace": LEASE_NAMESPACE, "resourceName": LEASE_NAME},
        "internalCertManagement": {"enable": makes_certificates},
        "objectRetentionPolicies": retention_policies(deletes_jobs),
    });
    Some(rbac_objects(configuration, Options { parts, visibility, agent, ..Options::default() }))
}

fn kind_and_name(object: &Value) -> (&Value, &Value) {
    (&object["kind"], &object["metadata"]["name"])
}

fn document(object: &Value) -> String {
    let helpers = [(JOBS_ROLE, "jobRules"), (LEDGER_JOBS_ROLE, "ledgerJobRules")];
    let Some((_, helper)) = helpers.iter().find(|(name, _)| is_role(object, name)) else {
        return format!("---\n{}", yaml::block(object, ""));
    };
    let mut role = object.clone();
    role["rules"] = json!([]);
    format!(
        "---\n{}  {{{{- include \"quotum.{helper}\" . | indent 2 }}}}\n",
        yaml::block(&role, "")
    )
}

/// The template that picks among `texts`, which has one for each combination of `conditions` that is accepted.
fn conditional(conditions: &[&str], texts: &[Option<String>]) -> String {
    let [condition, rest @ ..] = conditions else { return texts[0].clone().unwrap_or_default() };
    let (if_true, if_false) = texts.split_at(texts.len() / 2);
    let pairs = || if_true.iter().zip(if_false);
    if pairs().all(|(one, other)| one.is_none() || other.is_none() || one == other) {
        let either: Vec<_> = pairs().map(|(one, other)| one.clone().or(other.clone())).collect();
        return conditional(rest, &either);
    }
    let (if_true, if_false) = (conditional(rest, if_true), conditional(rest, if_false));
    let otherwise = if if_false.is_empty() { "" } else { "{{- else }}\n" };
    format!("{{{{- if {condition} }}}}\n{if_true}{otherwise}{if_false}{{{{- end }}}}\n")
}
