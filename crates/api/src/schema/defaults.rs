//! Filling in what a schema says absent fields mean.

use serde_json::Value;

pub(crate) fn fill_defaults(value: &mut Value, schema: &Value) {
    match (value, &schema["properties"]) {
        (Value::Object(fields), Value::Object(known)) => {
            for (name, schema) in known {
                if let Some(field) = fields.get_mut(name) {
                    fill_defaults(field, schema);
                } else if let Some(default) = schema.get("default") {
                    fields.insert(name.clone(), default.clone());
                }
            }
        }
        (Value::Array(items), _) => {
            items.iter_mut().for_each(|item| fill_defaults(item, &schema["items"]));
        }
        _ => {}
    }
}
