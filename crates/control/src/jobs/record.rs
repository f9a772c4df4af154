//! What is kept of a job, whatever its kind.

use super::Request;
use crate::Key;
use crate::meta::Meta;

#[derive(Clone)]
pub(crate) struct Ending {
    pub succeeded: bool,
    pub message: String,
}

pub(crate) struct JobRecord {
    pub key: Key,
    pub meta: Meta,
    pub request: Request,
    /// The job whose Workload pays for this one.
    pub parent: Option<Key>,
    pub is_suspended: bool,
    /// Suspended, with its templates yet to be restored.
    pub is_stopping: bool,
    pub has_start_time: bool,
    pub has_pods: bool,
    pub is_ready: bool,
    pub ending: Option<Ending>,
    pub completions_follow_parallelism: bool,
    pub warned: Option<String>,
}

impl JobRecord {
    /// Suspended, and without pods.
    pub fn new(key: Key, meta: Meta, request: Request) -> Self {
        Self {
            key,
            meta,
            request,
            parent: None,
            is_suspended: true,
            is_stopping: false,
            has_start_time: false,
            has_pods: false,
            is_ready: false,
            ending: None,
            completions_follow_parallelism: false,
            warned: None,
        }
    }

    /// Whether it stands for pods that are gated one by one, rather than for one object.
    pub fn is_of_pods(&self) -> bool {
        self.key.kind == quotum_api::Kind::Pod || self.key.kind.serving().is_some()
    }
}
