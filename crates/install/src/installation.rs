//! The user's choices, checked and resolved.

use quotum_api::config::{Configuration, DEFAULT_NAMESPACE, Gate};
use quotum_api::parts::{Part, Parts};
use quotum_api::{Object, accept, validate};
use serde_json::json;

pub const DEFAULT_IMAGE: &str = concat!("quotum:", env!("CARGO_PKG_VERSION"));
pub const DEFAULT_CONFIGURATION: &str =
    "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n";

#[derive(Clone, Debug)]
pub struct Options {
    /// The namespace to install in. By default it is the configuration's, or else Kueue's usual one.
    pub namespace: Option<String>,
    pub image: String,
    pub parts: Parts,
    pub configuration: Configuration,
    /// The file that `configuration` was read from, which is installed as it is.
    pub configuration_text: String,
    /// Where the API server reaches a controller that runs outside the cluster.
    pub webhook_url: Option<String>,
    pub serve_v1beta1_workloads: bool,
    /// Registers the API of pending workloads. While that is down, no namespace can be deleted.
    pub visibility: bool,
    /// Runs `quotum agent` for every simulated Node.
    pub agent: bool,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            namespace: None,
            image: DEFAULT_IMAGE.to_owned(),
            parts: Parts::default(),
            configuration: Configuration::default(),
            configuration_text: DEFAULT_CONFIGURATION.to_owned(),
            webhook_url: None,
            serve_v1beta1_workloads: false,
            visibility: false,
            agent: false,
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum OptionsError {
    #[error("`{0}` cannot name a namespace: use up to 63 lower-case letters, digits and dashes")]
    Namespace(String),
    #[error("the namespace is `{chosen}`, but the configuration says `{configured}`")]
    TwoNamespaces { chosen: String, configured: String },
    #[error("the image needs a name without spaces, such as {DEFAULT_IMAGE}")]
    Image,
    #[error("`{0}` is not a webhook URL such as https://127.0.0.1:9443")]
    WebhookUrl(String),
    #[error("the configuration's {field} needs a port from 1 to 65535, but is `{value}`")]
    Port { field: &'static str, value: String },
    #[error("the API of pending workloads needs the feature gate VisibilityOnDemand")]
    VisibilityIsOff,
    #[error("{flag} needs the part {}", part.name())]
    PartIsLeftOut { flag: &'static str, part: Part },
    #[error("the configuration's {0}")]
    Configuration(String),
}

/// Options that are known to make a working installation.
#[derive(Clone, Debug)]
pub struct Installation {
    pub(crate) options: Options,
    pub(crate) namespace: String,
    pub(crate) ports: Ports,
}

/// Where the controller listens.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ports {
    pub webhook: Option<u16>,
    pub health: u16,
    pub metrics: Option<u16>,
    pub visibility: Option<u16>,
}

impl Installation {
    pub fn new(options: Options) -> Result<Installation, OptionsError> {
        let namespace = namespace(&options)?;
        if options.image.is_empty() || options.image.contains(char::is_whitespace) {
            return Err(OptionsError::Image);
        }
        if let Some(url) = options.webhook_url.as_ref().filter(|url| !is_webhook_url(url)) {
            return Err(OptionsError::WebhookUrl(url.clone()));
        }
        // The file was checked without knowing the namespace, which its selector must leave out.
        let placed =
            Configuration { namespace: Some(namespace.clone()), ..options.configuration.clone() };
        if let Some(problem) = validate(&Object::Configuration(Box::new(placed))).first() {
            let text = format!("{} {}", problem.path, problem.message);
            return Err(OptionsError::Configuration(text));
        }
        if options.visibility && !options.configuration.is_on(Gate::VisibilityOnDemand) {
            return Err(OptionsError::VisibilityIsOff);
        }
        for (is_given, flag, part) in [
            (options.visibility, "--visibility", Part::Admission),
            (options.serve_v1beta1_workloads, "--serve-v1beta1-workloads", Part::Admission),
            (options.agent, "--agent", Part::Fleet),
        ] {
            if is_given && !options.parts.has(part) {
                return Err(OptionsError::PartIsLeftOut { flag, part });
            }
        }
        Ok(Installation { ports: ports(&options)?, namespace, options })
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Whether a Kueue may go on admitting from this namespace, where quotum can delete its ConfigMap.
    pub fn reaches_kueues_configuration(&self) -> bool {
        self.namespace == DEFAULT_NAMESPACE
            && !self.has(Part::Admission)
            && (self.has(Part::Ledger) || self.has(Part::Rightsizing))
    }

    pub(crate) fn configuration(&self) -> &Configuration {
        &self.options.configuration
    }

    pub(crate) fn has(&self, part: Part) -> bool {
        self.options.parts.has(part)
    }

    pub(crate) fn has_webhooks(&self) -> bool {
        self.options.parts.have_webhooks()
    }

    /// Whether the controller makes the webhook certificate, rather than being given one.
    pub(crate) fn makes_certificates(&self) -> bool {
        self.configuration().internal_cert_management.enable
    }
}

fn namespace(options: &Options) -> Result<String, OptionsError> {
    let name = match (options.namespace.clone(), options.configuration.namespace.clone()) {
        (Some(chosen), Some(configured)) if chosen != configured => {
            return Err(OptionsError::TwoNamespaces { chosen, configured });
        }
        (chosen, configured) => chosen.or(configured).unwrap_or(DEFAULT_NAMESPACE.to_owned()),
    };
    match accept(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})) {
        Ok(_) => Ok(name),
        Err(_) => Err(OptionsError::Namespace(name)),
    }
}

/// Whether an API server would take the URL for a webhook: only HTTPS, with a host and without a user, a query or a
/// fragment.
fn is_webhook_url(url: &str) -> bool {
    url.strip_prefix("https://").is_some_and(|rest| {
        rest.starts_with(|first| !matches!(first, '/' | ':'))
            && !rest.contains(['@', '?', '#', ' '])
    })
}

fn ports(options: &Options) -> Result<Ports, OptionsError> {
    let port = |field, value: &str| {
        let port = value.rsplit(':').next().and_then(|port| port.parse().ok());
        port.filter(|port| *port != 0).ok_or(OptionsError::Port { field, value: value.to_owned() })
    };
    let Configuration { webhook, health, metrics, visibility_server, .. } = &options.configuration;

    Ok(Ports {
        webhook: (options.parts.have_webhooks())
            .then(|| port("webhook.port", &webhook.port.to_string()))
            .transpose()?,
        health: port("health.healthProbeBindAddress", &health.health_probe_bind_address)?,
        metrics: match metrics.bind_address.as_str() {
            "0" => None,
            address => Some(port("metrics.bindAddress", address)?),
        },
        visibility: (options.visibility)
            .then(|| port("visibilityServer.bindPort", &visibility_server.bind_port.to_string()))
            .transpose()?,
    })
}
