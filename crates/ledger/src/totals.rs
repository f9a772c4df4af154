//! What has been spent in the present day, week, month and quarter, for budgets.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use crate::GpuTime;
use crate::codec::{self, Unread};
use crate::names::TOTALS_KEY;

/// The sums that the head carries, so that admission reads no page.
///
/// Each array is indexed by [`CalendarPeriod`](quotum_api::calendar::CalendarPeriod), and is for the period that
/// contains `until`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    /// The time up to which the ledger has counted.
    pub until: Timestamp,
    /// The time at which the ledger began.
    pub since: Timestamp,
    /// The seconds of each period that lie in a gap, and so may lack some GPU time.
    pub gap_seconds: [i64; 4],
    pub spent: Vec<Spent>,
}

/// The owned, borrowed and lost GPU time of one queue on one flavor and model. A name is empty if it is not known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    pub queue: String,
    /// The queue's own cohort when the time was used.
    pub cohort: String,
    pub flavor: String,
    pub model: String,
    pub time: [GpuTime; 4],
}

impl Totals {
    /// Reads the totals in the head.
    pub fn read(head: &ConfigMap) -> Result<Self, Unread> {
        codec::unpack(codec::bytes(head, TOTALS_KEY)?)
    }

    /// The value that the head has under [`TOTALS_KEY`].
    pub fn pack(&self) -> Vec<u8> {
        codec::pack(self)
    }
}
