//! A Workload's status that has been written and is not in its JSON yet. Most of a run's writes are such statuses, and
//! most are replaced before anybody reads the object.

use std::cell::OnceCell;
use std::sync::Arc;

use quotum_api::kueue::WorkloadStatus;
use quotum_reconcile::status_patch;
use serde_json::{Value, json};

#[derive(Clone)]
pub struct NewerStatus {
    pub status: Arc<WorkloadStatus>,
    pub version: u64,
    /// The status in the JSON, if it has only been patched since. A patch leaves fields alone that quotum does not know.
    pub patched_from: Option<Arc<WorkloadStatus>>,
    whole: OnceCell<Arc<Value>>,
}

impl NewerStatus {
    pub fn new(
        status: Arc<WorkloadStatus>,
        version: u64,
        patched_from: Option<Arc<WorkloadStatus>>,
    ) -> Self {
        debug_assert_eq!(
            serde_json::from_value(json!(status)).ok().as_ref(),
            Some(&*status),
            "a cluster would keep another status"
        );
        Self { status, version, patched_from, whole: OnceCell::new() }
    }

    /// The Workload with this status, which is kept until the next change.
    pub fn whole(&self, rest: &Value) -> &Value {
        self.whole.get_or_init(|| {
            let mut whole = rest.clone();
            self.write_to(&mut whole);
            whole.into()
        })
    }

    pub fn write_to(&self, workload: &mut Value) {
        match &self.patched_from {
            Some(old) => {
                json_patch::merge(&mut workload["status"], &status_patch(old, &self.status));
            }
            None => workload["status"] = json!(self.status),
        }
        workload["metadata"]["resourceVersion"] = self.version.to_string().into();
    }
}
