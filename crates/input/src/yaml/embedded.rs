//! YAML that is the text of a value in other YAML, such as an inline patch or an entry of a ConfigMap.

use super::{Editable, documents};
use crate::diagnostics::Diagnostic;
use crate::source::{Location, Source, Span};

/// The documents in the text of a value, with their places in the file that holds it.
pub(crate) fn documents_in<'a>(
    text: &str,
    at: Location<'a>,
) -> Result<Vec<Editable<'a>>, Box<Diagnostic<'a>>> {
    let inner =
        Source { name: String::new(), text: text.into(), rank: 0, namespace: String::new() };
    let lines = line_starts(text, at);
    let offset = |inner: usize| {
        let index = lines.as_ref()?.partition_point(|(start, _)| *start <= inner).checked_sub(1)?;
        lines.as_ref().map(|lines| lines[index].1 + inner - lines[index].0)
    };
    let place = |span: Span| match (offset(span.range().start), offset(span.range().end)) {
        (Some(start), Some(end)) => at.source.at(start..end),
        _ => at,
    };
    let mut all = Vec::new();
    for document in documents(&inner) {
        match document {
            Ok(tree) => {
                all.extend(tree.root().map(|it| Editable::placed(it, &|at| place(at.span))));
            }
            Err(broken) => {
                let to = broken.error.span().map_or(at, place);
                return Err(Box::new(broken.error.moved(to)));
            }
        }
    }
    Ok(all)
}

/// Where each line starts in the text, and in the file. Absent if escapes or folding have changed the lines.
fn line_starts(text: &str, at: Location<'_>) -> Option<Vec<(usize, usize)>> {
    let (written, mut searched, mut start) = (at.text(), 0, 0);
    let mut starts = Vec::new();
    for line in text.split('\n') {
        searched += written[searched..].find(line)?;
        starts.push((start, at.span.range().start + searched));
        (searched, start) = (searched + line.len(), start + line.len() + 1);
    }
    Some(starts)
}
