//! What every reconciler shares. Nothing here does I/O or reads a clock.
//!
//! A [`Reconciler`] says which write each object needs next. Its [`Driver`] does the rest:
//! versions, one write at a time for each object, retries and alarms. The controller and the
//! simulator both run a driver in this loop:
//!
//! 1. [`advance`](Driver::advance) to the present time;
//! 2. [`observe`](Driver::observe) and [`forget`](Driver::forget) what the watches report, and
//!    [`lead`](Driver::lead) once everything has been listed;
//! 3. [`decide`](Driver::decide) while that is due;
//! 4. send each [`next_write`](Driver::next_write), and [`settle`](Driver::settle) it;
//! 5. when there is room, send each [`next_report`](Driver::next_report);
//! 6. sleep until [`wake_at`](Driver::wake_at) or the next change.

mod conditions;
mod context;
mod driver;
mod key;
mod meta;
mod reconciler;
mod sorted_map;
mod watch;
mod work_queue;
mod write;

pub use conditions::{Stamp, is_true};
pub use context::Context;
pub use driver::Driver;
pub use key::{Key, Name, in_namespace};
pub use meta::Meta;
pub use reconciler::{Gauge, Reconciler};
pub use sorted_map::SortedMap;
pub use watch::{Crd, Objects, Verb, Watch};
pub use work_queue::WorkQueue;
pub use write::{Change, Event, Importance, Outcome, Step, Ticket, Write, status_patch};
