//! Passing the reconcilers' writes to the store, and its changes back to them.

use quotum_api::Kind;
use quotum_reconcile::{Change, Write};

use super::SimulatedCluster;
use crate::Error;
use crate::api_server::Changed;
use crate::reconcilers::Author;

/// The number of writes for each object beyond which a run is taken not to settle. It is far more than any object needs
/// between two decisions.
const MAX_WRITES_PER_OBJECT: usize = 100;

/// Whether reports, the writes that only inform, have to be made at the end of an instant.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Reports {
    #[default]
    UpToDate,
    /// An object has changed since reports were last made.
    Due,
    /// Nobody will look at a status any more.
    Off,
}

impl SimulatedCluster {
    /// Carries out writes, and what they lead to, until there are no more.
    pub(super) fn flush(&mut self) -> Result<(), Error> {
        let mut writes = 0;
        loop {
            for (name, reservation) in self.rows.take_gpu_reservations() {
                self.reconcilers.set_gpu_reservation(&name, reservation);
            }
            self.observe_changes()?;
            let (jobs, _, mut context) = self.split();
            if jobs.fire_timer(&mut context) {
                continue;
            }
            if let Some((author, write)) = self.reconcilers.next_write() {
                writes += 1;
                self.write(author, write, writes)?;
                continue;
            }
            let (_, rows, mut context) = self.split();
            if !rows.follow_lifecycle(&mut context) {
                return Ok(());
            }
        }
    }

    pub(super) fn report_if_due(&mut self) -> Result<(), Error> {
        // Rows change no object, and a queue's use is sampled from its status.
        if self.reconcilers.has_periodic() && self.rows.submitted() > 0 {
            self.control_mut().refresh();
            self.report()?;
        }
        if self.reports == Reports::Due {
            self.reports = Reports::UpToDate;
            self.report()?;
        }
        Ok(())
    }

    /// Carries out the writes that only inform.
    pub(super) fn report(&mut self) -> Result<(), Error> {
        let mut writes = 0;
        while let Some((author, write)) = self.reconcilers.next_report() {
            writes += 1;
            self.write(author, write, writes)?;
            self.flush()?;
        }
        self.reconcilers.drop_warnings();
        Ok(())
    }

    fn write(&mut self, author: Author, write: Write, so_far: usize) -> Result<(), Error> {
        let Write { target, change, ticket, .. } = write;
        if so_far > MAX_WRITES_PER_OBJECT * (self.inputs.count() + self.store.len()) {
            return Err(Error::Unsettled(target));
        }
        let (jobs, _, mut context) = self.split();
        match change {
            Change::Delete | Change::DeletePod { grace_seconds: None, .. }
                if target.kind.is_job() =>
            {
                jobs.delete(&target, &mut context);
            }
            change => context.store.write(&target, change, context.clock)?,
        }
        self.reconcilers.settle(author, &target, ticket);
        Ok(())
    }

    /// Shows what has changed to the reconcilers, and then to the stand-ins. Admission sees a whole batch before any
    /// stand-in reacts, since a Job looks up its Workload.
    pub(super) fn observe_changes(&mut self) -> Result<(), Error> {
        while self.store.has_changes() {
            let batch = self.store.take_changes();
            for changed @ Changed { key, .. } in &batch {
                if key.kind == Kind::Node {
                    self.changed_nodes.note(&key.name.name, self.reconcilers.control().capacity());
                }
                self.reconcilers.observe(changed, &self.store)?;
                self.rows.follow_changes(self.reconcilers.control_mut());
            }
            // A job in a snapshot looks for its pods, which may be those of its children.
            if self.clock.is_at_start() && self.inputs.is_snapshot() {
                self.control_mut().review_pods();
            }
            if self.reports != Reports::Off {
                self.reports = Reports::Due;
                let control = self.reconcilers.control_mut();
                for Changed { key, .. } in &batch {
                    self.measurements.observe(key, &self.store, control, self.clock);
                }
            }
            let (jobs, _, mut context) = self.split();
            for Changed { key, .. } in &batch {
                jobs.react(key, &mut context);
            }
        }
        Ok(())
    }
}
