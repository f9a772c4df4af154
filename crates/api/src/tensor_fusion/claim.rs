//! How a pod that cannot be gated gets its room.
//!
//! Any replica may serve the webhook, and only the leader knows what is free. So the webhook puts a
//! claim on the quota, and answers once the leader has written a verdict into it.

use serde::{Deserialize, Serialize};

use super::Ask;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub pod: String,
    pub ask: Ask,
    pub node: Option<String>,
    /// The Workload whose reservation the pod spends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    /// When the claim was made, in milliseconds since the epoch.
    pub at: i64,
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Granted,
    Refused(String),
}
