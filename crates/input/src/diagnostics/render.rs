//! Turns a diagnostic into text that is safe and short enough for a terminal.

use std::ops::Range;

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};

use super::{Diagnostic, Finding, Severity};
use crate::Origin;
use crate::source::Location;

/// How many characters of the source line are shown before a problem. `FOLLOW_ON` is how many from its start on.
const LEAD_IN: usize = 60;
const FOLLOW_ON: usize = 70;
/// The most characters that are shown of a message or a name. Both may quote input of any length.
const MAX_TEXT: usize = 500;
const ELLIPSIS: &str = "...";

/// A diagnostic that no longer needs its source.
#[derive(Debug)]
pub(super) struct Printable {
    severity: Severity,
    message: String,
    excerpt: Option<Excerpt>,
    hint: Option<String>,
    note: Option<&'static str>,
}

#[derive(Debug)]
struct Excerpt {
    rank: usize,
    file: String,
    line: usize,
    column: usize,
    text: String,
    underline: Range<usize>,
}

impl Printable {
    pub fn new(diagnostic: Diagnostic<'_>) -> Self {
        Self {
            severity: diagnostic.severity,
            message: tidy(&diagnostic.message),
            excerpt: diagnostic.location.map(Excerpt::new),
            hint: diagnostic.hint.as_deref().map(tidy),
            note: diagnostic.note,
        }
    }

    pub fn position(&self) -> Option<(usize, usize, usize)> {
        self.excerpt.as_ref().map(|excerpt| (excerpt.rank, excerpt.line, excerpt.column))
    }

    pub fn finding(&self) -> Finding {
        Finding {
            is_error: self.severity == Severity::Error,
            origin: self
                .excerpt
                .as_ref()
                .map(|it| Origin { file: it.file.as_str().into(), line: it.line }),
            message: self.message.clone(),
            hint: self.hint.clone(),
        }
    }

    pub fn render(&self, color: bool) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let group = Group::with_title(level.primary_title(&self.message))
            .elements(self.excerpt.as_ref().map(Excerpt::snippet))
            .elements(self.hint.as_ref().map(|hint| Level::HELP.message(hint)))
            .elements(self.note.map(|note| Level::NOTE.message(note)));
        let renderer = if color { Renderer::styled() } else { Renderer::plain() };
        let rendered = renderer.term_width(2 * (LEAD_IN + FOLLOW_ON)).render(&[group]) + "\n";
        match &self.excerpt {
            Some(excerpt) => excerpt.correct_column(&rendered),
            None => rendered,
        }
    }
}

impl Excerpt {
    fn new(location: Location<'_>) -> Self {
        let (whole, span) = (&location.source.text, location.span.range());
        let (before, after) = whole.split_at(whole.floor_char_boundary(span.start));
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = after.split('\n').next().unwrap_or_default();

        let lead_in = last_chars(before, LEAD_IN);
        let follow_on = first_chars(after, FOLLOW_ON);
        let (marked, rest) = follow_on.split_at(follow_on.floor_char_boundary(span.len()));

        let mut text = String::from(ellipsis_if_cut(lead_in, before));
        text.extend(printable(lead_in));
        let start = text.len();
        text.extend(printable(marked));
        let underline = start..text.len();
        text.extend(printable(rest));
        text.push_str(ellipsis_if_cut(follow_on, after));

        Self {
            rank: location.source.rank,
            file: tidy(&location.source.name),
            line: location.line(),
            column: before.chars().count() + 1,
            text,
            underline,
        }
    }

    fn snippet(&self) -> Snippet<'_, Annotation<'_>> {
        Snippet::source(&self.text)
            .path(&self.file)
            .line_start(self.line)
            .annotation(AnnotationKind::Primary.span(self.underline.clone()))
    }

    /// Corrects the column in a rendered message. The renderer counts columns in the text that it is given, which may
    /// have lost its start.
    fn correct_column(&self, rendered: &str) -> String {
        let origin = |column| format!("{}:{}:{column}", self.file, self.line);
        let counted = self.text[..self.underline.start].chars().count() + 1;
        rendered.replacen(&origin(counted), &origin(self.column), 1)
    }
}

/// Shortens long text in the middle, since a message ends with its point.
pub(super) fn tidy(text: &str) -> String {
    if first_chars(text, MAX_TEXT).len() == text.len() {
        return printable(text).collect();
    }
    let (head, tail) = (first_chars(text, MAX_TEXT / 2), last_chars(text, MAX_TEXT / 2));
    printable(head).chain(ELLIPSIS.chars()).chain(printable(tail)).collect()
}

/// Replaces what a terminal would obey: control characters and changes of writing direction.
fn printable(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|character| match character {
        '\t' | '\n' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    })
}

fn first_chars(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

fn last_chars(text: &str, count: usize) -> &str {
    text.char_indices().nth_back(count - 1).map_or(text, |(start, _)| &text[start..])
}

fn ellipsis_if_cut(part: &str, whole: &str) -> &'static str {
    if part.len() < whole.len() { ELLIPSIS } else { "" }
}
