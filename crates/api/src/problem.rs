//! What is wrong with a document, where, and what might fix it.

use std::fmt;

const PUT_IN_QUOTES: &str = "put it in quotes";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub path: FieldPath,
    pub message: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(path: FieldPath, message: impl Into<String>) -> Self {
        Problem { path, message: message.into(), hint: None }
    }

    #[must_use]
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Problem { hint: Some(hint.into()), ..self }
    }

    /// Adds a "did you mean" hint if one of the candidates is close to `word`.
    #[must_use]
    pub fn suggesting<'a, S: AsRef<str> + ?Sized + 'a>(
        self,
        word: &str,
        candidates: impl IntoIterator<Item = &'a S>,
    ) -> Self {
        match suggest(word, candidates) {
            Some(candidate) => self.with_hint(format!("did you mean `{candidate}`?")),
            None => self,
        }
    }

    /// Makes the hint repeat the value as it was typed: `y` or `1.10`, not `true` or `1.1`.
    #[must_use]
    pub fn with_spelling(self, text: Option<&str>) -> Self {
        let is_about_quotes = self.hint.as_ref().is_some_and(|it| it.starts_with(PUT_IN_QUOTES));
        match text.filter(|_| is_about_quotes) {
            Some(text) => self.with_hint(quoting_hint(text)),
            None => self,
        }
    }
}

pub(crate) fn quoting_hint(value: impl fmt::Display) -> String {
    format!("{PUT_IN_QUOTES}: \"{value}\"")
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.steps().is_empty() {
            write!(formatter, "{}: ", self.path)?;
        }
        formatter.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(formatter, " ({hint})"))
    }
}

impl std::error::Error for Problem {}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Key(String),
    Index(usize),
}

/// The way from the top of a document to one value, such as `spec.resourceGroups[0].flavors`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(Vec<Step>);

impl FieldPath {
    pub fn root() -> Self {
        FieldPath::default()
    }

    #[must_use]
    pub fn key(&self, key: impl Into<String>) -> Self {
        self.then(Step::Key(key.into()))
    }

    #[must_use]
    pub fn index(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    fn then(&self, step: Step) -> Self {
        self.0.iter().cloned().chain([step]).collect()
    }
}

impl FromIterator<Step> for FieldPath {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Self {
        FieldPath(steps.into_iter().collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Index(index) => write!(formatter, "[{index}]")?,
                // The dots of a label's name would read as further steps.
                Step::Key(key) if key.contains(['.', '/']) => write!(formatter, "[{key}]")?,
                Step::Key(key) if position == 0 => formatter.write_str(key)?,
                Step::Key(key) => write!(formatter, ".{key}")?,
            }
        }
        Ok(())
    }
}

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn suggest<'a, S: AsRef<str> + ?Sized + 'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a S>,
) -> Option<&'a str> {
    closest(word, candidates, (word.len() / 3).clamp(1, 4))
}

/// The first of the nearest candidates within `max_edits` of `word`, ignoring case.
pub(crate) fn closest<'a, S: AsRef<str> + ?Sized + 'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a S>,
    max_edits: usize,
) -> Option<&'a str> {
    // Measuring takes quadratic time, and no valid name is this long.
    const MAX_LENGTH: usize = 320;
    if word.len() > MAX_LENGTH {
        return None;
    }
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(AsRef::as_ref)
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= max_edits)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(edits, _)| *edits <= max_edits)
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_read_as_in_kubernetes() {
        let groups = FieldPath::root().key("spec").key("resourceGroups");
        assert_eq!(groups.index(0).key("flavors").to_string(), "spec.resourceGroups[0].flavors");
        assert_eq!(FieldPath::root().key("labels").key("a.io/b").to_string(), "labels[a.io/b]");
    }

    #[test]
    fn only_close_words_are_suggested() {
        let fields = ["name", "nominalQuota", "lendingLimit"];
        assert_eq!(suggest("nmae", fields), Some("name"));
        assert_eq!(suggest("NOMINAL_QUOTA", fields), Some("nominalQuota"));
        assert_eq!(suggest("weight", fields), None);
    }
}
