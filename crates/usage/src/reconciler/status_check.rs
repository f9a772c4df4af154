//! Making sure, before a cut, that the status which tells the use can still be written.
//!
//! A status that the API server refuses to update looks just like steady use. So an empty patch of
//! it goes first, which passes the same policies and webhooks and changes nothing.

use jiff::{SignedDuration, Timestamp};
use quotum_reconcile::{Change, Context, Key, Outcome, Step};
use serde_json::json;

/// How long a cut waits after a failed check, which is longer than the status's writer takes to retry.
const CATCHING_UP: SignedDuration = SignedDuration::from_secs(90);
/// How long a check that has passed stays valid, so that a cut that was held back is checked again.
const VALIDITY: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub(super) struct StatusCheck {
    is_under_way: bool,
    passed_at: Option<Timestamp>,
    failed_at: Option<Timestamp>,
}

impl StatusCheck {
    /// The cut, or the write that has to come before it.
    pub fn before(&mut self, cut: Step, key: &Key, context: &mut Context) -> Option<Step> {
        self.is_under_way =
            self.passed_at.is_none_or(|at| at.duration_until(context.now) > VALIDITY);
        if self.is_under_way {
            return Some(Change::PatchStatus(json!({})).into());
        }
        match self.failed_at.and_then(|at| at.checked_add(CATCHING_UP).ok()) {
            Some(at) if at > context.now => context.work_queue.set_alarm(key.clone(), at),
            _ => return Some(cut),
        }
        None
    }

    /// Takes a write's outcome, and returns whether it was the check and has passed.
    pub fn settle(&mut self, outcome: &Outcome, now: Timestamp) -> bool {
        if !std::mem::take(&mut self.is_under_way) {
            return false;
        }
        let has_passed = matches!(outcome, Outcome::Unchanged | Outcome::Superseded);
        *(if has_passed { &mut self.passed_at } else { &mut self.failed_at }) = Some(now);
        has_passed
    }
}
