//! From the watches that reconcilers declare to the rules of a role.

use std::collections::{BTreeMap, BTreeSet};

use quotum_reconcile::{Objects, Verb, Watch};
use serde_json::{Value, json};

/// The order in which a rule lists its verbs.
const VERBS: [&str; 6] = ["list", "watch", "create", "update", "patch", "delete"];

/// One verb on one resource.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Permission {
    /// The one name that it is limited to, if it is.
    name: Option<String>,
    group: &'static str,
    resource: String,
    verb: &'static str,
}

pub(super) type Permissions = BTreeSet<Permission>;

/// The permissions to run the watches, and to make the writes that they declare.
pub(super) fn of<'a>(watches: impl IntoIterator<Item = &'a Watch>) -> Permissions {
    let mut all = Permissions::new();
    for Watch { kind, objects, verbs, .. } in watches {
        let name = if let Objects::Named(name) = objects { Some(&**name) } else { None };
        let mut allow = |name: Option<&str>, subresource: &str, verbs: &[&'static str]| {
            all.extend(verbs.iter().map(|verb| Permission {
                name: name.map(Into::into),
                group: kind.group(),
                resource: format!("{}{subresource}", kind.plural()),
                verb,
            }));
        };
        allow(name, "", &["list", "watch"]);
        for verb in *verbs {
            match verb {
                // RBAC cannot limit a creation by name.
                Verb::Create => allow(None, "", &["create"]),
                Verb::Apply => allow(name, "", &["create", "patch"]),
                Verb::Patch => allow(name, "", &["patch"]),
                Verb::PatchStatus => allow(name, "/status", &["patch"]),
                Verb::Delete => allow(name, "", &["delete"]),
                Verb::Own => allow(name, "/finalizers", &["update"]),
            }
        }
    }
    all
}

/// The rules that give the permissions. Resources of a group that have the same verbs share one.
pub(super) fn rules(permissions: &Permissions) -> Vec<Value> {
    let mut by_resource = BTreeMap::<_, Vec<_>>::new();
    for verb in VERBS {
        for it in permissions.iter().filter(|it| it.verb == verb) {
            by_resource.entry((&it.name, it.group, &it.resource)).or_default().push(verb);
        }
    }
    let mut by_verbs = BTreeMap::<_, Vec<_>>::new();
    for ((name, group, resource), verbs) in by_resource {
        by_verbs.entry((name, group, verbs)).or_default().push(resource);
    }
    let rules = by_verbs.into_iter().map(|((name, group, verbs), resources)| {
        let mut rule = json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
        if let Some(name) = name {
            rule["resourceNames"] = json!([name]);
        }
        rule
    });
    rules.collect()
}
