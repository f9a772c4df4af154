//! The two webhooks that record who created a job. Only a value that could be forged is refused in an outage.

use quotum_api::Kind;
use quotum_api::annotations::CREATED_BY;
use quotum_api::installed::{CREATED_BY_PATH, GIVEN_CREATOR_HOOK, MISSING_CREATOR_HOOK};
use serde_json::{Value, json};

use super::{client_config, tenant_namespaces};
use crate::Installation;

/// The match condition for an object that a controller makes for its owner. `review::created_by` has the same rule.
const IS_MADE_FOR_OWNER: &str = "object.?metadata.?ownerReferences.orValue([]).exists(it, it.?controller.orValue(false)) && \
    (request.userInfo.username == 'system:kube-controller-manager' || \
    request.userInfo.username.startsWith('system:serviceaccount:') && \
    !request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':'))";

/// The hooks in the order of their calls. The other way round, the value that one sets would be new to the other.
pub(super) fn hooks(installation: &Installation) -> [Value; 2] {
    let [new, old] =
        ["object", "oldObject"].map(|it| format!("{it}.?metadata.?annotations[?'{CREATED_BY}']"));
    let is_new = format!("{new}.hasValue() && (oldObject == null || {new} != {old})");
    let is_missing = format!(
        "!{new}.hasValue() && (oldObject == null ? !({IS_MADE_FOR_OWNER}) : {old}.hasValue())"
    );

    let mut rules = rules(installation);
    let mut missing = hook(installation, MISSING_CREATOR_HOOK, &rules, "is-missing", &is_missing);
    (missing["failurePolicy"], missing["timeoutSeconds"]) = (json!("Ignore"), json!(2));
    // The API server copies a Binding's annotations to its pod.
    rules.push(rule("", json!(["bindings", "pods/binding"])));
    [hook(installation, GIVEN_CREATOR_HOOK, &rules, "is-new", &is_new), missing]
}

/// The rules for every kind that the ledger reads a creator from. A write of a status can change annotations too.
fn rules(installation: &Installation) -> Vec<Value> {
    let mut kinds = installation.configuration().job_kinds();
    kinds.retain(|it| matches!(it, Kind::Custom(_)));
    let described = kinds.iter().map(|it| (it.group(), it.plural()));
    let all = [("", "pods"), ("batch", "jobs"), ("batch", "cronjobs")].into_iter().chain(described);
    all.map(|(group, it)| rule(group, json!([it, format!("{it}/status")]))).collect()
}

fn rule(group: &str, resources: Value) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources})
}

fn hook(
    installation: &Installation,
    name: &str,
    rules: &[Value],
    condition: &str,
    expression: &str,
) -> Value {
    json!({
        "name": name,
        "admissionReviewVersions": ["v1"],
        "clientConfig": client_config(installation, CREATED_BY_PATH),
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "rules": rules,
        "namespaceSelector": tenant_namespaces(installation),
        "matchConditions": [{"name": condition, "expression": expression}],
    })
}
