//! Settings that turn what pods request into what quota is charged.

use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::DeviceSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Quantity;
use crate::schema::markers::{by_input, by_name, each, shaped};
use crate::shape::Shape;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Resources {
    pub quota_check_strategy: QuotaCheckStrategy,
    /// Resources whose names start like this are not charged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude_resource_prefixes: Vec<String>,
    #[schemars(transform = by_input)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub transformations: Vec<ResourceTransformation>,
    #[schemars(transform = by_name)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub device_class_mappings: Vec<DeviceClassMapping>,
}

/// What becomes of a request for a resource that the queue does not cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum QuotaCheckStrategy {
    #[default]
    BlockUndeclared,
    IgnoreUndeclared,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceTransformation {
    pub input: String,
    #[serde(default)]
    pub strategy: ResourceTransformationStrategy,
    /// Another requested resource, by whose amount the input is multiplied first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub multiply_by: Option<String>,
    /// What one unit of the input costs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, Quantity>,
}

/// Whether the input is still charged beside its outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ResourceTransformationStrategy {
    #[default]
    Retain,
    Replace,
}

/// Charges claims for devices of some classes to one named resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeviceClassMapping {
    #[schemars(transform = shaped(Shape::LabelName))]
    pub name: String,
    #[schemars(length(min = 1), transform = each(Shape::LabelName))]
    pub device_class_names: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<DeviceClassSourceConfig>,
}

/// What to charge in place of a count of devices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeviceClassSourceConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counter: Option<DeviceClassSource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<DeviceClassSource>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeviceClassSource {
    pub name: String,
    pub driver: String,
    #[serde(default)]
    pub device_selector: DeviceSelector,
}
