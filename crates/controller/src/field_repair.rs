//! Keeping the managed fields of a Workload that was written as `v1beta1`.
//!
//! Once the CRD no longer lists that version, the API server refuses an apply to such a Workload,
//! and silently drops its managed fields on any other patch. No apply can clear a field that has
//! no owner, so Kueue could then never release the Workload.

use http::{Method, StatusCode};
use quotum_api::Kind;
use quotum_client::managed_fields::{self, OLD_VERSION};
use quotum_client::{ApiServer, Call, Failure, collection};
use quotum_reconcile::Name;
use serde_json::Value;

use crate::delivery::{MERGE_PATCH, TIMEOUT, deliver};
use crate::lease::LeaseTerm;

/// Repairs a Workload's managed fields before a patch, if they need it. If they did, this fails with a conflict, so
/// that the patch is decided again on the new version.
pub async fn prepare(api: &ApiServer, name: &Name, lease_term: LeaseTerm) -> Result<(), Failure> {
    let Name { namespace, name } = name;
    // The shipped role may list, and not get.
    let list = |objects: &str| Call::get(format!("{objects}?fieldSelector=metadata.name%3D{name}"));
    let old_objects = format!("/apis/{OLD_VERSION}/namespaces/{namespace}/workloads");
    match api.bytes(list(&old_objects), TIMEOUT).await {
        Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => {}
        // Clients may still write as that version, and some of its fields have other names.
        served => return served.map(drop),
    }
    let objects = collection(Kind::Workload, namespace);
    let mut found: Value = api.call(list(&objects), TIMEOUT).await?;
    let Some(patch) = found.pointer_mut("/items/0").and_then(managed_fields::relabel) else {
        return Ok(());
    };
    let write = Call::with_body(Method::PATCH, format!("{objects}/{name}?"), &patch);
    deliver(api, Call { content_type: MERGE_PATCH, ..write }, lease_term).await?;
    let message = "its managed fields had to be brought up to date".into();
    Err(Failure::Refused { status: StatusCode::CONFLICT, message, retry_after: None })
}
