//! Keeping the engine and the indexes true to one workload's spec and status.

use jiff::Timestamp;
use quotum_engine::{State, Workload};

use crate::counts::Column;
use crate::engine_state::{Quota, counted_as, next_state};
use crate::entry::Entry;
use crate::indexes::Indexes;
use crate::past_runs::PastRuns;
use crate::rules::Rules;
use crate::run_times::{Ranking, boxed};
use crate::settings::Settings;
use crate::{Capacity, Counted, Queues, Readiness};

/// A workload's entry, with the borrowed state that follows from it.
pub(crate) struct EntryEditor<'a> {
    pub entry: &'a mut Entry,
    pub indexes: &'a mut Indexes,
    pub capacity: &'a mut Capacity,
    pub settings: &'a Settings,
    pub queues: &'a Queues,
    pub past_runs: &'a PastRuns,
    pub now: Timestamp,
}

impl EntryEditor<'_> {
    /// Counts a workload that the engine has just got, or has just reserved quota for.
    pub fn count_as(&mut self, counted: Option<Counted>) {
        self.uncount();
        self.count(counted);
        self.record_holding(None);
        self.update_blocking();
    }

    /// Takes in the engine's decision to reserve quota for the workload.
    pub fn reserve(&mut self) {
        self.entry.unwritten.reservation = Some(self.entry.spec.shape.clone());
        let counted = self.entry.counted.map(|it| Counted { column: Column::Reserved, ..it });
        debug_assert!(counted.is_some(), "a workload was reserved from no queue");
        self.count_as(counted);
    }

    /// Takes the workload out of the indexes and the engine.
    pub fn remove(&mut self) {
        let was_counted = self.entry.counted;
        self.uncount();
        self.record_holding(was_counted);
        self.update_blocking();
        self.capacity.engine.remove(self.entry.id);
    }

    /// Tells the engine where a workload stands, given its status and what is yet to be written.
    pub fn sync(&mut self, quota: Quota) {
        let Self { settings, now, capacity, queues, entry, past_runs, .. } = self;
        let (id, was_counted, budget_hold) = (entry.id, entry.counted, entry.budget_hold);
        let Entry { spec, status, unwritten, lost_nodes, .. } = entry;
        lost_nodes.take_if(|_| status.evicted.is_some() || status.phase.reserved_at().is_none());
        let Some(old) = capacity.workload(id) else {
            return debug_assert!(false, "the engine has lost a workload");
        };
        let rules = Rules { settings, queues, now: *now, spec, status, budget_hold };

        let queue = rules.queue();
        let state = next_state(&rules, &queue, unwritten, &old.state, quota);
        let counted = counted_as(&rules, &queue, state.as_ref().unwrap_or(&old.state));
        let ranking = Ranking { rules: &rules, capacity, past_runs };
        let (priority, run_time) = ranking.of(state.as_ref().unwrap_or(&old.state), Some(old));
        let queued_at = rules.queued_at();
        let former = unwritten.node_replacement.as_ref().map(|it| it.from.clone());

        let has_other_quota = match (&old.state, &state) {
            (State::Reserved(old), Some(State::Reserved(new))) => old.admission != new.admission,
            _ => false,
        };
        let is_recounted = counted != was_counted || has_other_quota;
        let holds_quota = |it: Option<Counted>| it.is_some_and(Counted::holds_quota);
        let is_new_admission = was_counted.map(|it| it.column) == Some(Column::Reserved)
            && counted.map(|it| it.column) == Some(Column::Admitted);
        let has_changed = state.is_some()
            || (priority, queued_at, &run_time) != (old.priority, old.queued_at, old.run_time());
        let new = has_changed.then(|| Workload {
            priority,
            queued_at,
            run_time: boxed(run_time),
            state: state.unwrap_or_else(|| old.state.clone()),
        });

        if is_recounted {
            self.uncount();
        }
        if let Some(new) = new {
            self.capacity.engine.update(id, new);
        }
        self.capacity.engine.set_former_domains(id, former.as_ref());
        if is_new_admission {
            self.admit();
        }
        if is_recounted {
            self.count(counted);
        }
        if has_other_quota || holds_quota(counted) != holds_quota(was_counted) {
            self.record_holding(was_counted);
        }
        self.update_blocking();
    }

    /// Takes the workload off the counts. It has to be called before the workload's quota changes in the engine.
    fn uncount(&mut self) {
        if let Some(old) = self.entry.counted.take() {
            self.add_to_counts(old, -1);
        }
    }

    fn count(&mut self, counted: Option<Counted>) {
        self.entry.counted = counted;
        if let Some(new) = counted {
            self.add_to_counts(new, 1);
        }
    }

    fn add_to_counts(&mut self, counted: Counted, sign: i64) {
        self.indexes.usage.add(self.entry.id, counted, sign, self.now, self.queues, self.capacity);
    }

    /// Notes that the workload is admitted, and adds its entry penalty to its LocalQueue's past usage.
    fn admit(&mut self) {
        if let Some(changes) = self.indexes.holding_changes.if_recording() {
            changes.admit(self.entry.id);
        }
        if let Some(local) = self.entry.spec.local_queue
            && let Some(admission) = self.capacity.admission(self.entry.id)
        {
            self.indexes.usage.charge_entry(local, admission, self.capacity);
        }
    }

    /// Adds to the feed what the workload holds now, or that it has given back what it held.
    fn record_holding(&mut self, was_counted: Option<Counted>) {
        let Some(changes) = self.indexes.holding_changes.if_recording() else { return };
        let Entry { id, spec, status, counted, .. } = &*self.entry;
        if counted.is_some_and(Counted::holds_quota)
            && let Some(admission) = self.capacity.admission(*id)
        {
            changes.hold(*id, spec.local_queue, admission);
        } else if let Some(was) = was_counted
            && was.holds_quota()
            && let Some(queue) = was.queue
        {
            // A Workload with no job loses its quota to a deactivation before it shows as evicted.
            changes.release(*id, spec.local_queue, queue, status.evicted.is_some() || !spec.active);
        }
    }

    /// Under `blockAdmission`, blocks the engine while any holder's pods are not ready.
    fn update_blocking(&mut self) {
        if self.capacity.policy().one_at_a_time {
            let (entry, blocking) = (&mut *self.entry, &mut self.indexes.blocking);
            let blocks = entry.counted.is_some_and(Counted::holds_quota)
                && entry.status.pods != Readiness::Ready;
            *blocking += usize::from(blocks);
            *blocking -= usize::from(std::mem::replace(&mut entry.blocks_admission, blocks));
            self.capacity.engine.set_blocked(*blocking > 0);
        }
    }
}
