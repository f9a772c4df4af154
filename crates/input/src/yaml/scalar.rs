//! Gives unquoted scalars the types that kubectl gives them, which are those of YAML 1.1.

use serde_json::Value;

/// The number of digits up to which any decimal survives a trip through an `f64`.
const EXACT_DIGITS: usize = f64::DIGITS as usize;

pub(super) fn resolve(text: &str) -> Value {
    match text {
        _ if is_null(text) => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => {
            true.into()
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => {
            false.into()
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

pub(super) fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|first| matches!(first, '0'..='9' | '+' | '-' | '.')) {
        return None;
    }
    let text = text.replace('_', "");
    integer(&text).or_else(|| decimal(&text))
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') {
        0i64.checked_sub_unsigned(magnitude).map(Value::from)
    } else {
        Some(magnitude.into())
    }
}

/// Reads a decimal number. One that an `f64` would round gives `None` and stays text, from which a quantity reads it
/// exactly.
fn decimal(text: &str) -> Option<Value> {
    let number: f64 = text.parse().ok()?;
    let mantissa = text.split(['e', 'E']).next()?;
    let significant = mantissa.trim_matches(['+', '-', '0', '.']);
    let digits = significant.bytes().filter(u8::is_ascii_digit).count();
    let is_exact = digits <= EXACT_DIGITS
        && number.abs() < 10f64.powi(EXACT_DIGITS as i32)
        && (number.is_normal() || digits == 0);
    is_exact.then(|| if number.fract() == 0.0 { (number as i64).into() } else { number.into() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::resolve;

    #[test]
    fn scalars_resolve_as_kubectl_resolves_them() {
        for (text, expected) in [
            ("~", json!(null)),
            ("yes", json!(true)),
            ("Off", json!(false)),
            ("0", json!(0)),
            ("0644", json!(420)),
            ("08", json!(8)),
            ("-0x1f", json!(-31)),
            ("1_000", json!(1000)),
            ("4.0", json!(4)),
            ("1e3", json!(1000)),
            (".5", json!(0.5)),
            ("9007199254740993", json!(9_007_199_254_740_993_i64)),
        ] {
            assert_eq!(resolve(text), expected, "{text}");
        }
    }

    #[test]
    fn other_scalars_and_numbers_that_would_be_rounded_stay_text() {
        let words = ["500m", "1.2.3", "2026-01-01", "1:30", "-", "+inf", "-nan", "++1", "0x"];
        let numbers = ["123456789012345678901", "1.0000000000000000001", "1e400", "1e-400"];
        for text in words.into_iter().chain(numbers) {
            assert_eq!(resolve(text), json!(text));
        }
    }
}
