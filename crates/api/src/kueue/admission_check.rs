use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::schema::markers::{by_type, object_name, shaped};
use crate::shape::Shape;

/// An approval that a workload needs from another controller before it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionCheck {
    #[serde(default)]
    pub metadata: ObjectMeta,
    pub spec: AdmissionCheckSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: AdmissionCheckStatus,
}

/// Who runs a check, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionCheckSpec {
    /// The controller that runs the check. It cannot be changed.
    #[schemars(length(max = 253))]
    pub controller_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<AdmissionCheckParametersReference>,
}

/// An object that holds settings for the check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionCheckParametersReference {
    /// The object's API group.
    #[schemars(transform = object_name)]
    pub api_group: String,
    /// The object's kind.
    #[schemars(transform = shaped(Shape::KindName))]
    pub kind: String,
    /// The object's name.
    #[schemars(transform = shaped(Shape::DnsLabel))]
    pub name: String,
}

/// What the check's controller reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionCheckStatus {
    /// Active says whether the check is ready for workloads.
    #[schemars(length(max = 16), transform = by_type)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
