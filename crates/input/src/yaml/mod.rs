//! Reads YAML and JSON into trees that remember where each value was written.

mod editable;
mod embedded;
mod parse;
mod scalar;
mod tree;

use std::ops::Range;

use serde_json::value::RawValue;

pub(crate) use editable::Editable;
pub(crate) use embedded::documents_in;
pub(crate) use parse::BrokenDocument;
pub(crate) use tree::{Node, RepeatedKey, Tree};

use crate::source::Source;

/// The documents of a file, one at a time. A broken one does not hide those after it.
pub(crate) fn documents(
    source: &Source,
) -> impl Iterator<Item = Result<Tree<'_>, BrokenDocument<'_>>> {
    streams(&source.text).into_iter().flat_map(|range| parse::Documents::new(source, range))
}

/// Splits a file into YAML streams. JSON is YAML, except that its values may follow each other with no `---` between
/// them. So each leading JSON object that another one follows is a YAML stream of its own.
fn streams(text: &str) -> Vec<Range<usize>> {
    let starts_object = |offset: usize| text[offset..].trim_start().starts_with('{');
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut streams, mut start) = (Vec::new(), 0);
    while starts_object(start)
        && matches!(values.next(), Some(Ok(_)))
        && starts_object(values.byte_offset())
    {
        streams.push(start..values.byte_offset());
        start = values.byte_offset();
    }
    streams.push(start..text.len());
    streams
}
