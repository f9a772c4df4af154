//! A certificate with its key.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{RootCertStore, ServerConfig};

use super::{CERTIFICATE, KEY};

#[derive(Clone)]
pub struct Identity {
    chain: Vec<CertificateDer<'static>>,
    tls: Arc<ServerConfig>,
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.chain == other.chain
    }
}

impl Identity {
    /// Reads a certificate and its key, and fails unless they match.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain).collect();
        let chain = chain.with_context(|| format!("{CERTIFICATE} is not PEM"))?;
        let key =
            PrivateKeyDer::from_pem_slice(key).with_context(|| format!("{KEY} holds no key"))?;
        let tls = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain.clone(), key)
            .with_context(|| format!("{CERTIFICATE} and {KEY} are not a pair"))?;
        Ok(Self { chain, tls: Arc::new(tls) })
    }

    pub fn tls(&self) -> Arc<ServerConfig> {
        self.tls.clone()
    }

    /// Checks the certificate as a client would that trusts `bundle`, and calls `host` at that time.
    pub fn verify(&self, bundle: &[u8], host: &str, at: Timestamp) -> Result<()> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(bundle).map_while(Result::ok),
        );
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider());
        let (own, intermediates) = self.chain.split_first().context("there is no certificate")?;
        let at = UnixTime::since_unix_epoch(Duration::from_secs(at.as_second().try_into()?));
        let host = ServerName::try_from(host)?;
        verifier.build()?.verify_server_cert(own, intermediates, &host, &[], at)?;
        Ok(())
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is what kube links")]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
