//! What is kept of a job, whatever its kind.

use jiff::Timestamp;

use super::{Controller, Request, workload_name};
use quotum_reconcile::Meta;
use quotum_reconcile::{Key, Name};

#[derive(Clone)]
pub(crate) struct Ending {
    pub succeeded: bool,
    pub message: String,
}

#[derive(Clone)]
pub(crate) struct JobRecord {
    pub key: Key,
    pub meta: Meta,
    pub request: Request,
    pub controller: Option<Controller>,
    /// The job's controller has been changed or taken away.
    pub has_other_owner: bool,
    /// The job names a queue or needs none, so it gets a Workload unless an owner's pays for it.
    pub is_queued: bool,
    /// The description of the job's kind says that it needs no quota.
    pub is_exempt: bool,
    /// The time after which an owner that has not been seen is taken not to exist. Watches can lag each other.
    pub owner_deadline: Option<Timestamp>,
    pub is_suspended: bool,
    /// The job cannot run until somebody mends it.
    pub is_on_hold: bool,
    /// The job is suspended, and its templates have yet to be restored.
    pub is_stopping: bool,
    pub has_start_time: bool,
    /// How many pods the job says it has, terminating ones included. Some kinds only say 0 or 1.
    pub pods: u32,
    pub is_ready: bool,
    pub ending: Option<Ending>,
    pub completions_follow_parallelism: bool,
    /// The last warning that the job was given.
    pub(super) warned: Option<String>,
    /// How many jobs had been seen before this one.
    pub(super) arrival: u64,
}

impl JobRecord {
    /// A job that is suspended and has no pods.
    pub fn new(key: Key, meta: Meta, request: Request) -> Self {
        Self {
            key,
            meta,
            request,
            controller: None,
            has_other_owner: false,
            arrival: 0,
            is_queued: true,
            is_exempt: false,
            owner_deadline: None,
            is_suspended: true,
            is_stopping: false,
            is_on_hold: false,
            has_start_time: false,
            pods: 0,
            is_ready: false,
            ending: None,
            completions_follow_parallelism: false,
            warned: None,
        }
    }

    /// The name that its Workload has, or would have.
    pub fn workload(&self) -> Name {
        match &self.request.prebuilt {
            Some(name) => self.key.name.sibling(name),
            None => workload_name(self.key.kind, &self.key.name, &self.meta.uid),
        }
    }

    /// Whether its kind says when it is on hold. Any other job's Workload is put on hold only by others.
    pub fn can_be_on_hold(&self) -> bool {
        matches!(self.key.kind, quotum_api::Kind::Custom(kind) if kind.on_hold != Default::default())
    }

    pub fn is_over(&self) -> bool {
        self.meta.is_deleting || self.ending.is_some()
    }

    /// Whether it stands for pods that are gated one by one, rather than for one object.
    pub fn is_of_pods(&self) -> bool {
        self.key.kind == quotum_api::Kind::Pod || self.key.kind.serving().is_some()
    }
}
