//! The `target` of a patch.

use regex_lite::Regex;

use super::resource::Resource;
use super::{Built, fields, mistake};
use crate::yaml::Editable;

const PATTERNS: [&str; 5] = ["group", "version", "kind", "namespace", "name"];
const SELECTORS: [(&str, &str); 2] =
    [("labelSelector", "labels"), ("annotationSelector", "annotations")];

pub(super) struct Target {
    /// The expressions for the fields of [`PATTERNS`].
    patterns: [Option<Regex>; 5],
    requirements: Vec<Requirement>,
}

/// One term of a selector, such as `team in (a, b)`.
struct Requirement {
    map: &'static str,
    key: String,
    /// Without values, the key only has to exist.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Target {
    pub fn read<'a>(written: &Editable<'a>) -> Built<'a, Self> {
        fields::check_item(written, &[&PATTERNS[..], &SELECTORS.map(|it| it.0)].concat())?;
        let mut target = Self { patterns: Default::default(), requirements: Vec::new() };
        for (field, pattern) in PATTERNS.into_iter().zip(&mut target.patterns) {
            let Some((entry, text)) = written.get(field).zip(written.text_at(&[field])) else {
                continue;
            };
            *pattern = Some(Regex::new(&format!("^(?:{text})$")).map_err(|error| {
                let message = format!("`{text}` is not a regular expression: {error}");
                mistake(entry.at, message, "`.*` stands for any text")
            })?);
        }
        for (field, map) in SELECTORS {
            let Some((entry, text)) = written.get(field).zip(written.text_at(&[field])) else {
                continue;
            };
            for term in terms(text) {
                target.requirements.push(Requirement::read(map, term.trim()).ok_or_else(|| {
                    let hint = "write terms such as `a=b`, `a!=b`, `a in (b, c)` or `!a`";
                    mistake(entry.at, format!("`{text}` is not a selector"), hint)
                })?);
            }
        }
        Ok(target)
    }

    pub fn selects(&self, resource: &Resource<'_>) -> bool {
        let [group, version, kind, namespace, name] = &self.patterns;
        let fits =
            |pattern: &Option<Regex>, text| pattern.as_ref().is_none_or(|it| it.is_match(text));
        // kustomize tries an object's first name and its present one, and none between.
        let ends = || resource.identities().take(1).chain(resource.identities().last());
        fits(group, resource.group_and_version().0)
            && fits(version, resource.group_and_version().1)
            && fits(kind, resource.kind())
            && ends().any(|it| fits(namespace, if resource.takes_namespace() { it.0 } else { "" }))
            && ends().any(|it| fits(name, it.1))
            && self.requirements.iter().all(|it| it.holds_for(resource))
    }
}

/// Splits a selector at the commas that are outside brackets.
fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    selector.split(move |character| {
        is_inside = (is_inside || character == '(') && character != ')';
        character == ',' && !is_inside
    })
}

impl Requirement {
    fn read(map: &'static str, term: &str) -> Option<Self> {
        let operators =
            [("!=", true), ("==", false), ("=", false), (" notin", true), (" in", false)];
        let split = operators.into_iter().find_map(|(it, not)| Some((term.split_once(it)?, not)));
        let (key, values, is_negated) = match split {
            Some(((key, values), is_negated)) => {
                let values = values.trim().trim_matches(['(', ')']).split(',');
                (key.trim(), Some(values.map(|it| it.trim().into()).collect()), is_negated)
            }
            None => (term.trim_start_matches(['!', ' ']), None, term.starts_with('!')),
        };
        let is_key =
            !key.is_empty() && key.chars().all(|it| it.is_alphanumeric() || "-_./".contains(it));
        is_key.then(|| Self { map, key: key.into(), values, is_negated })
    }

    fn holds_for(&self, resource: &Resource<'_>) -> bool {
        let value = resource.object.find(&["metadata", self.map, &self.key]);
        let is_listed =
            |value: &str| self.values.as_ref().is_none_or(|all| all.iter().any(|it| it == value));
        value.is_some_and(|it| is_listed(it.text().unwrap_or_default())) != self.is_negated
    }
}
