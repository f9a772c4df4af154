//! The names, labels and keys of the ledger's ConfigMaps. `docs/ledger-format.md` describes them.

/// The label that every ConfigMap of the ledger has. Its value says which part that is.
pub const LABEL: &str = quotum_api::annotations::LEDGER;
/// The name of the head, which is the only ConfigMap that is ever changed.
pub const HEAD: &str = "quotum-ledger";
pub const HEAD_SELECTOR: &str = "quotum.dev/ledger=head";
/// The version of the format that this release writes.
pub const FORMAT: u32 = 1;
pub const FORMAT_KEY: &str = "format";
pub const TOTALS_KEY: &str = "totals.json.gz";
pub const STATE_KEY: &str = "state.json.gz";
/// The key of the end of a page's period.
pub const PAGE_END_KEY: &str = "to";
pub const PAGE_KEY: &str = "page.json.gz";
/// The key of the names of the ConfigMaps in which the head's state continues.
pub const CONTINUED_IN_KEY: &str = "continuedIn";
/// The start of a page's labels, which end in a month that it says something about, as in `2026-03`.
pub const MONTH_LABEL_PREFIX: &str = "ledger.quotum.dev/";
