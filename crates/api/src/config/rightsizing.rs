//! What holds for every quota whose annotations say nothing else.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::GoDuration;
use crate::descriptor::Amounts;

const DAY: i64 = 24 * 3600;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Rightsizing {
    /// How far back use is judged.
    pub observation_window: GoDuration,
    /// How long a cut is announced before it is made.
    pub grace_period: GoDuration,
    /// The least that is proposed, by resource or by a quota's own key.
    pub floor: Amounts,
}

impl Rightsizing {
    pub const SHORTEST_WINDOW: GoDuration = GoDuration::from_secs(1);
}

impl Default for Rightsizing {
    fn default() -> Self {
        Self {
            observation_window: GoDuration::from_secs(30 * DAY),
            grace_period: GoDuration::from_secs(7 * DAY),
            floor: Amounts::new(),
        }
    }
}
