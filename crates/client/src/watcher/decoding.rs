//! From the server's JSON to the objects that are handed out.

use std::borrow::Cow;

use quotum_api::Object;
use quotum_reconcile::Name;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Deserializer;
use tokio::task::yield_now;
use tracing::warn;

use super::Watcher;
use crate::api_server::Failure;
use crate::managed_fields;
use crate::watch::WatchEvent;

const LARGE_OBJECT_BYTES: usize = 64 << 10;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub resource_version: String,
    pub r#continue: String,
}

impl Watcher {
    /// Decodes an object and sends it on. Returns its name and version.
    pub(super) async fn send_object(&self, json: &str) -> Result<(Name, Option<String>), Failure> {
        let (object, problem) = match Object::from_json(self.kind, json) {
            Ok(object) => (object, None),
            Err(error) => {
                Object::salvage(self.kind, json).ok_or_else(|| self.api.unanswered(error))?
            }
        };
        let (name, version) =
            (Name::of(object.metadata()), object.metadata().resource_version.clone());
        if let Some(problem) = &problem {
            warn!(kind = %self.kind, %name, "cannot decode {problem}");
        }
        self.send(WatchEvent::Changed(object, problem)).await;
        // The channel counts objects, so the reader gets a turn before it fills with large ones.
        if json.len() > LARGE_OBJECT_BYTES {
            yield_now().await;
        }
        Ok((name, version))
    }

    pub(super) fn text(&self, body: &[u8]) -> Result<String, Failure> {
        let json = str::from_utf8(body).map_err(|error| self.api.unanswered(error))?;
        // Managed fields are the slower half of an object to decode.
        let managed = (!managed_fields::are_needed(self.kind, json)).then_some("managedFields");
        let unread = managed.into_iter().chain(self.unread_list);
        Ok(unread.fold(Cow::from(json), |json, key| strip(&json, key).into()).into_owned())
    }

    pub(super) fn parse<'a, T: Deserialize<'a>>(&self, json: &'a str) -> Result<T, Failure> {
        serde_json::from_str(json).map_err(|error| self.api.unanswered(error))
    }
}

/// Empties each list that has this key in the server's JSON. A string cannot hold the key, since its quotes would be escaped.
fn strip(mut json: &str, key: &str) -> String {
    let (key, mut kept) = (["\"", key, "\":"].concat(), String::with_capacity(json.len()));
    while let Some(at) = json.find(&key) {
        let (before, rest) = json.split_at(at + key.len());
        kept.push_str(before);
        let mut values = Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        json = rest;
        if rest.starts_with('[') && matches!(values.next(), Some(Ok(_))) {
            kept.push_str("[]");
            json = &rest[values.byte_offset()..];
        }
    }
    kept + json
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_the_lists_are_stripped() {
        let page = |entries: Value| {
            let notes = json!({"managedFields": "a label", "last": r#"{"managedFields":[1]}"#});
            let item = json!({"metadata": {"annotations": notes, "managedFields": entries}});
            json!({"items": [item, item]}).to_string()
        };
        let entries = json!([{"manager": "a]", "fieldsV1": {"k:{\"name\":\"é\"}": {}}}]);
        assert_eq!(strip(&page(entries), "managedFields"), page(json!([])));
        let cut_short = r#"{"managedFields":[{"#;
        assert_eq!(strip(cut_short, "managedFields"), cut_short);
    }
}
