//! `_kinds.tpl`: the kinds of job, and the rules that each adds to the controller's role.

use quotum_api::Kind;
use quotum_api::jobs::{NEVER_QUEUED, framework, known_kinds};
use quotum_install::Options;
use serde_json::{Value, json};

use crate::manifests::{JOBS_ROLE, is_role, rbac_objects, retention_policies};
use crate::yaml;

const GROUP: &str = "placeholder.example";
const PLURAL: &str = "placeholderplural";

pub fn template() -> String {
    let known: String = known_kinds().map(known_kind).collect();
    let never = NEVER_QUEUED.map(|(group, _, resource, _)| json!(format!("{group}/{resource}")));
    [
        define("knownKinds", "The kinds of job that quotum knows, in its order.", &known),
        define(
            "rulesOfUserKind",
            "The rules for a kind of the user's own. Takes its group and resources.",
            &rules_of_user_kind(),
        ),
        define(
            "kindsNeverQueued",
            "The kinds that make pods and are never queued, each as group/resource.",
            &yaml::items(&never, ""),
        ),
    ]
    .concat()
}

fn define(name: &str, comment: &str, body: &str) -> String {
    format!(
        "\n{{{{/* {comment} */}}}}\n{{{{- define \"quotum.{name}\" -}}}}\n{body}{{{{- end }}}}\n"
    )
}

fn known_kind(kind: Kind) -> String {
    let turning_on = |kind| json!({"integrations": {"frameworks": [framework(kind)]}});
    // A kind that gates its pods turns on Pod too, whose rules are in Pod's own entry.
    let pods = kind.serving().map(|_| turning_on(Kind::Pod));
    let fields = json!({
        "group": kind.group(),
        "version": kind.version(),
        "kind": kind.name().to_lowercase(),
        "resources": kind.plural(),
        "described": matches!(kind, Kind::Custom(_)),
        "serving": kind.serving().is_some(),
    });
    format!(
        "- framework: {}\n{}{}",
        json!(framework(kind)),
        yaml::block(&fields, "  "),
        yaml::block(&added_rules(&turning_on(kind), pods.as_ref()), "  ")
    )
}

fn rules_of_user_kind() -> String {
    let without = json!({"integrations": {"frameworks": [framework(Kind::Job)]}});
    let mut with = without.clone();
    with["quotum"]["jobKinds"] = json!([{
        "apiVersion": format!("{GROUP}/v1"),
        "kind": "Example",
        "plural": PLURAL,
        "suspend": "spec.suspend",
        "podSets": [{"at": "spec", "template": "template"}],
        "finished": {},
        "active": {},
    }]);
    let rules = yaml::block(&added_rules(&with, Some(&without)), "");
    yaml::fill_in(rules, &[(GROUP, ".group"), (PLURAL, ".resources")])
}

/// The rules that a configuration has beyond those of `base`, without and with deletion of jobs.
fn added_rules(configuration: &Value, base: Option<&Value>) -> Value {
    let [keeping, deleting] = [false, true].map(|deletes_jobs| {
        let base = base.map(|it| job_rules(it, deletes_jobs)).unwrap_or_default();
        let mut rules = job_rules(configuration, deletes_jobs);
        rules.retain(|rule| !base.contains(rule));
        rules
    });
    json!({"rules": keeping, "rulesIfDeleting": deleting})
}

fn job_rules(configuration: &Value, deletes_jobs: bool) -> Vec<Value> {
    let mut configuration = configuration.clone();
    configuration["objectRetentionPolicies"] = retention_policies(deletes_jobs);
    let role = rbac_objects(configuration, Options::default())
        .into_iter()
        .find(|it| is_role(it, JOBS_ROLE));
    role.expect("the role for jobs")["rules"].as_array().expect("a list of rules").clone()
}
