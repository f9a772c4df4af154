//! The GPU pods of one namespace, and what its admitted Workloads have yet to spend on them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::tensor_fusion::{Ask, Usage};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    /// It is behind one of Kueue's gates as well, and so is not in line here yet.
    Queued,
    Gated,
    Charged,
}

/// By priority, then age.
pub(crate) type Place = (Reverse<i32>, Timestamp, u64);

#[derive(Clone)]
pub(crate) struct Worker {
    pub uid: Box<str>,
    pub ask: Ask,
    /// What it asks for without its profile, if it has one.
    pub own_ask: Option<Box<Ask>>,
    pub problem: Option<String>,
    pub node: Option<Arc<str>>,
    pub workload: Option<Arc<str>>,
    pub standing: Standing,
    pub place: Place,
    /// When it is no longer charged, though its node has not confirmed its end.
    pub overdue_at: Option<Timestamp>,
    pub price: Price,
}

impl Worker {
    /// A pod that has been released is not changed by an edit of its profile.
    pub fn has_read_its_profile(&self) -> bool {
        self.standing == Standing::Charged && self.own_ask.is_some() && self.ask.profile.is_none()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Price {
    pub charge: Usage,
    /// The name of a model that had to be guessed at. It is empty if there was no name either.
    pub unknown_model: Option<String>,
}

/// The pod sets of a Workload that holds quota: how many pods, their ask, and their flavors.
pub(crate) type Reservation = Vec<(u32, Ask, Vec<String>)>;

#[derive(Clone, Default)]
pub(crate) struct Payer {
    pub reservation: Reservation,
    pub reserved: Usage,
    /// What its pods are charged.
    pub spent: Usage,
}

impl Payer {
    pub fn unspent(&self) -> Usage {
        self.reserved.beyond(self.spent)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Account {
    pub workers: BTreeMap<Arc<str>, Box<Worker>>,
    pub line: BTreeSet<(Place, Arc<str>)>,
    pub charged: Usage,
    /// By the name of the Workload.
    pub payers: BTreeMap<Arc<str>, Payer>,
    /// With the number of charged pods of each.
    pub unknown_models: BTreeMap<String, i64>,
}

impl Account {
    pub fn is_empty(&self) -> bool {
        self.workers.is_empty() && self.payers.is_empty()
    }

    pub fn unspent(&self) -> Usage {
        self.payers.values().map(Payer::unspent).sum()
    }

    pub fn insert(&mut self, name: Arc<str>, worker: Worker) {
        if worker.standing == Standing::Gated {
            self.line.insert((worker.place, name.clone()));
        }
        self.charge(&worker, 1);
        self.workers.insert(name, Box::new(worker));
    }

    pub fn remove(&mut self, name: &Arc<str>) -> Option<Worker> {
        let worker = self.workers.remove(name)?;
        self.line.remove(&(worker.place, name.clone()));
        self.charge(&worker, -1);
        Some(*worker)
    }

    pub fn edit_payer(&mut self, workload: &Arc<str>, edit: impl FnOnce(&mut Payer)) {
        let payer = self.payers.entry(workload.clone()).or_default();
        edit(payer);
        if payer.reservation.is_empty() && payer.spent.is_zero() {
            self.payers.remove(workload);
        }
    }

    fn charge(&mut self, worker: &Worker, sign: i64) {
        if worker.standing != Standing::Charged {
            return;
        }
        let change = worker.price.charge * sign.into();
        self.charged = self.charged + change;
        if let Some(workload) = &worker.workload {
            self.edit_payer(workload, |it| it.spent = it.spent + change);
        }
        if let Some(model) = &worker.price.unknown_model {
            *self.unknown_models.entry(model.clone()).or_default() += sign;
            self.unknown_models.retain(|_, pods| *pods > 0);
        }
    }
}
