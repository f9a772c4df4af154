//! The Nodes of a simulated cluster, and its pods in no queue.

use std::collections::BTreeSet;

use quotum_api::config::Configuration;
use quotum_api::kueue::names::annotations::WORKLOAD;
use quotum_api::meta::annotation;
use quotum_api::pod::{has_ended, phase};
use quotum_api::{Kind, Object};
use quotum_ledger::{Capacity, JobId, Meter};
use quotum_reconcile::Key;

use super::Instant;
use super::accounts::{Submitter, account};
use crate::api_server::Store;

#[derive(Clone)]
pub(super) struct Unqueued {
    capacity: Capacity,
    /// The pods that have changed in this instant.
    changed: BTreeSet<Key>,
}

impl Unqueued {
    pub fn new(configuration: &Configuration) -> Self {
        Self { capacity: Capacity::new(&configuration.quotum.gpu_models), changed: BTreeSet::new() }
    }

    pub fn observe(&mut self, key: &Key, store: &Store) {
        match key.kind {
            Kind::Pod => _ = self.changed.insert(key.clone()),
            Kind::Node | Kind::WorkloadProfile => {
                self.capacity.set(key, store.decode(key).and_then(Result::ok).as_ref());
            }
            _ => {}
        }
    }

    pub fn update_hardware(&mut self, meter: &mut Meter) {
        self.capacity.update_hardware(meter);
    }

    pub fn update(&mut self, meter: &mut Meter, instant: Instant) {
        self.update_hardware(meter);
        for key in std::mem::take(&mut self.changed) {
            let control = instant.control;
            let has_workload =
                control.workload_of_pod(&key.name).or(control.workload_over(&key.name));
            let object = instant.store.decode(&key).filter(|_| has_workload.is_none());
            let held = match &object {
                Some(Ok(Object::Pod(pod)))
                    if !has_ended(phase(pod)) && annotation(&pod.metadata, WORKLOAD).is_none() =>
                {
                    self.capacity.held_by(pod)
                }
                _ => None,
            };
            let held = held.map(|(model, gpus)| {
                (account(&Submitter::of_object(&key, instant), ["", "", &model], instant), gpus)
            });
            let job = JobId::of_pod(&key.name);
            meter.hold(job, held);
            meter.finish(job);
        }
    }
}
