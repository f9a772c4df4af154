//! Recognising the API server, which alone may say in headers who is asking.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use http::HeaderMap;
use percent_encoding::percent_decode_str;
use quotum_webhooks::provider;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;

const AUTHORITY: &str = "requestheader-client-ca-file";
const ANONYMOUS: &str = "system:anonymous";
const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";
const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];

pub struct FrontProxy {
    /// The verifier of client certificates. It lets a client without one connect, so that it can be refused with a
    /// message.
    pub verifier: Arc<dyn ClientCertVerifier>,
    /// The common names that are accepted. With none, any certificate of the authority will do.
    allowed_names: Vec<String>,
    name_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct User {
    pub name: String,
    pub uid: Option<String>,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl FrontProxy {
    /// Reads the data of the ConfigMap that the API server publishes.
    pub fn read(data: &BTreeMap<String, String>) -> Result<Self> {
        let bundle = (data.get(AUTHORITY))
            .with_context(|| format!("the API server was started without --{AUTHORITY}"))?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(bundle.as_bytes()).map_while(Result::ok),
        );
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider())
            .allow_unauthenticated()
            .build();
        let list = |name: &str| {
            let key = format!("requestheader-{name}");
            let text = data.get(&key).filter(|it| !it.is_empty()).map_or("null", String::as_str);
            let list = serde_json::from_str::<Option<Vec<String>>>(text);
            list.map(Option::unwrap_or_default).with_context(|| format!("{key} is not a list"))
        };
        Ok(Self {
            verifier: verifier.with_context(|| format!("{AUTHORITY} holds no certificate"))?,
            allowed_names: list("allowed-names")?,
            name_headers: list("username-headers")?,
            uid_headers: list("uid-headers")?,
            group_headers: list("group-headers")?,
            extra_prefixes: list("extra-headers-prefix")?,
        })
    }

    /// Finds who is asking. The certificate chain is checked again, since a connection can outlast its validity.
    pub fn authenticate(&self, chain: &[CertificateDer], headers: &HeaderMap) -> Option<User> {
        let (own, intermediates) = chain.split_first()?;
        self.verifier.verify_client_cert(own, intermediates, UnixTime::now()).ok()?;
        if !self.allowed_names.is_empty() && !self.allowed_names.contains(&common_name(own)?) {
            return None;
        }
        let mut extra = BTreeMap::<_, Vec<_>>::new();
        for prefix in self.extra_prefixes.iter().map(|it| it.to_ascii_lowercase()) {
            for (name, value) in headers {
                let Some(key) = name.as_str().strip_prefix(&prefix) else { continue };
                let key = percent_decode_str(key).decode_utf8_lossy().into_owned();
                extra
                    .entry(key)
                    .or_default()
                    .push(String::from_utf8_lossy(value.as_bytes()).into());
            }
        }
        let name = values(headers, &self.name_headers).next()?;
        let mut groups: Vec<_> = values(headers, &self.group_headers).collect();
        // Every Kubernetes server adds this. The API server's own discovery calls rely on it.
        let is_classed = groups.iter().any(|it| it == AUTHENTICATED || it == UNAUTHENTICATED);
        groups.extend((!is_classed && name != ANONYMOUS).then(|| AUTHENTICATED.into()));
        Some(User { name, uid: values(headers, &self.uid_headers).next(), groups, extra })
    }
}

fn values(headers: &HeaderMap, names: &[String]) -> impl Iterator<Item = String> {
    let values = names.iter().flat_map(|name| headers.get_all(name.as_str()));
    values.filter_map(|it| String::from_utf8(it.as_bytes().into()).ok()).filter(|it| !it.is_empty())
}

/// A certificate's common name: the last of several, as Kubernetes reads it.
fn common_name(certificate: &CertificateDer) -> Option<String> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    let subject = yasna::construct_der(|it| {
        it.write_sequence(|it| it.next().write_der(certificate.subject()));
    });
    let attribute = |reader: yasna::BERReader| {
        reader.read_sequence(|it| Ok((it.next().read_oid()?, it.next().read_tagged_der()?)))
    };
    let attributes =
        yasna::parse_ber(&subject, |it| it.collect_sequence_of(|it| it.collect_set_of(attribute)));
    let mut attributes = attributes.ok()?.into_iter().flatten();
    let (_, name) = attributes.rfind(|(id, _)| *id.components() == COMMON_NAME)?;
    String::from_utf8(name.value().into()).ok()
}

#[cfg(test)]
mod tests {
    use http::{HeaderName, HeaderValue};
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    use super::*;

    type Authority = CertifiedIssuer<'static, KeyPair>;

    fn authority() -> Authority {
        let mut subject = CertificateParams::default();
        subject.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(subject, KeyPair::generate().unwrap()).unwrap()
    }

    fn chain(name: &str, authority: &Authority) -> Vec<CertificateDer<'static>> {
        let mut subject = CertificateParams::default();
        subject.distinguished_name.push(DnType::CommonName, name);
        subject.distinguished_name.push(DnType::OrganizationName, "proxy");
        vec![subject.signed_by(&KeyPair::generate().unwrap(), authority).unwrap().der().clone()]
    }

    fn settings(authority: &Authority, allowed_names: &str) -> BTreeMap<String, String> {
        let settings = [
            ("client-ca-file", &*authority.pem()),
            ("allowed-names", allowed_names),
            ("username-headers", r#"["X-Remote-User"]"#),
            ("group-headers", r#"["X-Remote-Group"]"#),
            ("extra-headers-prefix", r#"["X-Remote-Extra-"]"#),
        ]
        .map(|(key, value)| (format!("requestheader-{key}"), value.into()));
        settings.into()
    }

    fn headers() -> HeaderMap {
        let headers = [
            ("x-remote-user", "ada"),
            ("x-remote-group", "research"),
            ("x-remote-group", "staff"),
            ("x-remote-extra-example.com%2fscope", "read"),
        ];
        let typed =
            |(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
        headers.into_iter().map(typed).collect()
    }

    #[test]
    fn headers_are_believed_only_from_an_allowed_certificate() {
        let (ours, another) = (authority(), authority());
        let proxy = FrontProxy::read(&settings(&ours, r#"["proxy"]"#)).unwrap();
        let ada = User {
            name: "ada".into(),
            uid: None,
            groups: vec!["research".into(), "staff".into(), AUTHENTICATED.into()],
            extra: [("example.com/scope".into(), vec!["read".into()])].into(),
        };
        assert_eq!(proxy.authenticate(&chain("proxy", &ours), &headers()), Some(ada));
        assert_eq!(proxy.authenticate(&chain("proxy", &ours), &HeaderMap::new()), None);
        for refused in [Vec::new(), chain("kubelet", &ours), chain("proxy", &another)] {
            assert_eq!(proxy.authenticate(&refused, &headers()), None);
        }
        let lenient = FrontProxy::read(&settings(&ours, "[]")).unwrap();
        assert!(lenient.authenticate(&chain("kubelet", &ours), &headers()).is_some());
    }

    #[test]
    fn settings_that_cannot_be_read_admit_nobody() {
        assert!(FrontProxy::read(&BTreeMap::new()).is_err());
        assert!(FrontProxy::read(&settings(&authority(), "proxy")).is_err());
    }
}
