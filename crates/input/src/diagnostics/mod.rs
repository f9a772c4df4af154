//! Collects everything that is wrong with the input, so that one run reports it all.

mod render;

use crate::Origin;
use crate::limits::MAX_SHOWN;
use crate::source::{Location, Span};
use render::Printable;

/// The errors and warnings of one run.
#[derive(Debug, Default)]
pub struct Diagnostics {
    shown: Vec<Printable>,
    errors: usize,
    warnings: usize,
    sources: usize,
    /// The warnings that bear on no figure, which only a review of the manifests shows.
    for_review: Vec<Printable>,
    warnings_for_review: usize,
    caveats: Vec<String>,
}

/// A message as data.
pub struct Finding {
    pub is_error: bool,
    pub origin: Option<Origin>,
    pub message: String,
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    Error,
    Warning,
}

pub(crate) struct Diagnostic<'a> {
    severity: Severity,
    message: String,
    location: Option<Location<'a>>,
    hint: Option<String>,
    note: Option<&'static str>,
}

impl Diagnostics {
    /// The number of errors. With any, the scenario is incomplete and should not be run.
    pub fn error_count(&self) -> usize {
        self.errors
    }

    pub fn warning_count(&self) -> usize {
        self.warnings
    }

    /// The messages in input order, ready for a terminal. Empty when there are none.
    pub fn render(&self, color: bool) -> String {
        let mut shown: Vec<_> = self.shown.iter().collect();
        shown.sort_by_key(|message| message.position());
        let mut paragraphs: Vec<_> = shown.iter().map(|message| message.render(color)).collect();
        for (count, noun) in [(self.errors, "error"), (self.warnings, "warning")] {
            match count.saturating_sub(MAX_SHOWN) {
                0 => {}
                1 => paragraphs.push(format!("... and 1 more {noun}\n")),
                more => paragraphs.push(format!("... and {more} more {noun}s\n")),
            }
        }
        paragraphs.join("\n")
    }

    /// The messages that [`render`](Self::render) shows, as data.
    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.shown.iter().map(Printable::finding)
    }

    /// Drops the warnings that are not wanted, and those that were only counted.
    pub fn retain_warnings(&mut self, is_wanted: impl Fn(&Finding) -> bool) {
        self.shown.retain(|it| it.finding().is_error || is_wanted(&it.finding()));
        self.warnings = self.findings().filter(|it| !it.is_error).count();
    }

    /// Adds the warnings about what quotum accepts and does not act on, for a command that reviews manifests.
    pub fn include_review(&mut self) {
        let room = MAX_SHOWN.saturating_sub(self.warnings);
        self.shown.extend(self.for_review.drain(..).take(room));
        self.warnings += std::mem::take(&mut self.warnings_for_review);
    }

    pub(crate) fn push_for_review(&mut self, warning: Diagnostic<'_>) {
        self.warnings_for_review += 1;
        if self.warnings_for_review <= MAX_SHOWN {
            self.for_review.push(Printable::new(warning));
        }
    }

    /// Records a sentence about something that was left out, and may change a figure. Returns whether it is new.
    pub(crate) fn caveat(&mut self, sentence: impl AsRef<str>) -> bool {
        let sentence = render::tidy(sentence.as_ref());
        let is_new = !self.caveats.contains(&sentence);
        match self.caveats.len() {
            ..MAX_SHOWN if is_new => self.caveats.push(sentence),
            MAX_SHOWN if is_new => self.caveats.push("Still more of the input is left out".into()),
            _ => {}
        }
        is_new
    }

    pub(crate) fn take_caveats(&mut self) -> Vec<String> {
        std::mem::take(&mut self.caveats)
    }

    pub(crate) fn push(&mut self, diagnostic: Diagnostic<'_>) {
        self.push_with(diagnostic.severity, || diagnostic);
    }

    /// Adds a message that is costly to word: `word` runs only if the message will be shown.
    pub(crate) fn push_with<'a>(
        &mut self,
        severity: Severity,
        word: impl FnOnce() -> Diagnostic<'a>,
    ) {
        let count = match severity {
            Severity::Error => &mut self.errors,
            Severity::Warning => &mut self.warnings,
        };
        *count += 1;
        if *count <= MAX_SHOWN {
            self.shown.push(Printable::new(Diagnostic { severity, ..word() }));
        }
    }

    /// The rank of the next source, which numbers the sources as they are read.
    pub(crate) fn next_rank(&mut self) -> usize {
        self.sources += 1;
        self.sources
    }
}

impl<'a> Diagnostic<'a> {
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), location: None, hint: None, note: None }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    pub fn at(self, location: Location<'a>) -> Self {
        Self { location: Some(location), ..self }
    }

    /// The same message, about another place.
    pub fn moved<'b>(self, to: Location<'b>) -> Diagnostic<'b> {
        let Self { severity, message, hint, note, .. } = self;
        Diagnostic { severity, message, location: Some(to), hint, note }
    }

    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn span(&self) -> Option<Span> {
        self.location.map(|location| location.span)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        self.maybe_hint(Some(hint.into()))
    }

    pub fn maybe_hint(self, hint: Option<String>) -> Self {
        Self { hint, ..self }
    }

    /// Adds a note that says what became of the object in question.
    pub fn note(self, note: Option<&'static str>) -> Self {
        Self { note, ..self }
    }
}

pub(crate) fn did_you_mean(name: &str) -> String {
    format!("did you mean `{name}`?")
}
