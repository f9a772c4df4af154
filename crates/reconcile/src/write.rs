//! What a reconciler asks to be written, and what it hears back.

use std::sync::Arc;

use quotum_api::kueue::WorkloadStatus;
use quotum_api::merge_patch;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Key, Verb};

#[derive(Debug)]
pub struct Write {
    pub ticket: Ticket,
    pub target: Key,
    /// The version that the write was decided on, which is empty for a creation. The store must refuse the write at any
    /// other version.
    pub resource_version: String,
    pub change: Change,
    /// Events to publish if the write succeeds.
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub u64);

#[derive(Debug)]
pub enum Change {
    Create(Value),
    /// A JSON merge patch of metadata and spec.
    Patch(Value),
    /// A JSON merge patch of the status.
    PatchStatus(Value),
    /// A Workload's status, to be sent as the [`status_patch`] from the one that it has.
    PatchWorkloadStatus {
        old: Arc<WorkloadStatus>,
        new: Box<WorkloadStatus>,
    },
    /// JSON Patch operations, for an edit inside a list.
    Operations(Vec<Value>),
    StatusOperations(Vec<Value>),
    /// A server-side apply of a Workload's whole status, for when it gains a field that Kueue must be able to clear.
    ApplyStatus(Box<WorkloadStatus>),
    Delete,
    /// Deletes the pod with this UID at any version, so that a stream of edits cannot keep it alive.
    /// Without a number of seconds, it has its own grace period.
    DeletePod {
        uid: String,
        grace_seconds: Option<i64>,
    },
    /// Deletes with no grace period, as a kubelet removes a pod that has stopped.
    DeleteAtOnce,
    /// Writes a whole object, whether or not it exists and whatever its version.
    Overwrite(Value),
}

impl Change {
    /// The verb that a reconciler's [`Watch`](crate::Watch) has to declare for this change.
    pub fn verb(&self) -> Verb {
        match self {
            Self::Create(_) => Verb::Create,
            Self::Overwrite(_) => Verb::Apply,
            Self::Patch(_) | Self::Operations(_) => Verb::Patch,
            Self::PatchStatus(_)
            | Self::PatchWorkloadStatus { .. }
            | Self::StatusOperations(_)
            | Self::ApplyStatus(_) => Verb::PatchStatus,
            Self::Delete | Self::DeletePod { .. } | Self::DeleteAtOnce => Verb::Delete,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The write took effect, or the object had already changed. Either way a new version will be seen.
    Superseded,
    /// The write succeeded and changed nothing.
    Unchanged,
    /// The write certainly had no effect, and would fail again as things are.
    Refused,
    /// The write certainly had no effect, for a reason that has nothing to do with the object.
    Deferred,
    /// The write may or may not have taken effect.
    Unknown,
}

/// What a Kubernetes Event is made from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub about: Key,
    pub uid: String,
    pub reason: String,
    pub message: String,
    pub importance: Importance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Importance {
    /// A normal Event that repeats what a condition says, so a busy controller may drop it.
    Routine,
    /// A warning that may be dropped for the same reason.
    RoutineWarning,
    /// A normal Event that people look for afterwards, such as that of an eviction.
    Notable,
    Warning,
}

impl Importance {
    pub fn is_routine(self) -> bool {
        matches!(self, Self::Routine | Self::RoutineWarning)
    }

    pub fn is_warning(self) -> bool {
        matches!(self, Self::Warning | Self::RoutineWarning)
    }
}

/// The next write that an object needs.
pub struct Step {
    pub change: Change,
    /// The object to create, if it is not the one that needs the step.
    pub creates: Option<Key>,
    pub events: Vec<Event>,
}

impl Step {
    pub fn with_event(mut self, event: Event) -> Self {
        self.events.push(event);
        self
    }

    /// The write that replaces the top-level status fields that differ. Absent if none does.
    pub fn status<T: Serialize + PartialEq>(old: &T, new: &T) -> Option<Self> {
        (old != new).then(|| Change::PatchStatus(status_patch(old, new)).into())
    }
}

/// The merge patch that replaces the top-level fields that differ.
pub fn status_patch<T: Serialize>(old: &T, new: &T) -> Value {
    let fields = |status| match serde_json::to_value(status) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    };
    let (old, mut patch) = (fields(old), fields(new));
    for (field, was) in old {
        // Numbers stay in, since a zero that was never written has to be.
        let now = patch.entry(&field).or_insert(Value::Null);
        if *now == was && !was.is_number() {
            patch.remove(&field);
        } else {
            merge_patch::add_removals(&was, now);
        }
    }
    patch.into()
}

impl From<Change> for Step {
    fn from(change: Change) -> Self {
        Self { change, creates: None, events: Vec::new() }
    }
}
