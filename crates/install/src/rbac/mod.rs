//! The controller's identity and rights, and the roles for people.

mod grants;
mod parts;
mod permissions;

use quotum_api::installed::{
    AGENT, FRONT_PROXY_NAMESPACE, FRONT_PROXY_SETTINGS, QUOTUM, VISIBILITY_VERSIONS,
    WEBHOOK_SECRET, api_service,
};
use quotum_api::parts::Part;
use serde_json::{Value, json};

use crate::{Installation, crds, in_namespace, object};
use grants::Grant;

const GROUP: &str = "rbac.authorization.k8s.io";
const API_VERSION: &str = "rbac.authorization.k8s.io/v1";

pub(crate) fn all(installation: &Installation) -> Vec<Value> {
    let namespace = installation.namespace.as_str();
    let mut objects =
        vec![in_namespace(namespace, object("v1", "ServiceAccount", QUOTUM, json!({})))];
    let mut allow = |name: &str, scope: Option<&str>, rules: Vec<Value>| {
        objects.extend(bound_role(name, scope, &rules, namespace, QUOTUM));
    };

    for part in installation.options.parts.iter() {
        for (name, scope, rules) in parts::roles(part, installation) {
            allow(name, scope, rules);
        }
    }
    allow("quotum-lease", Some(namespace), lease_rules(QUOTUM));
    allow("quotum-reviews", None, rules(grants::REVIEWS));
    if installation.has_webhooks() {
        if installation.makes_certificates() {
            let secret: Grant = ("", &["secrets"], &["get", "list", "watch", "update"]);
            allow("quotum-certificate", Some(namespace), vec![rule_for(&[WEBHOOK_SECRET], secret)]);
        }
        allow("quotum-webhooks", None, registration_rules(installation));
    }
    if installation.options.visibility {
        let settings = rule_for(&[FRONT_PROXY_SETTINGS], ("", &["configmaps"], &["list", "watch"]));
        allow("quotum-visibility", Some(FRONT_PROXY_NAMESPACE), vec![settings]);
        objects.push(share("visibility-admin", "batch-admin", grants::VISIBILITY_ADMIN));
        objects.push(share("visibility-user", "batch-user", grants::VISIBILITY_USER));
    }

    if installation.options.agent {
        objects.push(in_namespace(namespace, object("v1", "ServiceAccount", AGENT, json!({}))));
        objects.extend(bound_role(AGENT, None, &rules(grants::AGENT), namespace, AGENT));
    }

    if installation.has(Part::Admission) {
        objects.extend(aggregated_role("batch-admin", grants::BATCH_ADMIN));
        objects.extend(aggregated_role("batch-user", grants::BATCH_USER));
    }
    if installation.has(Part::Ledger) {
        let reading = json!({"rules": rules(grants::LEDGER_READER)});
        let reader = object(API_VERSION, "Role", "quotum-ledger-reader", reading);
        objects.push(in_namespace(namespace, reader));
    }
    let metrics = json!({"rules": [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]});
    objects.push(object(API_VERSION, "ClusterRole", "quotum-metrics-reader", metrics));
    objects
}

fn lease_rules(name: &str) -> Vec<Value> {
    let leases = |verbs| ("coordination.k8s.io", &["leases"][..], verbs);
    vec![
        // RBAC cannot limit a creation by name.
        rule(leases(&["create"][..])),
        rule_for(&[name], leases(&["get", "update"])),
    ]
}

/// The rules for seeing where quotum's webhooks and APIs are registered, and for keeping `caBundle` current.
fn registration_rules(installation: &Installation) -> Vec<Value> {
    let injects = installation.makes_certificates();
    let verbs: &[&str] = if injects { &["list", "watch", "patch"] } else { &["list", "watch"] };
    const WEBHOOKS: &[&str] = &["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
    let configurations = rule_for(&[QUOTUM], ("admissionregistration.k8s.io", WEBHOOKS, verbs));
    if !installation.has(Part::Admission) {
        return vec![configurations];
    }
    let apis = VISIBILITY_VERSIONS.map(api_service);
    let crds = crds::converted_names();
    let crds: Vec<_> = crds.iter().map(String::as_str).collect();
    vec![
        configurations,
        rule_for(&crds, ("apiextensions.k8s.io", &["customresourcedefinitions"], verbs)),
        rule_for(
            &apis.each_ref().map(String::as_str),
            ("apiregistration.k8s.io", &["apiservices"], &["list", "watch"]),
        ),
    ]
}

/// A role and its binding to a ServiceAccount, in one namespace or in all.
fn bound_role(
    name: &str,
    scope: Option<&str>,
    rules: &[Value],
    home: &str,
    account: &str,
) -> [Value; 2] {
    let kind = if scope.is_some() { "Role" } else { "ClusterRole" };
    let binding = json!({
        "roleRef": {"apiGroup": GROUP, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": home, "name": account}],
    });
    [
        object(API_VERSION, kind, name, json!({"rules": rules})),
        object(API_VERSION, &format!("{kind}Binding"), name, binding),
    ]
    .map(|object| match scope {
        Some(namespace) => in_namespace(namespace, object),
        None => object,
    })
}

/// Kueue's aggregated role, under its name so that bindings to it still work, and the role with quotum's part of its
/// rules.
fn aggregated_role(audience: &str, grants: &[Grant]) -> [Value; 2] {
    let selector = json!({"matchLabels": {audience_label(audience): "true"}});
    let whole = json!({"aggregationRule": {"clusterRoleSelectors": [selector]}});
    let whole = object(API_VERSION, "ClusterRole", &format!("kueue-{audience}-role"), whole);
    [whole, share(audience, audience, grants)]
}

/// A ClusterRole whose rules are aggregated into the role of an audience.
fn share(name: &str, audience: &str, grants: &[Grant]) -> Value {
    let name = format!("quotum-{name}");
    let mut share = object(API_VERSION, "ClusterRole", &name, json!({"rules": rules(grants)}));
    share["metadata"]["labels"][audience_label(audience)] = json!("true");
    share
}

fn audience_label(audience: &str) -> String {
    format!("rbac.kueue.x-k8s.io/{audience}")
}

fn rules(grants: &[Grant]) -> Vec<Value> {
    grants.iter().copied().map(rule).collect()
}

fn rule((group, resources, verbs): Grant) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

fn rule_for(names: &[&str], grant: Grant) -> Value {
    let mut rule = rule(grant);
    rule["resourceNames"] = json!(names);
    rule
}
