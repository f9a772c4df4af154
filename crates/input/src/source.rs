//! The text of an input, and places in it.

use std::fmt;
use std::ops::Range;

use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::limits::MAX_FILE_BYTES;

/// One file's text, without a byte order mark and with `\n` for every line ending.
pub(crate) struct Source {
    pub name: String,
    pub text: String,
    /// The file's place among the inputs, by which messages are ordered.
    pub rank: usize,
    /// The namespace for the objects in the file that name none.
    pub namespace: String,
}

#[derive(Clone, Copy)]
pub(crate) struct Location<'a> {
    pub source: &'a Source,
    pub span: Span,
}

/// A range of bytes. [`MAX_FILE_BYTES`] keeps offsets within 32 bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Source {
    pub fn decode(name: String, bytes: &[u8], diagnostics: &mut Diagnostics) -> Option<Self> {
        if bytes.len() as u64 > MAX_FILE_BYTES {
            diagnostics.push(too_large(&name));
            return None;
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        let text = if text.contains('\r') {
            text.replace("\r\n", "\n").replace('\r', "\n")
        } else {
            text.into_owned()
        };
        let source = Self {
            name,
            text: escape_controls_in_json(text),
            rank: diagnostics.next_rank(),
            namespace: "default".into(),
        };

        let unreadable = if malformed { char::REPLACEMENT_CHARACTER } else { '\0' };
        let Some(offset) = source.text.find(unreadable) else { return Some(source) };
        diagnostics.push(
            Diagnostic::error("this is not UTF-8 text")
                .at(source.at(offset..offset))
                .hint("save the file as UTF-8, and unpack it if it is compressed, unless it is gzip and named *.gz"),
        );
        None
    }

    pub fn at(&self, span: impl Into<Span>) -> Location<'_> {
        Location { source: self, span: span.into() }
    }
}

/// Escapes the control characters in JSON text. JSON is read as YAML, which takes these characters only when they are
/// escaped.
fn escape_controls_in_json(text: String) -> String {
    let needs_escape =
        |character| matches!(character, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    if !text.starts_with('{') || !text.contains(needs_escape) {
        return text;
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

pub(crate) fn too_large(name: &str) -> Diagnostic<'static> {
    Diagnostic::error(format!("{name} is larger than {} MiB", MAX_FILE_BYTES >> 20))
        .hint("split it into several files")
}

impl<'a> Location<'a> {
    pub fn text(self) -> &'a str {
        self.source.text.get(self.span.range()).unwrap_or_default()
    }

    /// The line on which this starts, counted from 1.
    pub fn line(self) -> usize {
        let before = self.source.text.bytes().take(self.span.range().start);
        before.filter(|&byte| byte == b'\n').count() + 1
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.source.name, self.line())
    }
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The span from the start of this one to the end of `other`, if that comes later.
    pub fn through(self, other: Self) -> Self {
        Self { start: self.start, end: self.end.max(other.end) }
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }
}
