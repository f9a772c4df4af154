//! Counts what was left out of the logs, cut short or assumed, to say it once for all rows.

use std::borrow::Cow;

use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::source::Location;

/// Something that may hold for many rows.
#[derive(Clone)]
pub(super) struct Note {
    /// A clause that a count can follow: "rows that never ran are left out".
    text: Cow<'static, str>,
    hint: Option<&'static str>,
    is_warning: bool,
    is_caveat: bool,
}

impl Note {
    /// A note that is both a warning and a caveat.
    pub const fn new(text: &'static str, hint: Option<&'static str>) -> Self {
        Self { text: Cow::Borrowed(text), hint, is_warning: true, is_caveat: true }
    }

    pub fn worded(text: String, hint: &'static str) -> Self {
        Self { text: text.into(), hint: Some(hint), is_warning: true, is_caveat: true }
    }

    /// A note of something that changes no figure.
    pub const fn warning(text: &'static str) -> Self {
        Self { text: Cow::Borrowed(text), hint: None, is_warning: true, is_caveat: false }
    }

    /// A note of something that is no fault of the log.
    pub const fn caveat(text: &'static str) -> Self {
        Self { text: Cow::Borrowed(text), hint: None, is_warning: false, is_caveat: true }
    }
}

pub(super) const NEVER_RAN: Note = Note::new("rows that never ran are left out", None);
pub(super) const STILL_RUNNING: Note =
    Note::new("jobs that were still running are cut short where their log ends", None);

/// Each note with its count and the place of its first row.
#[derive(Default)]
pub(super) struct Notes<'a>(Vec<(Note, u64, Location<'a>)>);

impl<'a> Notes<'a> {
    pub fn add(&mut self, note: Note, at: Location<'a>) {
        self.add_many(note, 1, at);
    }

    pub fn add_many(&mut self, note: Note, count: u64, at: Location<'a>) {
        let place = |it: Location| (it.source.rank, it.span.range().start);
        match self.0.iter_mut().find(|it| it.0.text == note.text) {
            Some((_, total, first)) => {
                *total += count;
                *first = std::cmp::min_by_key(*first, at, |it| place(*it));
            }
            None if count > 0 => self.0.push((note, count, at)),
            None => {}
        }
    }

    /// Reports the warnings, and returns the caveats.
    pub fn report(mut self, diagnostics: &mut Diagnostics) -> Vec<String> {
        self.0.sort_by_key(|(.., at)| (at.source.rank, at.span.range().start));
        let mut caveats = Vec::new();
        for (Note { text, hint, is_warning, is_caveat }, count, first) in self.0 {
            if is_warning {
                let warning = Diagnostic::warning(format!("{text}: {count}, from this one on"));
                diagnostics.push(warning.at(first).maybe_hint(hint.map(Into::into)));
            }
            if is_caveat {
                let (initial, rest) = text.split_at(1);
                caveats.push(format!("{}{rest}: {count}.", initial.to_uppercase()));
            }
        }
        // The order of a log's rows is to change no result.
        caveats.sort();
        caveats
    }
}
