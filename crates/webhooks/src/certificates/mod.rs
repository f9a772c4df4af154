//! Where the serving certificate comes from.

mod identity;
mod managed;
mod stored;
mod supplied;

pub use identity::{Identity, provider};
pub use managed::Managed;
pub use supplied::Supplied;

/// The file name of the certificate, in a Secret and in a folder alike.
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
