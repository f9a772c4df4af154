//! The AdmissionReview, and the answers to it.

use k8s_openapi::ByteString;
use quotum_api::config::Configuration;
use quotum_api::installed::QUOTUM;
use quotum_api::{Kind, Problem};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<Content: Default = Value> {
    uid: String,
    kind: GroupVersionKind,
    #[serde(default)]
    pub namespace: String,
    pub operation: Operation,
    #[serde(default)]
    pub object: Content,
    #[serde(default)]
    pub old_object: Content,
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default)]
    user_info: Value,
    #[serde(default)]
    options: Value,
}

#[derive(Deserialize)]
struct GroupVersionKind {
    #[serde(default)]
    group: String,
    version: String,
    kind: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Review<Content: Default> {
    request: Request<Content>,
}

impl Request {
    pub fn read(review: &[u8]) -> serde_json::Result<Self> {
        Self::read_as(review)
    }

    /// Reads a review whose objects cannot be read, such as one that is nested too deeply.
    pub fn read_without_objects(review: &[u8]) -> serde_json::Result<Self> {
        let Request { uid, kind, namespace, operation, dry_run, user_info, options, .. } =
            Request::<IgnoredAny>::read_as(review)?;
        let (object, old_object) = Default::default();
        Ok(Self {
            uid,
            kind,
            namespace,
            operation,
            object,
            old_object,
            dry_run,
            user_info,
            options,
        })
    }

    pub fn kind(&self, configuration: &Configuration) -> Option<Kind> {
        let GroupVersionKind { group, version, kind } = &self.kind;
        configuration.kind_of(&format!("{group}/{version}"), kind)
    }

    /// Whether quotum itself made the request. The registration leaves out only the ServiceAccount, and quotum may run
    /// as a person.
    pub fn is_from(&self, own_name: Option<&str>) -> bool {
        own_name.is_some_and(|it| self.user_info["username"] == it)
            && self.options["fieldManager"] == QUOTUM
    }

    /// Denies the request as Kueue does, since clients test the code. The causes are for programs that want the fields.
    pub fn deny(&self, problems: &[Problem]) -> String {
        let cause = |problem: &Problem| {
            let message = Problem { path: Default::default(), ..problem.clone() }.to_string();
            json!({"reason": "FieldValueInvalid", "field": problem.path.to_string(), "message": message})
        };
        let status = json!({
            "status": "Failure",
            "code": 403,
            "reason": "Forbidden",
            "message": problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("; "),
            "details": {
                "group": self.kind.group,
                "kind": self.kind.kind,
                "name": self.object["metadata"]["name"].as_str().unwrap_or_default(),
                "causes": problems.iter().map(cause).collect::<Vec<_>>(),
            },
        });
        self.answer(json!({"allowed": false, "status": status}))
    }
}

impl<Content: Default + DeserializeOwned> Request<Content> {
    /// Reads a review, and of its objects only what `Content` has.
    pub fn read_as(review: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(review).map(|review: Review<Content>| review.request)
    }

    pub fn is_about(&self, group: &str, kind: &str) -> bool {
        self.kind.group == group && self.kind.kind == kind
    }

    /// The name under which the API server authenticated the request.
    pub fn user_name(&self) -> &str {
        self.user_info["username"].as_str().unwrap_or_default()
    }

    pub fn allow(&self) -> String {
        self.answer(json!({"allowed": true}))
    }

    /// Allows the request with a warning, which kubectl prints.
    pub fn allow_and_warn(&self, warning: &str) -> String {
        self.answer(json!({"allowed": true, "warnings": [warning]}))
    }

    pub fn allow_with(&self, patch: &json_patch::Patch) -> String {
        let patch = patch.to_string();
        let patch = ByteString(patch.into_bytes());
        self.answer(json!({"allowed": true, "patchType": "JSONPatch", "patch": patch}))
    }

    fn answer(&self, mut response: Value) -> String {
        response["uid"] = json!(self.uid);
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
            .to_string()
    }
}
