//! Editing status conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

const MAX_MESSAGE_BYTES: usize = 32 * 1024;

/// When, and on which generation of the spec, conditions are being set.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub now: Timestamp,
    pub generation: Option<i64>,
}

impl Stamp {
    /// The time in whole seconds, which is how the API server returns it.
    pub fn time(self) -> Time {
        Time(Timestamp::from_second(self.now.as_second()).unwrap_or(self.now))
    }

    /// Sets a condition. Its transition time changes only when its status does.
    pub fn set(
        self,
        all: &mut Vec<Condition>,
        type_: &str,
        truth: bool,
        reason: &str,
        message: &str,
    ) {
        let mut new = Condition {
            type_: type_.into(),
            status: if truth { "True" } else { "False" }.into(),
            reason: reason.into(),
            message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].into(),
            last_transition_time: self.time(),
            observed_generation: self.generation,
        };
        match all.iter_mut().find(|old| old.type_ == type_) {
            Some(old) => {
                if old.status == new.status {
                    new.last_transition_time = old.last_transition_time.clone();
                }
                *old = new;
            }
            None => all.push(new),
        }
    }
}

pub fn is_true(condition: &&Condition) -> bool {
    condition.status == "True"
}
