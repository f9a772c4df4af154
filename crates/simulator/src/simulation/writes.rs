//! Passing writes from control and the parts to the store, and its changes back to them.

use jiff::Timestamp;
use quotum_reconcile::{Change, Driver, Outcome, Write};

use super::{Error, Simulation};

/// Far more than any object needs between two decisions.
const MAX_WRITES_PER_OBJECT: usize = 100;

impl Simulation {
    /// Carries out writes, and what they lead to, until there are no more.
    pub(super) fn flush(&mut self) -> Result<(), Error> {
        let mut writes = 0;
        loop {
            self.observe_changes()?;
            let (owners, _, mut context) = self.split();
            if owners.fire(&mut context) {
                continue;
            }
            let Some(write) = self.next_from_any(|it| it.next_write()) else {
                let (_, rows, mut context) = self.split();
                if rows.follow_lifecycle(&mut context) {
                    continue;
                }
                return Ok(());
            };
            writes += 1;
            self.write(write, writes)?;
        }
    }

    pub(super) fn report(&mut self) -> Result<(), Error> {
        let mut writes = 0;
        while let Some(write) = self.next_from_any(|it| it.next_report(Timestamp::MAX)) {
            writes += 1;
            self.write(write, writes)?;
            self.flush()?;
        }
        while self
            .control
            .next_warning()
            .or_else(|| self.parts.iter_mut().find_map(|it| it.next_warning()))
            .is_some()
        {}
        Ok(())
    }

    /// With the position of the part that it is from. Parts go first, since they make the Nodes
    /// that control decides on.
    fn next_from_any(
        &mut self,
        next: impl Fn(&mut Driver) -> Option<Write>,
    ) -> Option<(Option<usize>, Write)> {
        let of_part =
            self.parts.iter_mut().enumerate().find_map(|(at, part)| Some((Some(at), next(part)?)));
        of_part.or_else(|| Some((None, next(&mut *self.control)?)))
    }

    fn write(&mut self, (part, write): (Option<usize>, Write), so_far: usize) -> Result<(), Error> {
        if so_far > MAX_WRITES_PER_OBJECT * (self.input_count + self.store.len()) {
            return Err(Error::Unsettled(write.target));
        }

        let (owners, _, mut context) = self.split();
        match write.change {
            Change::Delete | Change::DeletePod { grace_seconds: None, .. }
                if write.target.kind.is_job() =>
            {
                owners.delete(&write.target, &mut context);
            }
            change => context.store.write(&write.target, change, context.clock),
        }
        let author: &mut Driver = match part {
            Some(at) => &mut *self.parts[at],
            None => &mut *self.control,
        };
        author.settle(&write.target, write.ticket, &Outcome::Superseded);
        Ok(())
    }

    /// Control sees a whole batch before any owner reacts, since a Job looks up its Workload.
    pub(super) fn observe_changes(&mut self) -> Result<(), Error> {
        while !self.store.changes.is_empty() {
            self.objects_changed = true;
            let batch = std::mem::take(&mut self.store.changes);
            for key in &batch {
                let Some(object) = self.store.decode(key) else {
                    self.parts.iter_mut().for_each(|part| part.forget(key));
                    self.control.forget(key);
                    continue;
                };
                let object = object.map_err(|error| Error::Undecodable(key.clone(), error))?;
                self.parts.iter_mut().for_each(|part| part.observe(&object, None));
                if self.concerns_control(key) {
                    self.control.observe(&object, None);
                }
            }
            for key in &batch {
                self.measurements.observe(key, &self.store, &mut self.control, self.clock);
            }
            let (owners, _, mut context) = self.split();
            batch.iter().for_each(|key| owners.react(key, &mut context));
        }
        Ok(())
    }
}
