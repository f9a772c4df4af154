//! The planned objects as the file that `quotum bootstrap` prints, which people keep and edit.

use std::error::Error;

use crate::Draft;

/// The drafts as YAML: a document for each object, under its comment, and all under the lines of `preface`.
pub fn commented_yaml(
    preface: &[String],
    drafts: &[Draft],
) -> Result<String, Box<dyn Error + Send + Sync>> {
    let mut text: String = preface.iter().map(|line| comment(line)).collect();
    for draft in drafts {
        text +=
            &format!("---\n{}{}", comment(&draft.comment), serde_saphyr::to_string(&draft.value)?);
    }
    Ok(text)
}

/// One line of YAML comment. Characters that are not plain ASCII are replaced, so that a name from the input cannot end
/// the comment.
fn comment(line: &str) -> String {
    let is_plain = |it: char| it == ' ' || it.is_ascii_graphic();
    format!("# {}\n", line.replace(|it| !is_plain(it), "?"))
}

#[cfg(test)]
mod tests {
    use quotum_api::Kind;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn text_stays_text() {
        for name in ["no", "on", "y", "null", "4090", "1e3", "0x1f", "010", "1_000", "a: b\n---"] {
            let spec = json!({"nodeLabels": {"model": name}});
            let draft = Draft::new(Kind::ResourceFlavor, name, spec, format!("{name}\u{2028}x: 1"));
            let text = commented_yaml(&[name.into()], std::slice::from_ref(&draft)).unwrap();
            assert_eq!(serde_saphyr::from_multiple::<Value>(&text).unwrap(), [draft.value]);
            assert!(!text.contains(&format!("name: {name}\n")), "{text}");
        }
    }
}
