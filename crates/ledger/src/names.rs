//! The names, labels and keys of the ledger's ConfigMaps. `docs/ledger-format.md` describes them.

/// The label that every ConfigMap of the ledger has. Its value says which part that is.
pub const LABEL: &str = "quotum.dev/ledger";
/// The name of the head, which is the only ConfigMap that is ever changed.
pub const HEAD: &str = "quotum-ledger";
pub const HEAD_SELECTOR: &str = "quotum.dev/ledger=head";
/// The version of the format that this release writes.
pub const FORMAT: u32 = 1;
pub const FORMAT_KEY: &str = "format";
pub const TOTALS_KEY: &str = "totals.json.gz";
