//! A certificate with its key.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use quotum_api::config::TlsOptions;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, ServerConfig};

use super::{CERTIFICATE, KEY};

#[derive(Clone)]
pub struct Identity(Arc<CertifiedKey>);

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.cert == other.0.cert
    }
}

impl Identity {
    /// Reads a certificate and its key, and fails unless they match.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain).collect();
        let chain = chain.with_context(|| format!("{CERTIFICATE} is not PEM"))?;
        let key =
            PrivateKeyDer::from_pem_slice(key).with_context(|| format!("{KEY} holds no key"))?;
        let pair = CertifiedKey::from_der(chain, key, &provider())
            .with_context(|| format!("{CERTIFICATE} and {KEY} are not a pair, or the key is not RSA, P-256, P-384 or Ed25519"))?;
        Ok(Self(pair.into()))
    }

    /// A certificate for `localhost` that nobody vouches for.
    pub fn self_signed() -> Result<Self> {
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        Self::from_pem(own.cert.pem().as_bytes(), own.signing_key.serialize_pem().as_bytes())
    }

    /// The settings of a server that presents this certificate. `clients` checks the certificates of clients, if any.
    pub fn tls(
        &self,
        options: &TlsOptions,
        clients: Option<Arc<dyn ClientCertVerifier>>,
    ) -> Result<ServerConfig> {
        let mut provider = Arc::unwrap_or_clone(provider());
        provider
            .cipher_suites
            .retain(|it| it.tls13().is_some() || options.allows_cipher_suite(it.suite().into()));
        provider.kx_groups.retain(|it| options.allows_curve(it.name().into()));
        let has_tls_12 =
            !options.needs_tls_13() && provider.cipher_suites.iter().any(|it| it.tls13().is_none());
        let versions = if has_tls_12 { &[&TLS13, &TLS12][..] } else { &[&TLS13] };
        Ok(ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(versions)?
            .with_client_cert_verifier(clients.unwrap_or_else(WebPkiClientVerifier::no_client_auth))
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(self.0.clone()))))
    }

    /// Checks the certificate as a client would that trusts `bundle`, and calls `host` at that time.
    pub fn verify(&self, bundle: &[u8], host: &str, at: Timestamp) -> Result<()> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(bundle).map_while(Result::ok),
        );
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider());
        let (own, intermediates) = self.0.cert.split_first().context("there is no certificate")?;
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

#[cfg(test)]
mod tests {
    use rustls::{
        CipherSuite, ClientConfig, ClientConnection, Connection, NamedGroup, ServerConnection,
        SupportedProtocolVersion,
    };
    use serde_json::{Value, json};

    use super::*;

    /// What a client of one version agrees on with a server that has this `tls` block. Absent if it is refused.
    fn handshake(
        block: Value,
        version: &'static SupportedProtocolVersion,
    ) -> Option<(CipherSuite, NamedGroup)> {
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let identity = Identity::from_pem(
            own.cert.pem().as_bytes(),
            own.signing_key.serialize_pem().as_bytes(),
        )
        .unwrap();
        let server = identity.tls(&serde_json::from_value(block).unwrap(), None).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(own.cert.der().clone()).unwrap();
        let client = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[version])
            .unwrap();
        let client = client.with_root_certificates(roots).with_no_client_auth();
        let mut ends: [Connection; 2] = [
            ClientConnection::new(client.into(), "localhost".try_into().unwrap()).unwrap().into(),
            ServerConnection::new(server.into()).unwrap().into(),
        ];
        while ends.iter().any(|it| it.is_handshaking()) {
            let mut bytes = Vec::new();
            while ends[0].wants_write() {
                ends[0].write_tls(&mut bytes).unwrap();
            }
            ends[1].read_tls(&mut &*bytes).unwrap();
            ends[1].process_new_packets().ok()?;
            ends.reverse();
        }
        Some((
            ends[0].negotiated_cipher_suite()?.suite(),
            ends[0].negotiated_key_exchange_group()?.name(),
        ))
    }

    #[test]
    fn the_tls_block_narrows_what_is_served() {
        assert!(handshake(json!({}), &TLS12).is_some());
        let newest = json!({"minVersion": "VersionTLS13"});
        assert!(handshake(newest.clone(), &TLS12).is_none() && handshake(newest, &TLS13).is_some());
        let narrow = json!({"cipherSuites": ["TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"], "curvePreferences": [24]});
        let expected =
            (CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, NamedGroup::secp384r1);
        assert_eq!(handshake(narrow, &TLS12), Some(expected));
        let unserved = json!({"cipherSuites": ["TLS_RSA_WITH_AES_128_CBC_SHA"]});
        assert!(
            handshake(unserved.clone(), &TLS12).is_none() && handshake(unserved, &TLS13).is_some()
        );
    }
}
