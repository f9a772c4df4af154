//! Cutting a page of a list into its objects as it arrives, so that only one is held at a time.
//!
//! The server limits a page by the number of objects, and 500 large ones can exceed a pod's memory.

use memchr::memchr2;

#[derive(Default)]
pub struct PageReader {
    /// The page without its objects.
    envelope: Vec<u8>,
    object: Vec<u8>,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// Whether the reader is in `items`, the only array at the top of a list.
    is_in_items: bool,
}

impl PageReader {
    /// Consumes `input` up to the end of the next object, and returns that object's JSON.
    pub fn next_object(&mut self, input: &mut &[u8]) -> Option<Vec<u8>> {
        let bytes = *input;
        let (mut start, mut at) = (0, 0);
        while let Some(&byte) = bytes.get(at) {
            at += 1;
            if self.is_in_string {
                self.is_in_string = self.is_escaped || byte != b'"';
                self.is_escaped = !self.is_escaped && byte == b'\\';
                if self.is_in_string && !self.is_escaped {
                    let rest = &bytes[at..];
                    at += memchr2(b'"', b'\\', rest).unwrap_or(rest.len());
                }
                continue;
            }
            match byte {
                b'"' => self.is_in_string = true,
                b'{' | b'[' => {
                    if self.depth == 1 && byte == b'[' {
                        self.keep(&bytes[start..at]);
                        self.is_in_items = true;
                    } else if self.depth == 2 && self.is_in_items {
                        start = at - 1;
                    }
                    self.depth += 1;
                }
                b'}' | b']' => {
                    if self.is_in_items && self.depth == 3 {
                        self.keep(&bytes[start..at]);
                        (self.depth, *input) = (2, &bytes[at..]);
                        return Some(std::mem::take(&mut self.object));
                    }
                    if self.is_in_items && self.depth == 2 {
                        (self.is_in_items, start) = (false, at - 1);
                    }
                    self.depth = self.depth.saturating_sub(1);
                }
                _ => {}
            }
        }
        self.keep(&bytes[start..]);
        *input = &[];
        None
    }

    /// What has been read, with `items` left empty. It is valid JSON only if the page was whole.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    fn keep(&mut self, bytes: &[u8]) {
        if !self.is_in_items {
            self.envelope.extend_from_slice(bytes);
        } else if self.depth > 2 {
            self.object.extend_from_slice(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(page: &[u8], piece_length: usize) -> (Vec<Value>, Option<Value>) {
        let (mut reader, mut objects) = (PageReader::default(), Vec::new());
        for mut piece in page.chunks(piece_length) {
            while let Some(object) = reader.next_object(&mut piece) {
                objects.push(serde_json::from_slice(&object).unwrap());
            }
        }
        (objects, serde_json::from_slice(reader.envelope()).ok())
    }

    #[test]
    fn a_page_is_read_alike_wherever_it_is_cut() {
        let objects =
            vec![json!({"a": "}]\"{é\\", "items": [{"b": [[]]}]}), json!({}), json!({"c": 1})];
        let page =
            |items| json!({"apiVersion": "[", "items": items, "metadata": {"continue": "{"}});
        for text in [page(json!(objects)).to_string(), format!("{:#}\n", page(json!(objects)))] {
            for length in 1..=text.len() {
                assert_eq!(read(text.as_bytes(), length), (objects.clone(), Some(page(json!([])))));
            }
        }
    }

    #[test]
    fn a_page_that_ends_early_has_no_envelope() {
        let text = r#"{"metadata":{},"items":[{"a":1},{"b":2}]}"#;
        for length in 0..text.len() {
            assert_eq!(read(&text.as_bytes()[..length], 7).1, None);
        }
        assert_eq!(read(br#"{"items":null}"#, 3), (vec![], Some(json!({"items": null}))));
    }
}
