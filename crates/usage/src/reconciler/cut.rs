//! The write that cuts a quota, and what has to hold before it is sent.

use quotum_reconcile::{Change, Context, Key, Step};
use serde_json::json;

use super::history::History;
use super::{QuotaRecord, RightsizingReconciler, wording};
use crate::Lending;

impl RightsizingReconciler {
    /// The write that cuts a quota, once the status shows the announcement and what a revert would restore has been
    /// saved.
    pub(super) fn cut(&self, key: &Key, context: &Context) -> Option<Step> {
        let (watched, descriptor) = (self.quotas.get(key)?, self.descriptor_of(key)?);
        let (judgement, status) = (watched.judgement.as_ref()?, &descriptor.status);
        let amounts = judgement.cut()?;
        let is_shown = *amounts == status.proposed_quota
            && status.scheduled_rightsize_date.as_ref().is_some_and(|it| it.0 <= judgement.to);
        let is_saved = self.histories.get(&watched.history).is_some_and(History::is_saved);
        // A job that has only just begun to wait may need what the cut would take.
        if !is_shown
            || !is_saved
            || watched.quota.has_waiting_jobs
            || self.is_tree_being_cut(watched, context)
        {
            return None;
        }
        let changes = watched.quota.changes_to(amounts);
        let operations =
            changes.map(|(path, value)| json!({"op": "add", "path": path, "value": value}));
        let message = format!("Cut {}", wording::cut(&watched.quota, amounts));
        let event = watched.meta.warning(key.clone(), "Rightsized", message);
        Some(Step::from(Change::Operations(operations.collect())).with_event(event))
    }

    /// Whether another queue of the same cohort tree is being cut. Each is judged on what the last cut left.
    fn is_tree_being_cut(&self, watched: &QuotaRecord, context: &Context) -> bool {
        let Some(Lending { root, .. }) = &watched.quota.lending else { return false };
        self.quotas.iter().any(|(key, other)| {
            other.history != watched.history
                && other.quota.lending.as_ref().is_some_and(|it| it.root == *root)
                && context.work_queue.is_in_doubt(key)
        })
    }
}
