use fastrand::Rng;
use k8s_openapi::ByteString;
use quotum_webhooks::review::{self, Context};
use serde_json::{Value, json};

use crate::scenarios::objects;
use crate::{fuzz, mutate};

fn admission_review(rng: &mut Rng, objects: &[Value]) -> Value {
    let valid = &objects[rng.usize(..objects.len())];
    let api_version = valid["apiVersion"].as_str().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let old = match rng.u8(..3) {
        0 => Value::Null,
        1 => valid.clone(),
        _ => mutate::json(rng, valid),
    };
    json!({"request": {
        "uid": "7",
        "kind": {"group": group, "version": version, "kind": valid["kind"]},
        "operation": if old.is_null() { "CREATE" } else { "UPDATE" },
        "object": mutate::json(rng, valid),
        "oldObject": old,
    }})
}

fn response(answer: serde_json::Result<String>) -> Value {
    let mut answer: Value = serde_json::from_str(&answer.expect("it is a review")).expect("JSON");
    assert_eq!(answer["response"]["uid"], "7");
    answer["response"].take()
}

fn context() -> Context {
    Context::default()
}

#[test]
fn a_refusal_says_why() {
    let (objects, context) = (objects(), context());
    fuzz(
        |rng| admission_review(rng, &objects).to_string(),
        |body| {
            let response = response(review::validate(body.as_bytes(), &context));
            let says_why = response["status"]["message"].as_str().is_some_and(|it| !it.is_empty());
            assert_eq!(response["allowed"], !says_why);
            !says_why
        },
    );
}

fn patch_in(mut response: Value) -> Option<json_patch::Patch> {
    let bytes: Option<ByteString> =
        serde_json::from_value(response["patch"].take()).expect("base64");
    bytes.map(|it| serde_json::from_slice(&it.0).expect("a JSON Patch"))
}

/// Checks that a webhook's patch applies to the object under review, and that the result gets no other.
fn check_patches_once(patch_for: impl Fn(&Value) -> Option<json_patch::Patch>) {
    let objects = objects();
    fuzz(
        |rng| admission_review(rng, &objects),
        |body| {
            let Some(patch) = patch_for(body) else { return false };
            let mut body = body.clone();
            json_patch::patch(&mut body["request"]["object"], &patch).expect("it applies");
            assert_eq!(patch_for(&body), None);
            true
        },
    );
}

#[test]
fn a_patch_applies_and_is_needed_once() {
    let context = context();
    check_patches_once(|body| {
        let answer = review::mutate(body.to_string().as_bytes(), &context);
        patch_in(response(answer.map(|it| it.answer_unasked(&context))))
    });
}

#[test]
fn the_creator_is_patched_once_or_the_review_is_refused() {
    check_patches_once(|body| {
        let answer = review::created_by(body.to_string().as_bytes()).ok()?;
        let patch = patch_in(response(Ok(answer)))?;
        // An API server sends only metadata that it could decode.
        body["request"]["object"]["metadata"].is_object().then_some(patch)
    });
}

#[test]
fn a_conversion_gives_the_version_that_was_asked_for() {
    let objects = objects();
    fuzz(
        |rng| {
            let version = mutate::one_of(rng, &["v1alpha1", "v1beta1", "v1beta2"]);
            let (version, chosen) =
                (format!("kueue.x-k8s.io/{version}"), rng.usize(..objects.len()));
            let damaged = [mutate::json(rng, &objects[chosen])];
            json!({"request": {"uid": "7", "desiredAPIVersion": version, "objects": damaged}})
        },
        |body| {
            let response = response(review::convert(body.to_string().as_bytes()));
            let has_succeeded = response["result"]["status"] == "Success";
            let version = &response["convertedObjects"][0]["apiVersion"];
            assert_eq!(*version == body["request"]["desiredAPIVersion"], has_succeeded);
            has_succeeded
        },
    );
}
