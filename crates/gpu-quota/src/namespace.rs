//! The GPU pods of one namespace, and what its admitted Workloads have yet to spend on them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::tensor_fusion::{Ask, Usage};

/// How far a pod has come through its scheduling gates.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum GateState {
    /// The pod is behind one of Kueue's gates as well, and so does not wait for this quota yet.
    Queued,
    Gated,
    Charged,
}

/// The key that orders gated pods: by priority, then age.
pub(crate) type QueueKey = (Reverse<i32>, Timestamp, u64);

#[derive(Clone)]
pub(crate) struct Worker {
    pub uid: Box<str>,
    pub ask: Ask,
    /// What the pod asks for without its profile, if it has one.
    pub own_ask: Option<Box<Ask>>,
    pub problem: Option<String>,
    pub node: Option<Arc<str>>,
    pub workload: Option<Arc<str>>,
    pub state: GateState,
    pub queue_key: QueueKey,
    /// When the pod stops being charged, even if its node has not confirmed its end.
    pub overdue_at: Option<Timestamp>,
    pub charge: Charge,
}

impl Worker {
    /// Whether the pod was released with its profile, so that an edit of the profile no longer changes its charge.
    pub fn has_read_its_profile(&self) -> bool {
        self.state == GateState::Charged && self.own_ask.is_some() && self.ask.profile.is_none()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Charge {
    pub usage: Usage,
    /// The name of the GPU model, if its size had to be guessed. It is empty if there was no name either.
    pub unknown_model: Option<String>,
}

/// The pod sets of a Workload that holds quota. Each is a number of pods, what each asks of GPUs, and their flavors.
pub type Reservation = Vec<(u32, Ask, Vec<String>)>;

#[derive(Clone, Default)]
pub(crate) struct WorkloadBudget {
    pub reservation: Reservation,
    pub reserved: Usage,
    /// What the Workload's pods are charged.
    pub spent: Usage,
}

impl WorkloadBudget {
    pub fn unspent(&self) -> Usage {
        self.reserved.beyond(self.spent)
    }
}

#[derive(Clone, Default)]
pub(crate) struct NamespaceLedger {
    pub workers: BTreeMap<Arc<str>, Box<Worker>>,
    pub gated: BTreeSet<(QueueKey, Arc<str>)>,
    pub charged: Usage,
    /// The budgets, by the name of the Workload.
    pub budgets: BTreeMap<Arc<str>, WorkloadBudget>,
    /// The models that had to be guessed at, with the number of charged pods of each.
    pub unknown_models: BTreeMap<String, i64>,
}

impl NamespaceLedger {
    pub fn is_empty(&self) -> bool {
        self.workers.is_empty() && self.budgets.is_empty()
    }

    pub fn unspent(&self) -> Usage {
        self.budgets.values().map(WorkloadBudget::unspent).sum()
    }

    pub fn insert(&mut self, name: Arc<str>, worker: Worker) {
        if worker.state == GateState::Gated {
            self.gated.insert((worker.queue_key, name.clone()));
        }
        self.count(&worker, 1);
        self.workers.insert(name, Box::new(worker));
    }

    pub fn remove(&mut self, name: &Arc<str>) -> Option<Worker> {
        let worker = self.workers.remove(name)?;
        self.gated.remove(&(worker.queue_key, name.clone()));
        self.count(&worker, -1);
        Some(*worker)
    }

    pub fn edit_budget(&mut self, workload: &Arc<str>, edit: impl FnOnce(&mut WorkloadBudget)) {
        let payer = self.budgets.entry(workload.clone()).or_default();
        edit(payer);
        if payer.reservation.is_empty() && payer.spent.is_zero() {
            self.budgets.remove(workload);
        }
    }

    fn count(&mut self, worker: &Worker, sign: i64) {
        if worker.state != GateState::Charged {
            return;
        }
        let change = worker.charge.usage * sign.into();
        self.charged = self.charged + change;
        if let Some(workload) = &worker.workload {
            self.edit_budget(workload, |it| it.spent = it.spent + change);
        }
        if let Some(model) = &worker.charge.unknown_model {
            *self.unknown_models.entry(model.clone()).or_default() += sign;
            self.unknown_models.retain(|_, pods| *pods > 0);
        }
    }
}
