//! From the server's JSON to the objects that are handed out.

use quotum_api::Object;
use quotum_reconcile::Name;
use serde::Deserialize;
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
        let is_kept = managed_fields::are_needed(self.kind, json);
        Ok(if is_kept { json.into() } else { managed_fields::strip(json) })
    }

    pub(super) fn parse<'a, T: Deserialize<'a>>(&self, json: &'a str) -> Result<T, Failure> {
        serde_json::from_str(json).map_err(|error| self.api.unanswered(error))
    }
}
