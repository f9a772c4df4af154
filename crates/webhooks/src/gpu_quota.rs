//! The webhooks of the GPU quota. Unlike the others, they depend on the state of the cluster.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::Response;
use axum::routing::post;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use quotum_api::installed::QUOTUM;
use quotum_api::tensor_fusion::names::CLAIM_PREFIX;
use quotum_api::tensor_fusion::{Claim, Rules, Verdict};
use quotum_api::{FieldPath, Kind, Object, Problem};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::review::{Operation, Request};
use crate::server::{ADMISSION_LIMIT, respond};

/// How long to wait for a verdict. It is less than an API server waits, so that the user is told why.
const TIMEOUT: Duration = Duration::from_secs(8);

pub struct GpuQuota {
    pub client: Client,
    pub rules: watch::Receiver<Option<Arc<Rules>>>,
    pub own_name: Option<String>,
}

impl GpuQuota {
    pub fn routes(self: Arc<Self>) -> Router {
        Router::new()
            .route(
                "/gpu-quota/mutate",
                post(|State(it): State<Arc<Self>>, body: Bytes| async move {
                    it.answer(&body, Self::mutate).await
                }),
            )
            .route(
                "/gpu-quota/validate",
                post(|State(it): State<Arc<Self>>, body: Bytes| async move {
                    it.answer(&body, Self::validate).await
                }),
            )
            .layer(DefaultBodyLimit::max(ADMISSION_LIMIT))
            .with_state(self)
    }

    async fn answer(
        &self,
        body: &[u8],
        judge: impl AsyncFn(&Self, &Request) -> Result<String, Problem>,
    ) -> Response {
        let request = match Request::read(body) {
            Ok(request) if request.is_from(self.own_name.as_deref()) => {
                return respond(Ok(request.allow()));
            }
            Ok(request) => request,
            Err(error) => return respond(Err(error)),
        };
        let late =
            || Err(refusal("quotum could not check the namespace's GPU quota in time; try again"));
        let answer = timeout(TIMEOUT, judge(self, &request)).await.unwrap_or_else(|_| late());
        respond(Ok(answer.unwrap_or_else(|problem| request.deny(&[problem]))))
    }

    async fn mutate(&self, request: &Request) -> Result<String, Problem> {
        let (rules, mut object) =
            (self.wait_for(|it| Some(it.clone())).await?, request.object.clone());
        rules.prepare(&request.namespace, &*read(&request.object)?, &mut object)?;
        Ok(request.allow_with(&json_patch::diff(&request.object, &object)))
    }

    async fn validate(&self, request: &Request) -> Result<String, Problem> {
        let (rules, namespace, pod) = (
            self.wait_for(|it| Some(it.clone())).await?,
            &request.namespace,
            read(&request.object)?,
        );
        let old = (request.operation == Operation::Update)
            .then(|| read(&request.old_object))
            .transpose()?;
        let claim = rules.claim_for(namespace, old.as_deref(), &pod)?;
        if request.dry_run {
            return Ok(request.allow());
        }
        let (Some(claim), Some((quota, _))) = (claim, rules.of(namespace).next()) else {
            return Ok(request.allow());
        };
        let (uid, at) =
            (pod.metadata.uid.unwrap_or_default(), quotum_clock::now().as_millisecond());
        let lodged = self.lodge(namespace, quota, &uid, &Claim { at, ..claim }).await;
        lodged.map_err(|error| refusal(format!("{error:#}")))?;
        let verdict = self.wait_for(|rules| {
            let mut claims = rules.of(namespace).filter_map(|(_, it)| it.claims.get(&uid));
            claims.find(|it| it.at == at)?.verdict.clone()
        });
        match verdict.await? {
            Verdict::Granted => Ok(request.allow()),
            Verdict::Refused(why) => Err(refusal(why)),
        }
    }

    async fn lodge(&self, namespace: &str, quota: &str, uid: &str, claim: &Claim) -> Result<()> {
        let kind = Kind::GpuResourceQuota;
        let resource = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(kind.group(), kind.version(), kind.name()),
            kind.plural(),
        );
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &resource);
        let patch = json!({"metadata": {"annotations": {format!("{CLAIM_PREFIX}{uid}"): json!(claim).to_string()}}});
        let manager = PatchParams { field_manager: Some(QUOTUM.into()), ..PatchParams::default() };
        let written = api.patch(quota, &manager, &Patch::Merge(patch)).await;
        written.map(drop).with_context(|| format!("cannot claim room in {kind} {quota}"))
    }

    async fn wait_for<T>(&self, find: impl Fn(&Arc<Rules>) -> Option<T>) -> Result<T, Problem> {
        let mut rules = self.rules.clone();
        loop {
            if let Some(found) = rules.borrow_and_update().as_ref().and_then(&find) {
                return Ok(found);
            }
            rules.changed().await.map_err(|_| refusal("quotum is stopping; try again"))?;
        }
    }
}

fn refusal(message: impl Into<String>) -> Problem {
    Problem::new(FieldPath::root().key("spec"), message)
}

fn read(pod: &Value) -> Result<Box<Pod>, Problem> {
    match Object::decode(Kind::Pod, pod) {
        Ok(Object::Pod(pod)) => Ok(pod),
        _ => Err(refusal("this is not a pod")),
    }
}
