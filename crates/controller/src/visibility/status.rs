//! Failures, in the form that Kubernetes clients read.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::json;

pub struct Status(pub StatusCode, pub String);

impl IntoResponse for Status {
    fn into_response(self) -> Response {
        let Self(code, message) = self;
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": code.as_u16(),
            "reason": code.canonical_reason().unwrap_or_default().replace(' ', ""),
            "message": message,
        });
        (code, Json(status)).into_response()
    }
}
