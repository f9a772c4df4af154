//! Builds a tree from parser events, within the limits on nesting and aliases.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;
use serde_saphyr::granit_parser::{
    self as granit, ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag,
};

use super::tree::{Content, NodeId, Tree};
use crate::diagnostics::Diagnostic;
use crate::limits::{MAX_ALIASED_VALUES, MAX_NESTING};
use crate::source::{Source, Span};

/// How many bytes of text count as a further value in the limit on aliases, since long text costs more to copy.
pub(super) const BYTES_PER_VALUE: usize = 64;

pub(crate) struct BrokenDocument<'a> {
    pub error: Box<Diagnostic<'a>>,
    pub text: &'a str,
}

pub(super) struct Documents<'a> {
    source: &'a Source,
    stream: Range<usize>,
    parser: Parser<'a, StrInput<'a>>,
    document_start: usize,
    anchors: HashMap<usize, Subtree>,
    aliased_values: usize,
}

/// A finished node, with the measures that it has once its aliases are expanded.
#[derive(Clone, Copy)]
struct Subtree {
    id: NodeId,
    values: usize,
    height: usize,
}

type Parsed<'a, T> = Result<T, Box<Diagnostic<'a>>>;

impl<'a> Iterator for Documents<'a> {
    type Item = Result<Tree<'a>, BrokenDocument<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.document().map_err(|error| self.abandon_document(error)).transpose()
    }
}

impl<'a> Documents<'a> {
    pub fn new(source: &'a Source, stream: Range<usize>) -> Self {
        let options = granit::options! { emit_comments: false };
        Self {
            source,
            parser: Parser::new_from_str_with_options(&source.text[stream.clone()], options),
            document_start: stream.start,
            stream,
            anchors: HashMap::default(),
            aliased_values: 0,
        }
    }

    fn document(&mut self) -> Parsed<'a, Option<Tree<'a>>> {
        loop {
            match self.event()? {
                (Event::StreamEnd, _) => return Ok(None),
                (Event::DocumentStart(..), span) => {
                    self.document_start = span.range().start;
                    self.anchors.clear();
                    let mut tree = Tree::default();
                    self.node(&mut tree, 0)?;
                    // What follows the root may still turn out to be a mistake.
                    self.event()?;
                    return Ok(Some(tree));
                }
                _ => {}
            }
        }
    }

    fn abandon_document(&mut self, error: Box<Diagnostic<'a>>) -> BrokenDocument<'a> {
        let end = match self.parser.proceed_next_document().map(|_| self.parser.peek()) {
            Ok(Some(Ok(&(Event::DocumentStart(..), span)))) => self.offset(span.start),
            _ => self.stream.end,
        };
        BrokenDocument { error, text: self.source.at(self.document_start..end).text() }
    }

    /// Reads the next node into `tree`. `None` marks the end of the enclosing collection.
    fn node(&mut self, tree: &mut Tree<'a>, depth: usize) -> Parsed<'a, Option<Subtree>> {
        let (event, span) = self.event()?;
        let (subtree, anchor) = match event {
            Event::Alias(anchor) => return self.alias(anchor, span, depth).map(Some),
            Event::Scalar(text, style, anchor, tag) => {
                let values = 1 + text.len() / BYTES_PER_VALUE;
                let id = tree.add(scalar(text, style, tag.as_deref()), self.source.at(span));
                (Subtree { id, values, height: 0 }, anchor)
            }
            Event::SequenceStart(_, anchor, _) => {
                (self.collection(tree, Content::Sequence, span, depth)?, anchor)
            }
            Event::MappingStart(_, anchor, _) => {
                (self.collection(tree, Content::Mapping, span, depth)?, anchor)
            }
            _ => return Ok(None),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, subtree);
        }
        Ok(Some(subtree))
    }

    fn collection(
        &mut self,
        tree: &mut Tree<'a>,
        content: fn(Box<[NodeId]>) -> Content<'a>,
        mut span: Span,
        depth: usize,
    ) -> Parsed<'a, Subtree> {
        if depth >= MAX_NESTING {
            return Err(self.too_deep(span));
        }
        let (mut children, mut values, mut height) = (Vec::new(), 1, 1);
        while let Some(child) = self.node(tree, depth + 1)? {
            children.push(child.id);
            values += child.values;
            height = height.max(child.height + 1);
            span = span.through(tree.span(child.id));
        }
        let content = content(children.into());
        if let Some(key) = tree.collection_used_as_key(&content) {
            let hint = "render templates such as `{{ .name }}` first, or put the text in quotes";
            return Err(self.error(key, "a key must be text, not a mapping or a list", hint));
        }
        Ok(Subtree { id: tree.add(content, self.source.at(span)), values, height })
    }

    /// Resolves an alias, within the limits. It shares its anchor's node, so what it would cost is known before it is
    /// expanded.
    fn alias(&mut self, anchor: usize, span: Span, depth: usize) -> Parsed<'a, Subtree> {
        let Some(&target) = self.anchors.get(&anchor) else {
            return Err(self.error(
                span,
                "this alias lies inside its own anchor",
                "a value cannot contain itself",
            ));
        };
        if depth + target.height > MAX_NESTING {
            return Err(self.too_deep(span));
        }
        self.aliased_values += target.values;
        if self.aliased_values > MAX_ALIASED_VALUES {
            let message = format!("aliases expand to more than {MAX_ALIASED_VALUES} values");
            return Err(self.error(
                span,
                &message,
                "use fewer aliases of aliases, or split the file",
            ));
        }
        Ok(target)
    }

    fn event(&mut self) -> Parsed<'a, (Event<'a>, Span)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                Ok((event, (self.offset(span.start)..self.offset(span.end)).into()))
            }
            Some(Err(error)) => Err(self.syntax_error(&error)),
            None => Ok((Event::StreamEnd, (self.stream.end..self.stream.end).into())),
        }
    }

    fn offset(&self, marker: Marker) -> usize {
        self.stream.start + marker.byte_offset().unwrap_or(marker.index())
    }

    fn syntax_error(&self, error: &ScanError) -> Box<Diagnostic<'a>> {
        let offset = self.offset(*error.marker());
        let span = (offset..offset).into();
        let hint = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return self.too_deep(span),
            ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInPlainScalar => "indent with spaces, not tabs",
            ErrorKind::UnknownAnchor => {
                "an anchor must come before its alias, in the same document"
            }
            ErrorKind::MappingValueNotAllowed => {
                "check the indentation, and put text that contains `: ` in quotes"
            }
            _ => "check the indentation, brackets, commas and quotes here and just above",
        };
        self.error(span, &format!("invalid syntax: {}", error.info()), hint)
    }

    fn too_deep(&self, span: Span) -> Box<Diagnostic<'a>> {
        let message = format!("values nest more than {MAX_NESTING} levels deep");
        self.error(span, &message, "look for brackets that are never closed")
    }

    fn error(&self, span: Span, message: &str, hint: &str) -> Box<Diagnostic<'a>> {
        Box::new(Diagnostic::error(message).at(self.source.at(span)).hint(hint))
    }
}

fn scalar<'a>(text: Cow<'a, str>, style: ScalarStyle, tag: Option<&Tag>) -> Content<'a> {
    let is_text = match tag {
        Some(tag) => !matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => style != ScalarStyle::Plain,
    };
    if is_text { Content::Text(text) } else { Content::Plain(text) }
}
