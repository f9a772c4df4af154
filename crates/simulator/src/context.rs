//! What the stand-ins, the rows and kubectl are given of a cluster.

use quotum_control::Control;

use crate::api_server::{Store, Webhooks};
use crate::clock::Clock;
use crate::measurements::Measurements;
use crate::stand_ins::scheduler::Scheduler;

/// The parts of a simulated cluster that the stand-ins and the rows share.
pub struct Context<'a> {
    pub store: &'a mut Store,
    pub webhooks: &'a mut Webhooks,
    pub control: &'a mut Control,
    pub measurements: &'a mut Measurements,
    pub scheduler: &'a mut Scheduler,
    pub clock: Clock,
}
