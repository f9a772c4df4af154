//! What rows ask for, and at which priority, as queues and priority classes change.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use quotum_api::kueue::PriorityClassKind;
use quotum_control::{AffectedRows, Control, RowRequest};
use quotum_engine::{QueueId, Second, WorkloadId};
use quotum_input::{Demand, Priority, QueueRef, Row, Trace};
use quotum_lifecycle::{LocalQueueId, RunSpec};
use quotum_reconcile::Name;

use super::demand;
use super::live::{LiveRow, LiveRows};
use crate::clock::Clock;
use crate::measurements::JobHistory;

#[derive(Clone)]
pub struct Requests {
    trace: Arc<Trace>,
    /// The LocalQueue of each of the trace's queues.
    local_queues: Vec<LocalQueueId>,
    /// The requests that have been worked out, by the trace's indexes of queue and demand, and by the ClusterQueue that
    /// they are in.
    known: HashMap<(u32, u32, Option<QueueId>), RowRequest>,
}

impl Requests {
    pub fn new(trace: Arc<Trace>, control: &mut Control) -> Self {
        let local_queues = trace.queues.iter().map(|queue| {
            control.name_local_queue(&match queue {
                QueueRef::Local { namespace, name } => Name::new(namespace, name),
                QueueRef::Cluster(name) => Name::global(name),
            })
        });
        Self { local_queues: local_queues.collect(), trace, known: HashMap::default() }
    }

    /// The ClusterQueue that a row's LocalQueue points at, if the LocalQueue exists.
    pub fn cluster_queue_of(&self, row: &Row, control: &Control) -> Option<QueueId> {
        let local = control.lifecycle().queues().local(Some(self.local_queues[row.queue as usize]));
        local.map(|it| it.cluster_queue)
    }

    /// Adds a row to the lifecycle, unless its priority class does not exist.
    pub fn add(&mut self, index: usize, created: Second, control: &mut Control) -> Option<LiveRow> {
        let row = self.trace.rows[index];
        let (priority, follows_class) = match row.priority {
            Priority::Default => (control.rows().default_priority(), None),
            Priority::Value(value) => (value, None),
            Priority::Class(class) => match self.priority_class(class, control)? {
                (PriorityClassKind::WorkloadPriorityClass, value) => (value, Some(class)),
                (PriorityClassKind::PriorityClass, value) => (value, None),
            },
        };
        let run = run_spec(&self.trace, &row);
        let request = self.request(row, None, control);
        let id = control.rows().add(request, priority, created, run);
        Some(LiveRow {
            id,
            row: index,
            follows_class,
            started_in: None,
            history: JobHistory::default(),
            run: None,
        })
    }

    /// Works out one row's request and priority again.
    pub fn update(&mut self, live: &LiveRow, control: &mut Control) {
        let priority = match live.follows_class.and_then(|it| self.priority_class(it, control)) {
            Some((PriorityClassKind::WorkloadPriorityClass, value)) => Some(value),
            _ => None,
        };
        let holds_in = control.lifecycle().reservation(live.id).map(|it| it.admission.queue);
        let request = self.request(self.trace.rows[live.row], holds_in, control);
        control.rows().set_request(live.id, request, priority);
    }

    /// Gives a row that waits another priority or demand than the trace has, until its queue or its class changes.
    pub fn replace(
        &self,
        live: &LiveRow,
        demand: &Demand,
        priority: Option<i32>,
        control: &mut Control,
    ) {
        let row = &self.trace.rows[live.row];
        let queue = self.cluster_queue_of(row, control);
        let pods = demand::pods(demand, queue, control.capacity());
        let request = control.rows().request(self.local_queues[row.queue as usize], queue, pods);
        control.rows().set_request(live.id, &request, priority);
    }

    /// Updates the rows that some changes affect, in the order of their arrival.
    pub fn update_affected(
        &mut self,
        affected: &AffectedRows,
        live: &LiveRows,
        control: &mut Control,
    ) {
        self.known.clear();
        if live.len() == 0 {
            return;
        }
        let (quotas, queues) = (control.catalog().quotas(), control.lifecycle().queues());
        let is_affected = |id: &LocalQueueId| {
            let cluster_queue = queues.local(Some(*id)).map(|it| it.cluster_queue);
            affected.include(quotas.local_name(*id), cluster_queue)
        };
        let by_queue: Vec<_> = self.local_queues.iter().map(is_affected).collect();
        let of_queues = live.iter().filter(|it| by_queue[self.trace.rows[it.row].queue as usize]);
        let holders = affected.holders_of().flat_map(|it| control.capacity().holders(it));
        let ids: BTreeSet<WorkloadId> = of_queues.map(|it| it.id).chain(holders).collect();
        // Some of the holders are Workloads, and not rows.
        for row in ids.into_iter().filter_map(|id| live.get(id)) {
            self.update(row, control);
        }
    }

    /// What a row asks for. `holds_in` is the ClusterQueue whose quota it holds, which its LocalQueue may no longer
    /// feed.
    fn request(
        &mut self,
        row: Row,
        holds_in: Option<QueueId>,
        control: &mut Control,
    ) -> &RowRequest {
        let queue = holds_in.or_else(|| self.cluster_queue_of(&row, control));
        self.known.entry((row.queue, row.demand, queue)).or_insert_with(|| {
            let pods =
                demand::pods(&self.trace.demands[row.demand as usize], queue, control.capacity());
            control.rows().request(self.local_queues[row.queue as usize], queue, pods)
        })
    }

    fn priority_class(
        &self,
        index: u32,
        control: &mut Control,
    ) -> Option<(PriorityClassKind, i32)> {
        control.rows().priority_class(&self.trace.priority_classes[index as usize])
    }
}

/// What admission may know of a row's runs, which leaves out its duration.
fn run_spec(trace: &Trace, row: &Row) -> RunSpec {
    let seconds =
        |ms: Option<i64>| u32::try_from(ms?.unsigned_abs().div_ceil(1000)).ok()?.try_into().ok();
    RunSpec {
        deadline_seconds: seconds(trace.time_limit_ms(row)),
        checkpoint_seconds: seconds(trace.checkpoint_every_ms(row)),
        user: trace.user_index(row),
        is_evictable: trace.is_evictable(row),
        is_server: false,
    }
}

/// Queues a row that is in no trace, only to ask why it waits.
pub fn add_trial_row(
    local_queue: &Name,
    demand: &Demand,
    control: &mut Control,
    clock: Clock,
) -> WorkloadId {
    let local = control.name_local_queue(local_queue);
    let queue = control.lifecycle().queues().local(Some(local)).map(|it| it.cluster_queue);
    let pods = demand::pods(demand, queue, control.capacity());
    let request = control.rows().request(local, queue, pods);
    control.rows().add(&request, 0, Second(clock.timestamp().as_second()), RunSpec::default())
}
