//! Settings for the controller's three TLS servers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The cipher suites of TLS 1.2 that quotum can serve, by the names that Go has for them, with their numbers.
const CIPHER_SUITES: [(&str, u16); 8] = [
    ("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", 0xc02b),
    ("TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", 0xc02c),
    ("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305", 0xcca9),
    ("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", 0xcca9),
    ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", 0xc02f),
    ("TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", 0xc030),
    ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", 0xcca8),
    ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256", 0xcca8),
];
/// The cipher suites of TLS 1.3. As in Go, they may be listed, and are served whether they are or not.
const FIXED_CIPHER_SUITES: [&str; 3] =
    ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"];
/// The numbers of P-256, P-384 and X25519.
const CURVES: [i32; 3] = [23, 24, 29];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TlsOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_version: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cipher_suites: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub curve_preferences: Vec<i32>,
}

impl TlsOptions {
    pub fn needs_tls_13(&self) -> bool {
        self.min_version.as_deref() == Some("VersionTLS13")
    }

    /// Whether the cipher suite of TLS 1.2 that has this number may be served.
    pub fn allows_cipher_suite(&self, number: u16) -> bool {
        let mut names = CIPHER_SUITES.iter().filter(|(_, it)| *it == number);
        self.cipher_suites.is_empty()
            || names.any(|(name, _)| self.cipher_suites.iter().any(|it| it == name))
    }

    /// Whether TLS 1.2 can be served with an ECDSA key, as quotum's own certificates have.
    pub(super) fn allows_ecdsa(&self) -> bool {
        CIPHER_SUITES
            .iter()
            .any(|(name, number)| name.contains("ECDSA") && self.allows_cipher_suite(*number))
    }

    pub fn allows_curve(&self, number: u16) -> bool {
        self.curve_preferences.is_empty() || self.curve_preferences.contains(&number.into())
    }

    pub(crate) fn has_known_curve(&self) -> bool {
        self.curve_preferences.is_empty()
            || self.curve_preferences.iter().any(|it| CURVES.contains(it))
    }

    /// The list, the index and the text of each cipher suite and curve that quotum cannot serve.
    pub(super) fn unknown(&self) -> impl Iterator<Item = (&'static str, usize, String)> {
        let known = || CIPHER_SUITES.iter().map(|(name, _)| *name).chain(FIXED_CIPHER_SUITES);
        let suites = self
            .cipher_suites
            .iter()
            .enumerate()
            .filter(move |(_, name)| known().all(|it| it != *name));
        let curves =
            self.curve_preferences.iter().enumerate().filter(|(_, it)| !CURVES.contains(it));
        (suites.map(|(index, name)| ("cipherSuites", index, format!("the cipher suite {name}"))))
            .chain(curves.map(|(index, it)| ("curvePreferences", index, format!("the curve {it}"))))
    }
}
