//! Whether an object may take part in admission.

use quotum_api::{Object, Problem};

/// What makes an object invalid: what kept it from being decoded, or else the first rule that it
/// breaks. Such an object takes no part in admission, but quota that it holds stays counted.
pub(crate) fn problem_of(object: &Object, decoding: Option<&Problem>) -> Option<String> {
    let describe = |problem: &Problem| format!("{}: {}", problem.path, problem.message);
    decoding.map(describe).or_else(|| quotum_api::validate(object).first().map(describe))
}
