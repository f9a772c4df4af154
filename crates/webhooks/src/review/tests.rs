use k8s_openapi::ByteString;
use quotum_api::kueue::names::labels::QUEUE_NAME;
use serde_json::{Value, json};

use super::*;

const FINALIZER: &str = "kueue.x-k8s.io/resource-in-use";

type Handler = fn(&[u8], &Context) -> serde_json::Result<String>;

fn mutate(review: &[u8], context: &Context) -> serde_json::Result<String> {
    super::mutate(review, context).map(|it| it.answer_unasked(context))
}

fn kueue(version: &str, kind: &str, spec: Value) -> Value {
    let api_version = format!("kueue.x-k8s.io/{version}");
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, "spec": spec})
}

fn queue(quota: &str) -> Value {
    let flavors = json!([{"name": "a", "resources": [{"name": "cpu", "nominalQuota": quota}]}]);
    let groups = json!([{"coveredResources": ["cpu"], "flavors": flavors}]);
    kueue("v1beta2", "ClusterQueue", json!({"resourceGroups": groups}))
}

fn job(labels: Value) -> Value {
    let spec = json!({"suspend": false, "template": {"spec": {"containers": [{"name": "main"}]}}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"labels": labels}, "spec": spec})
}

fn review(old: Option<&Value>, new: &Value) -> Value {
    let (group, version) = new["apiVersion"].as_str().unwrap().split_once('/').unwrap();
    json!({"request": {
        "uid": "7",
        "kind": {"group": group, "version": version, "kind": new["kind"]},
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "object": new,
        "oldObject": old,
    }})
}

fn response(answer: serde_json::Result<String>) -> Value {
    let response = serde_json::from_str::<Value>(&answer.unwrap()).unwrap()["response"].take();
    assert_eq!(response["uid"], "7");
    response
}

fn patch_under(configuration: &Configuration, old: Option<&Value>, new: &Value) -> Value {
    let mut response = response(mutate(
        review(old, new).to_string().as_bytes(),
        &Context { configuration: configuration.clone(), ..Context::default() },
    ));
    assert_eq!(response["allowed"], true);
    let patch: Option<ByteString> = serde_json::from_value(response["patch"].take()).unwrap();
    patch.map_or(Value::Null, |patch| serde_json::from_slice(&patch.0).unwrap())
}

fn patch(new: &Value) -> Value {
    patch_under(&Configuration::default(), None, new)
}

/// The fields for which the object is refused.
fn refused(old: Option<&Value>, new: &Value) -> Vec<String> {
    let review = review(old, new).to_string();
    let response = response(validate(review.as_bytes(), &Context::default()));
    let causes = response["status"]["details"]["causes"].as_array().into_iter().flatten();
    let fields: Vec<_> = causes.map(|it| it["field"].as_str().unwrap().to_owned()).collect();
    assert_eq!(response["allowed"], fields.is_empty());
    for field in &fields {
        assert_eq!(response["status"]["code"], 403);
        assert!(response["status"]["message"].as_str().unwrap().contains(field));
    }
    fields
}

fn conversion(version: &str, objects: Value) -> Value {
    let version = format!("kueue.x-k8s.io/{version}");
    json!({"request": {"uid": "7", "desiredAPIVersion": version, "objects": objects}})
}

#[test]
fn only_a_new_managed_job_is_suspended() {
    let suspension = json!([{"op": "replace", "path": "/spec/suspend", "value": true}]);
    let (mut queued, plain) = (job(json!({QUEUE_NAME: "main"})), job(json!({})));
    assert_eq!(patch(&queued), suspension);
    assert_eq!(patch(&plain), Value::Null);

    let mut configuration = Configuration::default();
    assert_eq!(patch_under(&configuration, Some(&queued), &queued), Value::Null);
    configuration.manage_jobs_without_queue_name = true;
    assert_eq!(patch_under(&configuration, None, &plain), suspension);
    configuration.integrations.frameworks.clear();
    assert_eq!(patch_under(&configuration, None, &queued), Value::Null);

    queued["spec"]["suspend"] = json!(true);
    assert_eq!(patch(&queued), Value::Null);
}

#[test]
fn the_finalizer_is_added_once_and_nothing_is_dropped() {
    for kind in ["ClusterQueue", "ResourceFlavor"] {
        for (before, after) in
            [(json!(null), json!([FINALIZER])), (json!(["a.io/b"]), json!(["a.io/b", FINALIZER]))]
        {
            let mut object = kueue("v1beta2", kind, json!({"fromTheFuture": 1}));
            object["metadata"]["finalizers"] = before;
            let operations: json_patch::Patch = serde_json::from_value(patch(&object)).unwrap();
            json_patch::patch(&mut object, &operations).unwrap();
            assert_eq!(object["metadata"]["finalizers"], after);
            assert_eq!(object["spec"], json!({"fromTheFuture": 1}));
            assert_eq!(patch(&object), Value::Null);
        }
    }
}

#[test]
fn a_denial_names_every_field() {
    const QUOTA: &str = "spec.resourceGroups[0].flavors[0].resources[0].nominalQuota";
    assert!(refused(None, &queue("1")).is_empty());
    assert_eq!(refused(None, &queue("lots")), [QUOTA]);
    assert_eq!(refused(Some(&queue("1")), &queue("lots")), [QUOTA]);
    let mut twice_wrong = queue("-1");
    twice_wrong["spec"]["fairSharing"] = json!({"weight": "-1"});
    let mut fields = refused(None, &twice_wrong);
    fields.sort();
    assert_eq!(fields, ["spec.fairSharing.weight", QUOTA]);
}

#[test]
fn an_invalid_object_may_be_repaired_or_left_no_worse() {
    for mut old in [queue("-1"), queue("lots")] {
        let mut new = old.clone();
        old["metadata"]["finalizers"] = json!([FINALIZER]);
        new["status"] = json!({"pendingWorkloads": 1});
        assert!(refused(Some(&old), &new).is_empty());
        assert!(refused(Some(&old), &queue("1")).is_empty());
        new["spec"]["fairSharing"] = json!({"weight": "-1"});
        assert_eq!(refused(Some(&old), &new), ["spec.fairSharing.weight"]);
    }
}

#[test]
fn frozen_fields_are_checked_at_any_version() {
    for version in ["v1beta1", "v1beta2"] {
        let queue = |target| kueue(version, "LocalQueue", json!({"clusterQueue": target}));
        assert_eq!(refused(Some(&queue("a")), &queue("b")), ["spec.clusterQueue"]);
    }
}

#[test]
fn a_job_is_checked_only_if_it_is_or_was_managed() {
    const LIMIT: &str = "kueue.x-k8s.io/max-exec-time-seconds";
    assert!(refused(None, &job(json!({LIMIT: "0"}))).is_empty());
    let fields = refused(None, &job(json!({LIMIT: "0", QUEUE_NAME: "main"})));
    assert_eq!(fields, [format!("metadata.labels[{LIMIT}]")]);
    let fields = refused(Some(&job(json!({QUEUE_NAME: "main"}))), &job(json!({})));
    assert_eq!(fields, [format!("metadata.labels[{QUEUE_NAME}]")]);
}

#[test]
fn other_kinds_and_deletions_pass() {
    assert!(refused(None, &kueue("v1beta2", "MultiKueueConfig", json!(1))).is_empty());
    let mut deletion = review(None, &queue("-1"));
    deletion["request"]["operation"] = json!("DELETE");
    let answer = validate(deletion.to_string().as_bytes(), &Context::default());
    assert_eq!(response(answer)["allowed"], true);
}

#[test]
fn a_list_is_converted_in_order_or_not_at_all() {
    let cohort = |version, spec| kueue(version, "Cohort", spec);
    let new = cohort("v1beta2", json!({"parentName": "b"}));
    let mixed = json!([cohort("v1alpha1", json!({"parent": "a"})), new]);
    let answer = response(convert(conversion("v1beta2", mixed.clone()).to_string().as_bytes()));
    assert_eq!(answer["result"]["status"], "Success");
    let expected = json!([cohort("v1beta2", json!({"parentName": "a"})), new]);
    assert_eq!(answer["convertedObjects"], expected);

    let answer = response(convert(conversion("v9", mixed).to_string().as_bytes()));
    assert_eq!(answer["result"]["status"], "Failure");
    let message = answer["result"]["message"].as_str().unwrap();
    assert!(message.contains("\"x\"") && message.contains("v9"), "{message}");
}

fn pointers(value: &Value, here: &str, found: &mut Vec<String>) {
    found.push(here.to_owned());
    for (key, field) in value.as_object().into_iter().flatten() {
        pointers(field, &format!("{here}/{}", key.replace('/', "~1")), found);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        pointers(item, &format!("{here}/{index}"), found);
    }
}

#[test]
fn any_body_gets_an_answer_or_an_error() {
    let configuration = Context::default();
    let handlers: [Handler; 3] = [mutate, validate, |review, _| convert(review)];
    for body in [&b""[..], b"\xff", b"{}", b"[]", &[b'['; 100_000]] {
        assert!(handlers.iter().all(|handler| handler(body, &configuration).is_err()));
    }

    let job = job(json!({QUEUE_NAME: "main"}));
    let old_queue = kueue("v1beta1", "ClusterQueue", json!({"admissionChecks": ["a"]}));
    let reviews = [
        review(None, &job),
        review(None, &old_queue),
        review(Some(&job), &job),
        review(Some(&queue("1")), &queue("2")),
        conversion("v1beta2", json!([old_queue])),
    ];
    for review in reviews {
        let mut places = Vec::new();
        pointers(&review, "", &mut places);
        for place in places {
            for junk in [json!(null), json!(-1e300), json!("?"), json!([[]]), json!({})] {
                let mut review = review.clone();
                *review.pointer_mut(&place).unwrap() = junk;
                let body = review.to_string();
                for answer in handlers.iter().flat_map(|it| it(body.as_bytes(), &configuration)) {
                    let answer: Value = serde_json::from_str(&answer).unwrap();
                    assert_eq!(answer["response"]["uid"], review["request"]["uid"]);
                }
            }
        }
    }
}
