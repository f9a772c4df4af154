//! YAML with one rule on each line, so that a changed permission is a small diff.

use serde_json::Value;

/// An object's fields, each on a line of its own. Each item of a list has a line too.
pub fn block(object: &Value, indent: &str) -> String {
    let fields = object.as_object().expect("an object").iter();
    fields
        .map(|(name, value)| match value.as_array() {
            Some(list) => format!("{indent}{name}:\n{}", items(list, &format!("{indent}  "))),
            None => format!("{indent}{name}: {}\n", flow(value)),
        })
        .collect()
}

pub fn items(list: &[Value], indent: &str) -> String {
    list.iter().map(|item| format!("{indent}- {}\n", flow(item))).collect()
}

/// A value on one line. Strings are always quoted, so a placeholder can be found and replaced.
fn flow(value: &Value) -> String {
    match value {
        Value::Array(list) => format!("[{}]", list.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|(name, value)| format!("{name}: {}", flow(value))).collect();
            format!("{{{}}}", fields.join(", "))
        }
        scalar => scalar.to_string(),
    }
}

/// Replaces each string that is a placeholder with the template expression that it stands for.
pub fn fill_in(text: String, placeholders: &[(&str, &str)]) -> String {
    placeholders.iter().fold(text, |text, (placeholder, expression)| {
        let text =
            text.replace(&format!("\"{placeholder}\""), &format!("{{{{ quote {expression} }}}}"));
        let in_front = format!("\"{placeholder}/");
        let text = text.replace(&in_front, &format!("\"{{{{ {expression} }}}}/"));
        assert!(!text.contains(placeholder), "{placeholder} is left inside a string:\n{text}");
        text
    })
}
