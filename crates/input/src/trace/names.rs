//! Turns what a log calls things into names and labels that Kubernetes allows.

use unicode_normalization::UnicodeNormalization;

const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;

/// A team's name in a form that an object can have: `Vision_Lab` is `vision-lab`.
pub fn object_name(team: &str) -> String {
    // Systems differ in how they write an accent, and keyboards in the width of letters.
    fold(&team.nfkc().collect::<String>())
}

/// The same, of the characters as they are written.
pub(super) fn fold(team: &str) -> String {
    let is_kept = |it: char| it.is_ascii_alphanumeric() || it == '.' || it == '-';
    let name = team.to_ascii_lowercase().replace(|it| !is_kept(it), "-");
    let parts = name.split('.').map(|it| it.trim_matches('-')).filter(|it| !it.is_empty());
    distinct(parts.collect::<Vec<_>>().join("."), team, MAX_NAME)
}

/// A team's name in a form that a namespace can have.
pub fn namespace_name(team: &str) -> String {
    let name = object_name(team);
    distinct(name.replace('.', "-"), &name, MAX_LABEL)
}

/// A model's name in a form that a label can have: `Tesla V100` is `Tesla-V100`.
pub(super) fn label_value(text: &str) -> String {
    let is_kept = |it: char| it.is_ascii_alphanumeric() || matches!(it, '.' | '-' | '_');
    let words: Vec<_> = text.split(|it| !is_kept(it)).filter(|it| !it.is_empty()).collect();
    match text.trim() {
        "" => String::new(),
        _ => distinct(words.join("-").trim_matches(['.', '-', '_']).into(), text, MAX_LABEL),
    }
}

pub(super) fn label_key(text: &str) -> String {
    match text.split_once('/') {
        Some((prefix, name)) => format!("{}/{}", object_name(prefix), label_value(name)),
        None => label_value(text),
    }
}

/// Ends a name in a checksum of its original if it has lost letters, since two may differ only in those.
fn distinct(name: String, original: &str, limit: usize) -> String {
    let is_lost = |it: char| it.is_alphanumeric() && !it.is_ascii();
    if (1..=limit).contains(&name.len()) && !original.contains(is_lost) {
        return name;
    }
    let mut checksum = flate2::Crc::new();
    checksum.update(original.as_bytes());
    let name = name[..name.len().min(limit - "-12345678".len())].trim_end_matches('.');
    format!("{}-{:08x}", if name.is_empty() { "team" } else { name }, checksum.sum())
}
