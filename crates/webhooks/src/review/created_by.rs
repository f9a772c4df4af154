//! Recording who created a job or a pod, and keeping that record as it is.

use std::collections::BTreeMap;

use quotum_api::annotations::CREATED_BY;
use serde::Deserialize;
use serde_json::json;

use super::admission::{Operation, Request};

const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
const SERVICE_ACCOUNT: &str = "system:serviceaccount:";

/// The part of an object that matters here. The rest is skipped, since an object that could not be read would be let
/// in without a creator.
#[derive(Deserialize)]
struct Outline {
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    annotations: Option<BTreeMap<String, Option<String>>>,
    owner_references: Option<Vec<Owner>>,
}

#[derive(Deserialize)]
struct Owner {
    controller: Option<bool>,
}

impl Metadata {
    fn creator(&self) -> Option<&str> {
        Some(self.annotations.as_ref()?.get(CREATED_BY)?.as_deref().unwrap_or_default())
    }

    fn has_controller(&self) -> bool {
        self.owner_references.iter().flatten().any(|it| it.controller == Some(true))
    }
}

/// Reviews a creation or an update. The registration chooses the kinds and the namespaces.
pub fn created_by(review: &[u8]) -> serde_json::Result<String> {
    let request = Request::<Option<Outline>>::read_as(review)?;
    let [new, old] =
        [&request.object, &request.old_object].map(|it| it.as_ref()?.metadata.as_ref());
    let Some(new) = new else { return Ok(request.allow()) };
    let user = request.user_name();
    let is_made_for_owner = new.has_controller() && is_controller(user, &request.namespace);
    let wanted = match request.operation {
        // The API server copies a Binding's annotations to its pod.
        Operation::Create if is_made_for_owner || request.is_about("", "Binding") => None,
        Operation::Create => Some(user),
        Operation::Update => old.and_then(Metadata::creator),
        Operation::Other => new.creator(),
    };
    let path = format!("/metadata/annotations/{}", CREATED_BY.replace('/', "~1"));
    let operation = match wanted {
        _ if wanted == new.creator() => return Ok(request.allow()),
        None => json!({"op": "remove", "path": path}),
        Some(user) if new.annotations.is_some() => {
            json!({"op": "add", "path": path, "value": user})
        }
        Some(user) => {
            json!({"op": "add", "path": "/metadata/annotations", "value": {CREATED_BY: user}})
        }
    };
    Ok(request.allow_with(&serde_json::from_value(json!([operation]))?))
}

/// Whether a user acts for others in a namespace. Its own ServiceAccounts do not, since its tenants can use those.
fn is_controller(user: &str, namespace: &str) -> bool {
    let account = user.strip_prefix(SERVICE_ACCOUNT);
    user == CONTROLLER_MANAGER
        || account.is_some_and(|it| !it.starts_with(&format!("{namespace}:")))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use serde_json::Value;

    use super::*;

    /// The annotations that an object is stored with.
    fn stored(user: &str, mut object: Value, old: Value) -> Value {
        let review = json!({"request": {
            "uid": "7", "kind": {"version": "v1", "kind": "Pod"}, "namespace": "team",
            "operation": if old.is_null() { "CREATE" } else { "UPDATE" },
            "userInfo": {"username": user}, "object": object, "oldObject": old,
        }});
        let answer = created_by(review.to_string().as_bytes()).unwrap();
        let mut answer: Value = serde_json::from_str(&answer).unwrap();
        assert_eq!(answer["response"]["allowed"], true);
        let patch: Option<ByteString> =
            serde_json::from_value(answer["response"]["patch"].take()).unwrap();
        if let Some(patch) = patch {
            let patch: json_patch::Patch = serde_json::from_slice(&patch.0).unwrap();
            json_patch::patch(&mut object, &patch).unwrap();
        }
        object["metadata"]["annotations"].take()
    }

    #[test]
    fn only_a_controller_makes_an_object_for_its_owner() {
        for (user, controller, is_named) in [
            (CONTROLLER_MANAGER, true, false),
            (CONTROLLER_MANAGER, false, true),
            ("system:serviceaccount:team-operators:jobset", true, false),
            ("system:serviceaccount:team:default", true, true),
            ("ann", true, true),
        ] {
            let metadata = json!({"annotations": {CREATED_BY: "bob"}, "ownerReferences": [{"controller": controller}]});
            let expected = if is_named { json!({CREATED_BY: user}) } else { json!({}) };
            assert_eq!(
                stored(user, json!({"metadata": metadata}), Value::Null),
                expected,
                "{user}"
            );
        }
    }

    #[test]
    fn an_update_keeps_the_old_state_and_its_other_annotations() {
        let with = |annotations| json!({"metadata": {"annotations": annotations}});
        let (by_ann, by_nobody) = (with(json!({CREATED_BY: "ann"})), with(Value::Null));
        assert_eq!(stored("bob", by_nobody.clone(), by_ann.clone()), json!({CREATED_BY: "ann"}));
        let forged = with(json!({CREATED_BY: "bob", "a": "b"}));
        assert_eq!(stored("bob", forged.clone(), by_ann), json!({CREATED_BY: "ann", "a": "b"}));
        assert_eq!(stored("bob", forged, by_nobody), json!({"a": "b"}));
    }

    #[test]
    fn an_object_that_is_nested_too_deeply_to_decode_gets_its_creator() {
        let spec = (0..200).fold(Value::Null, |inner, _| json!([inner]));
        let object = json!({"metadata": {}, "spec": spec});
        assert_eq!(stored("ann", object, Value::Null), json!({CREATED_BY: "ann"}));
    }
}
