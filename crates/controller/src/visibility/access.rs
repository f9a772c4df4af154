//! Who is asking, and whether the API server lets them.

use std::time::Duration;

use axum::extract::FromRequestParts;
use http::request::Parts;
use http::{Method, StatusCode};
use quotum_api::installed::VISIBILITY_GROUP;
use quotum_client::{ApiServer, Call};
use quotum_reconcile::Key;
use serde_json::{Value, json};
use tracing::warn;

use super::front_proxy::User;
use super::routes::{Backend, SUBRESOURCE};
use super::status::Status;
use super::tls::Peer;

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Caller {
    user: User,
    path: String,
    api: ApiServer,
}

impl FromRequestParts<Backend> for Caller {
    type Rejection = Status;

    async fn from_request_parts(request: &mut Parts, backend: &Backend) -> Result<Self, Status> {
        let known = backend.proxy.borrow().clone().zip(request.extensions.get::<Peer>());
        match known.and_then(|(proxy, peer)| proxy.authenticate(&peer.0, &request.headers)) {
            Some(user) => {
                Ok(Self { user, path: request.uri.path().into(), api: backend.api.clone() })
            }
            None => Err(Status(StatusCode::UNAUTHORIZED, "ask through the API server".into())),
        }
    }
}

impl Caller {
    pub async fn may_discover(&self) -> Result<(), Status> {
        self.review("nonResourceAttributes", json!({"verb": "get", "path": self.path})).await
    }

    pub async fn may_see(&self, queue: &Key, version: &str) -> Result<(), Status> {
        let attributes = json!({
            "verb": "get", "group": VISIBILITY_GROUP, "version": version,
            "resource": queue.kind.plural(), "subresource": SUBRESOURCE,
            "namespace": queue.name.namespace, "name": queue.name.name,
        });
        self.review("resourceAttributes", attributes).await
    }

    async fn review(&self, field: &str, attributes: Value) -> Result<(), Status> {
        let User { name, uid, groups, extra } = &self.user;
        let spec =
            json!({"user": name, "uid": uid, "groups": groups, "extra": extra, field: attributes});
        let call = Call::with_body(Method::POST, REVIEWS.into(), &json!({"spec": spec}));
        match self.api.call::<Value>(call, REVIEW_TIMEOUT).await {
            Ok(review) if review["status"]["allowed"] == true => Ok(()),
            Ok(_) => Err(Status(
                StatusCode::FORBIDDEN,
                format!("User {name:?} cannot get {}", self.path),
            )),
            Err(failure) => {
                warn!("cannot check who asks for pending workloads: {failure}");
                Err(Status(StatusCode::SERVICE_UNAVAILABLE, "permissions cannot be checked".into()))
            }
        }
    }
}
