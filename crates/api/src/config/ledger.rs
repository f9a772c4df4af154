//! How the ledger of GPU-hours is kept.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LedgerSettings {
    /// The keys of the labels that GPU-hours are recorded by, such as that of a cost centre.
    pub labels: Vec<String>,
    pub resolution: Resolution,
    /// How many whole calendar months are kept before the present one.
    pub retention_months: i32,
}

/// The length of the periods by which GPU-hours are recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Resolution {
    Hour,
    #[default]
    Day,
}

impl LedgerSettings {
    pub const MAX_LABELS: usize = 8;
    pub const LEAST_RETENTION_MONTHS: i32 = 13;
    pub const MOST_RETENTION_MONTHS: i32 = 1200;
}

impl Default for LedgerSettings {
    fn default() -> Self {
        Self {
            labels: Vec::new(),
            resolution: Resolution::default(),
            retention_months: Self::LEAST_RETENTION_MONTHS,
        }
    }
}
