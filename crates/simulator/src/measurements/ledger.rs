//! The log of who held which GPUs, and what is needed to divide it by cohort and model.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use quotum_api::kueue::Workload;
use quotum_api::tensor_fusion::model_in;
use quotum_api::{Kind, Object};
use quotum_control::Control;
use quotum_engine::{FlavorId, Grant, QueueId, WorkloadId};
use quotum_ledger::hours::{Account, AccountId, Holding, HoldingLog};
use quotum_ledger::{Gpus, Millis};
use quotum_lifecycle::{HoldingChange, HoldingChangeKind, LocalQueueId};
use quotum_reconcile::{Key, Name};

use super::gpu_scale::GpuScale;
use super::past::{HeldGpus, MissingRecord, Past};
use super::unscheduled::Unscheduled;
use crate::api_server::Store;
use crate::clock::Clock;

/// Who held which GPUs when, by job, queue, flavor and namespace.
#[derive(Clone, Default)]
pub struct Ledger {
    log: HoldingLog,
    /// The ids of the accounts that are in use, so that logging a change needs no names.
    accounts: HashMap<(QueueId, FlavorId, LocalQueueId), AccountId>,
    cohorts: HashMap<String, String>,
    models: HashMap<String, String>,
    /// The ClusterQueues and ResourceFlavors that have changed in this instant.
    changed_settings: Vec<Key>,
    earliest: Millis,
    missing_records: Vec<(MissingRecord, String)>,
    /// The Workloads whose past has been read.
    seen: HashSet<Name>,
    /// How many Workloads had finished when they were first seen. They have no id, so this count numbers them.
    finished_before: u64,
}

#[derive(Clone, Copy)]
struct Holder {
    id: WorkloadId,
    queue: QueueId,
    local_queue: Option<LocalQueueId>,
}

impl Ledger {
    pub fn log(&self) -> &HoldingLog {
        &self.log
    }

    /// The cohort that a queue was last seen in.
    pub fn cohort_of(&self, queue: &str) -> Option<&String> {
        self.cohorts.get(queue)
    }

    /// The GPU model that a flavor was last seen to stand for.
    pub fn model_of(&self, flavor: &str) -> Option<&String> {
        self.models.get(flavor)
    }

    /// The earliest start, which in a snapshot lies before the run.
    pub fn earliest(&self) -> Millis {
        self.earliest
    }

    /// What the Workloads of a snapshot do not record, each with the Workload's namespace.
    pub fn missing_records(&self) -> &[(MissingRecord, String)] {
        &self.missing_records
    }

    pub(super) fn observe(
        &mut self,
        key: &Key,
        store: &Store,
        control: &mut Control,
        clock: Clock,
    ) {
        match key.kind {
            Kind::ClusterQueue | Kind::ResourceFlavor => self.changed_settings.push(key.clone()),
            Kind::Workload if !store.contains(key) => _ = self.seen.remove(&key.name),
            Kind::Workload if self.seen.insert(key.name.clone()) => {
                if let Some(Ok(Object::Workload(workload))) = store.decode(key) {
                    self.add_past(&key.name, &workload, control, clock);
                }
            }
            _ => {}
        }
    }

    pub(super) fn follow(
        &mut self,
        change: &HoldingChange,
        grants: &[Grant],
        scale: &GpuScale,
        control: &Control,
        now: Millis,
    ) {
        match change.kind {
            HoldingChangeKind::Released { was_evicted } => {
                self.log.release(change.id.arrival(), was_evicted, now);
            }
            HoldingChangeKind::Holds => {
                let holder =
                    Holder { id: change.id, queue: change.queue, local_queue: change.local_queue };
                self.hold(holder, grants, scale, control, now);
            }
        }
    }

    pub(super) fn keep_until(&mut self, id: WorkloadId, checkpoint: Millis) {
        self.log.keep_until(id.arrival(), checkpoint);
    }

    /// Ends the run of a workload that keeps its quota, as lost.
    pub(super) fn lose_run(&mut self, id: WorkloadId, now: Millis) {
        self.log.release(id.arrival(), true, now);
    }

    /// Counts what a workload has on nodes, as its pods get them or lose them.
    pub(super) fn set_on_nodes(
        &mut self,
        id: WorkloadId,
        unscheduled: &Unscheduled,
        scale: &GpuScale,
        control: &Control,
        now: Millis,
    ) {
        let Some(held) = control.lifecycle().reservation(id) else { return };
        let local_queue = control.lifecycle().spec(id).local_queue;
        let grants = &unscheduled.on_nodes(id, &held.admission);
        self.hold(
            Holder { id, queue: held.admission.queue, local_queue },
            grants,
            scale,
            control,
            now,
        );
    }

    fn hold(
        &mut self,
        holder: Holder,
        grants: &[Grant],
        scale: &GpuScale,
        control: &Control,
        now: Millis,
    ) {
        let amounts = grants.iter().map(|it| (it.flavor_resource, it.amount));
        let holdings: Vec<_> = (scale.gpus_in(amounts, control))
            .map(|(flavor, gpus)| (self.account_of(holder, flavor, control), gpus))
            .collect();
        self.log.hold(holder.id.arrival(), &holdings, now);
    }

    /// Reads the quota and the cohort of each queue that has changed, and each flavor's model.
    pub(super) fn read_settings(&mut self, scale: &GpuScale, control: &mut Control, now: Millis) {
        for key in std::mem::take(&mut self.changed_settings) {
            let name = &*key.name.name;
            if key.kind == Kind::ResourceFlavor {
                let id = control.capacity_mut().flavor(name);
                if let Some(model) = model_in(&control.capacity().flavor_spec(id).labels) {
                    self.models.insert(name.into(), model);
                }
            } else if let Some(id) = control.catalog().quotas().queue_id(name) {
                match control.cohorts_above(name).next() {
                    Some(cohort) => self.cohorts.insert(name.into(), cohort.into()),
                    None => self.cohorts.remove(name),
                };
                let capacity = control.capacity();
                let amounts = capacity.quotas_of(id).iter().map(|(pair, it)| (*pair, it.nominal));
                let mut quotas = BTreeMap::<_, Gpus>::new();
                for (flavor, gpus) in scale.gpus_in(amounts, control) {
                    *quotas.entry(capacity.flavor_name(flavor)).or_default() += gpus;
                }
                self.log.set_quotas(name, &quotas, now);
            }
        }
    }

    fn account_of(&mut self, of: Holder, flavor: FlavorId, control: &Control) -> AccountId {
        let mut open = |namespace: &str| {
            self.log.account(Account {
                queue: control.capacity().name_of(of.queue).into(),
                flavor: control.capacity().flavor_name(flavor).into(),
                namespace: namespace.into(),
            })
        };
        let Some(local) = of.local_queue else {
            // A snapshot's Workload can outlast its LocalQueue.
            let name = control.workloads().job_name_of(of.id);
            return open(name.as_ref().map_or("", |it| &it.namespace));
        };
        let account = self.accounts.entry((of.queue, flavor, local));
        *account.or_insert_with(|| open(&control.catalog().quotas().local_name(local).namespace))
    }

    /// Logs what a Workload that is seen for the first time has held until now.
    fn add_past(&mut self, name: &Name, workload: &Workload, control: &mut Control, clock: Clock) {
        let Past { evicted_runs, last_run, missing } = Past::read(name, workload, control, clock);
        self.missing_records.extend(missing.into_iter().map(|it| (it, name.namespace.to_string())));
        let job = match control.workloads().id_of(name) {
            Some(id) => id.arrival(),
            None => {
                self.finished_before += 1;
                u64::MAX - self.finished_before
            }
        };
        if let Some((held, time)) = evicted_runs {
            let holdings = self.holdings(held, name);
            self.earliest = self.earliest.min(time.start);
            self.log.lose_earlier(job, &holdings, time);
        }
        if let Some((held, time)) = last_run {
            let holdings = self.holdings(held, name);
            self.earliest = self.earliest.min(time.start);
            self.log.hold(job, &holdings, time.start);
            // A run that goes on is continued by the lifecycle's feed.
            if control.reservation(name).is_none() {
                self.log.release(job, super::past::is_evicted(workload), time.end);
            }
        }
    }

    fn holdings(&mut self, HeldGpus { queue, by_flavor }: HeldGpus, of: &Name) -> Vec<Holding> {
        let holdings = by_flavor.into_iter().map(|(flavor, gpus)| {
            let namespace = of.namespace.to_string();
            (self.log.account(Account { queue: queue.clone(), flavor, namespace }), gpus)
        });
        holdings.collect()
    }
}
