//! Where a writer gets its work.

use jiff::Timestamp;

use crate::{Control, Driver, Event, Key, Outcome, Ticket, Write};

pub trait Writes {
    fn next_write(&mut self) -> Option<Write>;
    fn next_report(&mut self, marked_by: Timestamp) -> Option<Write>;
    fn oldest_report(&self) -> Option<Timestamp>;
    fn next_warning(&mut self) -> Option<Event>;
    fn settle(&mut self, target: &Key, ticket: Ticket, outcome: &Outcome);
    fn wake_at(&self) -> Option<Timestamp>;
}

impl Writes for Box<Driver> {
    fn next_write(&mut self) -> Option<Write> {
        (**self).next_write()
    }

    fn next_report(&mut self, marked_by: Timestamp) -> Option<Write> {
        (**self).next_report(marked_by)
    }

    fn oldest_report(&self) -> Option<Timestamp> {
        (**self).oldest_report()
    }

    fn next_warning(&mut self) -> Option<Event> {
        (**self).next_warning()
    }

    fn settle(&mut self, target: &Key, ticket: Ticket, outcome: &Outcome) {
        (**self).settle(target, ticket, outcome);
    }

    fn wake_at(&self) -> Option<Timestamp> {
        (**self).wake_at()
    }
}

impl Writes for Control {
    fn next_write(&mut self) -> Option<Write> {
        self.next_write()
    }

    fn next_report(&mut self, marked_by: Timestamp) -> Option<Write> {
        self.next_report(marked_by)
    }

    fn oldest_report(&self) -> Option<Timestamp> {
        self.oldest_report()
    }

    fn next_warning(&mut self) -> Option<Event> {
        self.next_warning()
    }

    fn settle(&mut self, target: &Key, ticket: Ticket, outcome: &Outcome) {
        self.settle(target, ticket, outcome);
    }

    fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at()
    }
}
