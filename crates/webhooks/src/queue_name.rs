//! The webhook that keeps work without a queue out of managed namespaces.

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::Response;
use axum::routing::post;
use quotum_api::platform::{ComponentSpec, queue_name};
use tokio::sync::watch;

use crate::review::Request;
use crate::server::{ADMISSION_LIMIT, respond};

type Component = watch::Receiver<ComponentSpec>;

/// The webhook's routes. The registration chooses the kinds and the namespaces.
pub fn routes(component: Component) -> Router {
    let hook = post(validate).layer(DefaultBodyLimit::max(ADMISSION_LIMIT));
    Router::new().route("/validate-kueue", hook).with_state(component)
}

async fn validate(State(component): State<Component>, review: Bytes) -> Response {
    respond(Request::read(&review).map(|request| {
        match queue_name::problem(&component.borrow(), &request.old_object, &request.object) {
            Some(problem) => request.deny(&[problem]),
            None => request.allow(),
        }
    }))
}
