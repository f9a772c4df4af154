//! Which kinds a loop cannot read. It outlasts the loop's watches, so that starting them again
//! does not look like a recovery.

use std::collections::BTreeSet;

use quotum_api::Kind;
use quotum_client::{WatchEvent, Watches};

use crate::faults::Reporter;

pub struct ReadCheck {
    reporter: Reporter,
    unreadable: BTreeSet<Kind>,
}

impl ReadCheck {
    pub fn new(reporter: Reporter) -> Self {
        Self { reporter, unreadable: BTreeSet::new() }
    }

    pub fn is_failing(&self) -> bool {
        !self.unreadable.is_empty()
    }

    pub fn note(&mut self, event: &WatchEvent) {
        match event {
            WatchEvent::Unreadable(kind, cause) => {
                self.unreadable.insert(*kind);
                self.reporter.raise(&action(*kind), cause);
            }
            WatchEvent::Current(kind) | WatchEvent::NotInstalled(kind)
                if self.unreadable.remove(kind) =>
            {
                self.reporter.clear(&action(*kind));
            }
            _ => {}
        }
    }

    /// Clears the faults of kinds that are no longer needed. `watches` must have all those that are.
    pub fn keep_only_those_of(&mut self, watches: &Watches) {
        for kind in self.unreadable.extract_if(.., |kind| watches.crd_of(*kind).is_none()) {
            self.reporter.clear(&action(kind));
        }
    }
}

fn action(kind: Kind) -> String {
    format!("read {}", format!("{}.{}", kind.plural(), kind.group()).trim_end_matches('.'))
}
