//! The part of a webhook configuration or a CRD that says where a webhook is. The rest, which for
//! a CRD can be a megabyte of schema, is skipped while it is read.

use std::borrow::Cow;

use axum::http::Uri;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use kube::Resource;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::ClusterResourceScope;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
pub struct Registration {
    metadata: ObjectMeta,
    webhooks: Option<Vec<Webhook>>,
    spec: Option<CrdSpec>,
}

#[derive(Clone, Debug, Deserialize)]
struct CrdSpec {
    conversion: Option<Conversion>,
}

#[derive(Clone, Debug, Deserialize)]
struct Conversion {
    webhook: Option<Webhook>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    #[serde(default)]
    name: String,
    client_config: Option<WebhookClientConfig>,
}

/// One webhook, as the API server calls it.
#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub name: String,
    /// The JSON pointer of its `caBundle`.
    pub pointer: String,
    pub endpoint: Endpoint,
    pub bundle: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Endpoint {
    Service { namespace: String, name: String },
    Url { host: String, port: Option<u16> },
}

impl Endpoint {
    fn of(client: &WebhookClientConfig) -> Option<Self> {
        if let Some(service) = client.service.clone() {
            return Some(Self::Service { namespace: service.namespace, name: service.name });
        }
        let url: Uri = client.url.as_ref()?.parse().ok()?;
        Some(Self::Url { host: url.host()?.trim_matches(['[', ']']).into(), port: url.port_u16() })
    }

    /// The name that the API server looks for in the certificate.
    pub fn host(&self) -> String {
        match self {
            Self::Service { namespace, name } => format!("{name}.{namespace}.svc"),
            Self::Url { host, .. } => host.clone(),
        }
    }
}

/// All that is kept of a registration.
pub struct Digest {
    pub version: Option<String>,
    /// A value that changes whenever the webhooks are replaced or edited.
    pub revision: String,
    pub hooks: Vec<Hook>,
}

impl Registration {
    pub fn digest(self) -> Digest {
        let admission = self.webhooks.into_iter().flatten().enumerate();
        let conversion = self.spec.and_then(|spec| spec.conversion?.webhook);
        let hooks = (admission.map(|(index, hook)| (format!("/webhooks/{index}"), hook)))
            .chain(conversion.map(|hook| ("/spec/conversion/webhook".to_owned(), hook)))
            .filter_map(|(place, hook)| {
                let client = hook.client_config?;
                Some(Hook {
                    name: hook.name,
                    pointer: format!("{place}/clientConfig/caBundle"),
                    endpoint: Endpoint::of(&client)?,
                    bundle: client.ca_bundle.unwrap_or_default().0,
                })
            });
        let ObjectMeta { uid, generation, resource_version: version, .. } = self.metadata;
        let revision = format!("{}/{}", uid.unwrap_or_default(), generation.unwrap_or_default());
        Digest { version, revision, hooks: hooks.collect() }
    }
}

impl Resource for Registration {
    type DynamicType = ApiResource;
    type Scope = ClusterResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
