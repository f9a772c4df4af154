//! Whether a 404 for a kind means that no CRD serves it.
//!
//! An API server that is starting can answer 404 for a kind whose objects are all still stored.

use std::time::Duration;

use http::StatusCode;
use quotum_api::Kind;
use serde::Deserialize;

use crate::api_server::{ApiServer, Call, Failure, group_version};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Discovery {
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
}

/// Confirms that a kind is not served: the server is ready, and its discovery lacks the kind too. A request that this
/// user may not make counts neither for nor against.
pub async fn confirm(api: &ApiServer, kind: Kind) -> Result<(), Failure> {
    let doubt = |reason: String| Failure::Refused {
        status: StatusCode::NOT_FOUND,
        message: format!("the API server does not find {}, but {reason}", kind.plural()),
        retry_after: None,
    };
    let is_final = |failure: &Failure| {
        matches!(failure.status(), Some(StatusCode::NOT_FOUND | StatusCode::FORBIDDEN))
    };
    match api.bytes(Call::get("/readyz".into()), TIMEOUT).await {
        Err(failure) if !is_final(&failure) => Err(doubt(format!("is not ready: {failure}")))?,
        _ => {}
    }
    match api.call::<Discovery>(Call::get(group_version(kind)), TIMEOUT).await {
        Ok(found) if found.resources.iter().any(|it| it.name == kind.plural()) => {
            Err(doubt("its discovery lists them".into()))
        }
        Err(failure) if !is_final(&failure) => {
            Err(doubt(format!("its discovery fails: {failure}")))
        }
        _ => Ok(()),
    }
}
