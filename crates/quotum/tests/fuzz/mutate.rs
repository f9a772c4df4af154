//! Small damage to valid input, which reaches further into a parser than noise does.

use fastrand::Rng;
use serde_json::{Value, json};

const SEPARATORS: [&str; 12] = [",", "|", "\"", "\n", "\r", " ", ":", "=", ".", "-", "/", "\0"];
const WORDS: [&str; 22] = [
    "",
    "0",
    "-1",
    "0.0000000001",
    "2147483647",
    "4294967296",
    "9223372036854775807",
    "99999999999999999999999999999999999999999",
    "1e308",
    "e-2147483648",
    "NaN",
    "Ei",
    "Ki",
    "m",
    "h",
    "µs",
    "d",
    "true",
    "Unknown",
    "9999-12-31T23:59:59Z",
    "é",
    "😀",
];

pub fn one_of<T: Copy>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())]
}

pub fn text(rng: &mut Rng, valid: &str) -> String {
    let mut text: Vec<char> = valid.chars().collect();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=text.len());
        let end = text.len().min(start + rng.usize(..6));
        let piece = match rng.u8(..4) {
            0 => one_of(rng, &SEPARATORS).chars().collect(),
            1 => text[start..end].repeat(rng.usize(..40)),
            _ => one_of(rng, &WORDS).chars().collect(),
        };
        text.splice(start..end, piece);
    }
    text.into_iter().collect()
}

pub fn json(rng: &mut Rng, valid: &Value) -> Value {
    let mut value = valid.clone();
    for _ in 0..rng.usize(1..4) {
        let mut pointers = Vec::new();
        collect_pointers(&value, String::new(), &mut pointers);
        let chosen = pointers.swap_remove(rng.usize(..pointers.len()));
        value.pointer_mut(&chosen).into_iter().for_each(|it| damage(rng, it));
    }
    value
}

fn collect_pointers(value: &Value, pointer: String, all: &mut Vec<String>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        collect_pointers(item, format!("{pointer}/{index}"), all);
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        collect_pointers(field, format!("{pointer}/{}", key.replace('/', "~1")), all);
    }
    all.push(pointer);
}

/// Changes a value at random. It mostly keeps the type, or nothing would get past the schema.
fn damage(rng: &mut Rng, value: &mut Value) {
    let others = [Value::Null, json!({}), json!([]), json!(""), json!(0.5), json!(true)];
    match value {
        _ if rng.u8(..8) == 0 => *value = others[rng.usize(..others.len())].clone(),
        Value::String(it) if rng.bool() => *it = text(rng, it),
        Value::String(it) => *it = one_of(rng, &WORDS).into(),
        Value::Number(_) => {
            let ends = [0, 1, -1, 1000, i32::MAX.into(), i32::MIN.into(), i64::MAX, i64::MIN];
            *value = one_of(rng, &ends).into();
        }
        Value::Bool(it) => *it = !*it,
        Value::Array(items) if rng.bool() => items.extend(items.first().cloned()),
        Value::Array(items) => _ = items.pop(),
        Value::Object(fields) => fields.retain(|_, _| rng.u8(..4) > 0),
        Value::Null => {}
    }
}
