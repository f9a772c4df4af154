//! The annotation in which a Workload keeps what the next leader has to know of preemptions and reserved starts.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::annotations::PREEMPTION;
use quotum_api::kueue::{Admission, WorkloadStatus};
use quotum_api::meta::annotation;
use quotum_reconcile::{Change, Step};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const VERSION: u64 = 1;

/// What the annotation of a Workload says.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Stored {
    /// There is no annotation. Kueue and earlier releases write none, and say the same only in messages.
    #[default]
    Absent,
    Present(Box<Record>),
    /// A later release wrote the annotation, so it is left as it is.
    Newer,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    version: u64,
    /// The Workload's number of evictions, at which the other fields apply. The annotation and the status are two
    /// writes, and this keeps either from outliving the other.
    evictions: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preempted_by: Option<PreemptedBy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<WaitsFor>,
    #[serde(flatten)]
    pub start: StoredStart,
}

/// A reserved start, a deferred one or both. It is empty unless the Workload waits for one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredStart {
    /// Its time, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starts_by: Option<Timestamp>,
    /// A number that is higher than those of the starts that were reserved before it in its cohort tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<u32>,
    /// The flavors and nodes that are kept for it, as its status will have them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub admission: Option<Box<Admission>>,
    /// It also waits for the end of a preemption ban.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub banned: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deferred: Option<Box<StoredDeferredStart>>,
}

/// What a Workload gets once victims have stopped. It is stored only beside reserved starts or grants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredDeferredStart {
    /// A number that is higher than those of the starts that were deferred before it in its cohort tree.
    pub position: u32,
    pub admission: Admission,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PreemptedBy {
    /// The UID of the preemptor's Workload. Absent for a row of a trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<Box<str>>,
    pub cluster_queue: Box<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum WaitsFor {
    /// The Workload has evicted others, and waits for the room that they free.
    Victims,
    /// The Workload may not evict, because that would repeat a loop of evictions.
    EndOfPreemptionBan,
    /// Room is kept for the Workload.
    ReservedStart,
    /// Free room is kept for the Workload until its victims have had their minimum run time.
    MinRunTime,
}

fn evictions(status: &WorkloadStatus) -> i64 {
    let counts = status.scheduling_stats.iter().flat_map(|it| &it.evictions);
    counts.map(|it| i64::from(it.count)).sum()
}

impl Stored {
    pub fn read(meta: &ObjectMeta) -> Self {
        let Some(text) = annotation(meta, PREEMPTION) else { return Self::Absent };
        let value: Value = serde_json::from_str(text).unwrap_or_default();
        if value["version"].as_u64() > Some(VERSION) {
            return Self::Newer;
        }
        serde_json::from_value(value).map_or(Self::Absent, Self::Present)
    }

    /// The record, if it is about the Workload as this status shows it.
    pub fn current(&self, status: &WorkloadStatus) -> Option<&Record> {
        match self {
            Self::Present(record) if record.evictions == evictions(status) => Some(record),
            _ => None,
        }
    }

    /// The write of the annotation that has to come before a preemption is written. Absent if it has been made.
    pub fn before_preemption(&self, status: &WorkloadStatus, by: PreemptedBy) -> Option<Step> {
        let evictions = evictions(status) + 1;
        self.write(Record {
            version: VERSION,
            evictions,
            preempted_by: Some(by),
            waits_for: None,
            start: StoredStart::default(),
        })
    }

    /// The write of the annotation that has to come before a waiting Workload's message is written, if any.
    pub fn before_message(
        &self,
        status: &WorkloadStatus,
        waits_for: Option<WaitsFor>,
        start: StoredStart,
    ) -> Option<Step> {
        let old = self.current(status).cloned().unwrap_or_default();
        if (old.waits_for, &old.start) == (waits_for, &start) {
            return None;
        }
        self.write(Record {
            version: VERSION,
            evictions: evictions(status),
            waits_for,
            start,
            ..old
        })
    }

    fn write(&self, record: Record) -> Option<Step> {
        let patch = json!({"metadata": {"annotations": {PREEMPTION: json!(record).to_string()}}});
        match self {
            Self::Present(old) if **old == record => None,
            Self::Newer => None,
            _ => Some(Change::Patch(patch).into()),
        }
    }
}
