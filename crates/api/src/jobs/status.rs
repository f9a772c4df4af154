//! Questions that a description asks of an object.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::path::{select, set_field};

/// A question about an object. One that names nothing fails.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Test {
    /// It passes if one of these conditions is true.
    pub conditions: Vec<String>,
    /// It passes if these add up to 1 or more, counting anything but false and a number as 1.
    pub fields: Vec<String>,
    /// Only text that is one of these counts.
    pub one_of: Vec<String>,
    /// Text that is one of these does not count.
    pub none_of: Vec<String>,
    /// The fields must add up to as much as these do.
    pub at_least: Vec<String>,
    /// Turns the answer round.
    pub not: bool,
}

impl Test {
    pub fn passes(&self, object: &Value) -> bool {
        let by_fields = || self.sum(object, &self.fields) >= self.threshold(object);
        (self.condition(object).is_some() || by_fields()) != self.not
    }

    /// The first of the object's conditions that is true and that the test names.
    pub fn condition<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        let mut conditions = object["status"]["conditions"].as_array()?.iter();
        conditions.find(|it| {
            it["status"] == "True" && self.conditions.iter().any(|own| it["type"] == **own)
        })
    }

    /// Edits an object so that it passes the test, as its own controller would.
    pub fn satisfy(&self, object: &mut Value) {
        if self.not || self.passes(object) {
            return;
        }
        if let Some(type_) = self.conditions.first() {
            let mut all = object["status"]["conditions"].as_array().cloned().unwrap_or_default();
            all.push(json!({"type": type_, "status": "True"}));
            set_field(object, "status.conditions", all.into());
        } else if let Some(field) = self.fields.first() {
            let value = match self.one_of.first() {
                Some(text) => json!(text),
                None if self.none_of.is_empty() => json!(self.threshold(object)),
                None => json!("Running"),
            };
            set_field(object, field, value);
        }
    }

    fn threshold(&self, object: &Value) -> i64 {
        self.sum(object, &self.at_least).max(1)
    }

    fn sum(&self, object: &Value, paths: &[String]) -> i64 {
        let values = paths.iter().flat_map(|path| select(object, path));
        let counts = values.map(|(_, value)| match value {
            Value::Number(number) => number.as_i64().unwrap_or(0),
            Value::Bool(truth) => (*truth).into(),
            Value::String(text) => {
                let is_listed = self.one_of.is_empty() || self.one_of.contains(text);
                (is_listed && !text.is_empty() && !self.none_of.contains(text)).into()
            }
            Value::Object(fields) => (!fields.is_empty()).into(),
            _ => 1,
        });
        counts.fold(0, i64::saturating_add)
    }
}
