//! `rbac.yaml`: the ServiceAccounts, roles and bindings.
//!
//! The objects are computed for every combination of the chart's conditions. An object gets an
//! `if` for each condition that changes it.

use quotum_install::Options;
use serde_json::{Value, json};

use crate::manifests::{is_jobs_role, rbac_objects, retention_policies};
use crate::yaml;

/// The template expressions that turn something on, in the order of the arguments of [`objects`].
const CONDITIONS: [&str; 4] =
    [".Values.visibility", ".Values.agent", "$settings.makesCertificates", "$settings.deletesJobs"];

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
    for name in variants.iter().flatten().map(kind_and_name) {
        if !names.contains(&name) {
            names.push(name);
        }
    }

    let mut text = "{{- $settings := include \"quotum.settings\" . | fromYaml }}\n".to_owned();
    for name in names {
        let documents: Vec<_> = (variants.iter())
            .map(|all| all.iter().filter(|it| kind_and_name(it) == name).map(document).collect())
            .collect();
        text += &conditional(&CONDITIONS, &documents);
    }
    yaml::fill_in(text, &PLACEHOLDERS)
}

fn objects([visibility, agent, makes_certificates, deletes_jobs]: [bool; 4]) -> Vec<Value> {
    let configuration = json!({
        "namespace": NAMESPACE,
        "leaderElection": {"resourceNamespace": LEASE_NAMESPACE, "resourceName": LEASE_NAME},
        "internalCertManagement": {"enable": makes_certificates},
        "objectRetentionPolicies": retention_policies(deletes_jobs),
    });
    rbac_objects(configuration, Options { visibility, agent, ..Options::default() })
}

fn kind_and_name(object: &Value) -> (&Value, &Value) {
    (&object["kind"], &object["metadata"]["name"])
}

fn document(object: &Value) -> String {
    if !is_jobs_role(object) {
        return format!("---\n{}", yaml::block(object, ""));
    }
    let mut role = object.clone();
    role["rules"] = json!([]);
    format!(
        "---\n{}  {{{{- include \"quotum.jobRules\" . | indent 2 }}}}\n",
        yaml::block(&role, "")
    )
}

/// The template that picks among `texts`, which has one for each combination of `conditions`.
fn conditional(conditions: &[&str], texts: &[String]) -> String {
    let [condition, rest @ ..] = conditions else { return texts[0].clone() };
    let (if_true, if_false) = texts.split_at(texts.len() / 2);
    let (if_true, if_false) = (conditional(rest, if_true), conditional(rest, if_false));
    if if_true == if_false {
        return if_true;
    }
    let otherwise = if if_false.is_empty() { "" } else { "{{- else }}\n" };
    format!("{{{{- if {condition} }}}}\n{if_true}{otherwise}{if_false}{{{{- end }}}}\n")
}
