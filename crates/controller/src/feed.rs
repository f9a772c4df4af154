//! Starting the watches that a reconciler declares, and feeding their events to its driver.

use std::collections::BTreeSet;

use quotum_api::Kind;
use quotum_client::{ApiServer, Failure, WatchEvent, Watches};
use quotum_reconcile::{Crd, Driver, Reconciler};

use crate::faults::Reporter;
use crate::read_check::ReadCheck;
use crate::writer::Writer;

/// Whether this process has had the permission to read a reconciler's first kind. An operator turns a reconciler off by
/// leaving out its role, which is no fault.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Unknown,
    Withheld,
    Granted,
}

/// The watches of one reconciler. A feed outlives both the watches and the reconciler's drivers.
pub struct Feed {
    api: ApiServer,
    own_namespace: String,
    watches: Watches,
    reads: ReadCheck,
    access: Access,
    /// The kinds whose watches the driver takes to be down.
    lost: BTreeSet<Kind>,
}

impl Feed {
    pub fn new(api: ApiServer, own_namespace: &str, reporter: Reporter) -> Self {
        Self {
            watches: Watches::new(api.clone(), own_namespace),
            api,
            own_namespace: own_namespace.into(),
            reads: ReadCheck::new(reporter),
            access: Access::Unknown,
            lost: BTreeSet::new(),
        }
    }

    pub fn watches(&self) -> &Watches {
        &self.watches
    }

    /// Whether a kind cannot be read.
    pub fn is_failing(&self) -> bool {
        self.reads.is_failing()
    }

    pub fn has_lost_watch(&self) -> bool {
        !self.lost.is_empty()
    }

    /// Ends the watches, so that the next call of [`follow`](Self::follow) lists afresh.
    pub fn stop(&mut self) {
        self.watches = Watches::new(self.api.clone(), &self.own_namespace);
        self.lost.clear();
    }

    /// Starts the watches that the reconciler needs by now.
    pub fn follow(&mut self, driver: &Driver<impl Reconciler + ?Sized>) {
        self.watches.follow(&driver.reconciler().watches());
        if self.watches.have_synced() {
            self.reads.keep_only_those_of(&self.watches);
        }
    }

    /// Waits for an event. A caller that has no driver can discard it.
    pub async fn next(&mut self) -> Option<WatchEvent> {
        let event = self.watches.next().await?;
        self.check(&event);
        Some(event)
    }

    /// Hands the driver an event and all that have arrived since, so that one cycle answers many
    /// changes. Returns the first refusal to let a kind be read, if there was one.
    pub fn deliver(
        &mut self,
        first: WatchEvent,
        driver: &mut Driver<impl Reconciler + ?Sized>,
        writer: &mut Writer,
    ) -> Option<Failure> {
        driver.advance(quotum_clock::now());
        let (mut next, mut refusal) = (Some(first), None);
        while let Some(event) = next {
            match event {
                WatchEvent::Changed(object, problem) => {
                    driver.observe(&object, problem.as_ref());
                    writer.observe(&object);
                }
                WatchEvent::Deleted(kind, name) => {
                    driver.forget(&name.key(kind));
                    writer.forget(&name.key(kind));
                }
                WatchEvent::Listing(kind) => driver.begin_list(kind),
                WatchEvent::Listed(kind, names) => {
                    driver.forget_all_but(kind, |name| names.contains(name));
                }
                WatchEvent::NotInstalled(kind) => {
                    if self.watches.crd_of(kind) == Some(Crd::Removable) {
                        driver.forget_all_but(kind, |_| false);
                    }
                }
                WatchEvent::Lost(kind, last_heard) => {
                    if self.lost.insert(kind) {
                        driver.lose_watch(kind, last_heard);
                    }
                }
                WatchEvent::Current(kind) => {
                    if self.lost.remove(&kind) {
                        driver.regain_watch(kind);
                    }
                }
                WatchEvent::Forbidden(failure) => refusal = refusal.or(Some(failure)),
                WatchEvent::Unreadable(..) => {}
            }
            next = self.watches.next_unread().inspect(|it| self.check(it));
        }
        refusal
    }

    fn check(&mut self, event: &WatchEvent) {
        match event {
            WatchEvent::Listed(..) | WatchEvent::NotInstalled(_) => self.access = Access::Granted,
            WatchEvent::Forbidden(_) if self.access == Access::Unknown => {
                self.access = Access::Withheld;
            }
            WatchEvent::Unreadable(..) if self.access == Access::Withheld => return,
            _ => {}
        }
        self.reads.note(event);
    }
}
