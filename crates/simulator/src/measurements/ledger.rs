//! Tells a log of GPU-hours who holds what, from Workloads and from the rows of a trace.

mod past;

use std::collections::BTreeMap;

use foldhash::HashMap;
use quotum_api::kueue::names::conditions::{ADMITTED, EVICTED, FINISHED, QUOTA_RESERVED};
use quotum_api::kueue::{ClusterQueue, Workload};
use quotum_api::tensor_fusion::model_in;
use quotum_api::tensor_fusion::names::TFLOPS;
use quotum_api::{Object, Quantity};
use quotum_control::{Control, is_gpu, to_quantity};
use quotum_engine::WorkloadId;
use quotum_reconcile::{Key, Name};
use quotum_usage::{Holding, Log, Place};

use crate::clock::{Clock, Millis};

/// Rows go by their index, and Workloads come after.
const FIRST_WORKLOAD: u64 = 1 << 32;

#[derive(Default)]
pub struct Ledger {
    pub log: Log,
    /// By queue and by flavor, as last seen.
    pub cohorts: HashMap<String, String>,
    pub models: HashMap<String, String>,
    /// The earliest start, which in a snapshot lies before the run.
    pub earliest: Millis,
    /// With the namespace of each Workload that it applies to.
    pub doubts: Vec<(Doubt, String)>,
    workloads: HashMap<Name, Holder>,
    arrivals: u64,
}

/// What a Workload from a cluster does not record of its past.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    HoursOfEvictedRuns,
    DatesOfEvictedRuns,
    FlavorOfEvictedRuns,
    QuotaOfQueue,
}

struct Holder {
    job: u64,
    holdings: Vec<Holding>,
    is_evicted: bool,
}

/// A flavor, a resource, and an amount of it.
type Grant<'a> = (&'a str, &'a str, f64);

/// By flavor. TFLOPS cover whole GPUs too, so those count only where there are none.
fn gpus<'a>(
    grants: impl Iterator<Item = Grant<'a>> + Clone,
    control: &mut Control,
) -> BTreeMap<String, f64> {
    let has_tflops = grants.clone().any(|(_, resource, _)| resource == TFLOPS);
    let mut all = BTreeMap::new();
    for (flavor, _, amount) in
        grants.filter(|(_, it, _)| if has_tflops { *it == TFLOPS } else { is_gpu(it) })
    {
        let id = control.capacity_mut().flavor(flavor);
        let each = if has_tflops {
            to_quantity(
                TFLOPS,
                control.limits().tflops_of(&control.capacity().flavor_spec(id).labels).into(),
            )
        } else {
            Quantity::ONE
        };
        *all.entry(flavor.into()).or_default() += amount / each.to_f64();
    }
    all
}

fn holdings(queue: &str, namespace: &str, gpus: BTreeMap<String, f64>) -> Vec<Holding> {
    let place = |flavor| Place { queue: queue.into(), flavor, namespace: namespace.into() };
    gpus.into_iter().map(|(flavor, gpus)| (place(flavor), gpus)).collect()
}

impl Ledger {
    /// `object` is absent if it has gone.
    pub fn observe(
        &mut self,
        key: &Key,
        object: Option<&Object>,
        control: &mut Control,
        clock: Clock,
    ) {
        match object {
            Some(Object::Workload(it)) => self.observe_workload(&key.name, it, control, clock),
            Some(Object::ClusterQueue(it)) => {
                self.observe_queue(&key.name.name, it, control, clock.now);
            }
            Some(Object::ResourceFlavor(it)) => {
                let model = model_in(&it.spec.node_labels);
                self.models.extend(model.map(|it| (key.name.name.to_string(), it)));
            }
            None if key.kind == quotum_api::Kind::Workload => {
                let Some(gone) = self.workloads.remove(&key.name) else { return };
                self.log.release(gone.job, gone.is_evicted, clock.now);
            }
            _ => {}
        }
    }

    pub fn hold_row(
        &mut self,
        row: usize,
        id: WorkloadId,
        namespace: &str,
        control: &mut Control,
        now: Millis,
    ) {
        let engine = control.capacity();
        let Some(hold) = engine.workload(id).and_then(|it| it.quota_reservation()) else { return };
        let grants = hold.admission.grants.iter().map(|it| {
            let resource = engine.resource_name(it.flavor_resource.resource);
            (
                engine.flavor_name(it.flavor_resource.flavor).to_owned(),
                resource.to_owned(),
                to_quantity(resource, it.amount).to_f64(),
            )
        });
        let (grants, queue) =
            (grants.collect::<Vec<_>>(), engine.name_of(hold.admission.queue).to_owned());
        let gpus = gpus(
            grants.iter().map(|(flavor, resource, amount)| (&**flavor, &**resource, *amount)),
            control,
        );
        self.log.hold(row as u64, holdings(&queue, namespace, gpus), now);
    }

    fn observe_queue(
        &mut self,
        name: &str,
        queue: &ClusterQueue,
        control: &mut Control,
        now: Millis,
    ) {
        self.cohorts.remove(name);
        self.cohorts.extend(queue.spec.cohort_name.clone().map(|it| (name.into(), it)));
        let flavors = queue.spec.resource_groups.iter().flat_map(|it| &it.flavors);
        let quotas = flavors.flat_map(|flavor| {
            flavor.resources.iter().map(|it| (&*flavor.name, &*it.name, it.nominal_quota.to_f64()))
        });
        self.log.set_quotas(name, &gpus(quotas, control), now);
    }

    /// Counts the evicted runs of a Workload that is seen for the first time, as if they ended then.
    fn add_past(
        &mut self,
        job: u64,
        name: &Name,
        workload: &Workload,
        end: Millis,
        control: &mut Control,
    ) {
        let length = past::length(workload);
        if length.unwrap_or(0) == 0 && !past::was_evicted(workload) {
            return;
        }
        let holdings = match workload.status.admission {
            Some(_) => Some(held(name, workload, false, control)),
            None => past::asked(name, workload, control),
        };
        if holdings.as_ref().is_some_and(Vec::is_empty) || length == Some(0) {
            return;
        }
        let mut doubt = |it| self.doubts.push((it, name.namespace.to_string()));
        let Some((holdings, length)) = holdings.zip(length) else {
            return doubt(Doubt::HoursOfEvictedRuns);
        };
        doubt(Doubt::DatesOfEvictedRuns);
        if holdings.iter().any(|(place, _)| place.flavor.is_empty()) {
            doubt(Doubt::FlavorOfEvictedRuns);
        }
        self.log.lose_earlier(job, holdings, end - length..end);
        self.earliest = self.earliest.min(end - length);
    }

    fn observe_workload(
        &mut self,
        name: &Name,
        workload: &Workload,
        control: &mut Control,
        clock: Clock,
    ) {
        let status = &workload.status;
        let since = |type_| {
            let condition = status.condition(type_).filter(|it| it.status == "True")?;
            Some(clock.offset_of(condition.last_transition_time.0).min(clock.now))
        };
        if !self.workloads.contains_key(name) {
            self.arrivals += 1;
            let (job, holdings) =
                (FIRST_WORKLOAD + self.arrivals, held(name, workload, false, control));
            // One from a cluster comes with its past.
            let stopped =
                status.condition(ADMITTED).map(|it| clock.offset_of(it.last_transition_time.0));
            let end = since(QUOTA_RESERVED).or(stopped).unwrap_or(clock.now).min(clock.now);
            self.add_past(job, name, workload, end, control);
            if let Some(start) = since(QUOTA_RESERVED) {
                let exists = |queue| {
                    control
                        .catalog()
                        .quotas()
                        .queue_ids()
                        .any(|it| control.capacity().name_of(it) == queue)
                };
                if holdings.first().is_some_and(|(place, _)| !exists(&*place.queue)) {
                    self.doubts.push((Doubt::QuotaOfQueue, name.namespace.to_string()));
                }
                self.log.hold(job, holdings.clone(), start);
                self.earliest = self.earliest.min(start);
                since(FINISHED).into_iter().for_each(|end| self.log.release(job, false, end));
            }
            self.workloads.insert(name.clone(), Holder { job, holdings, is_evicted: false });
        }
        let Some(holder) = self.workloads.get_mut(name) else { return };
        let holds = status.is_true(QUOTA_RESERVED) && !status.is_true(FINISHED);
        let holdings = if holds { held(name, workload, true, control) } else { Vec::new() };
        holder.is_evicted = status.is_true(EVICTED) && !status.is_true(FINISHED);
        if !holds {
            self.log.release(holder.job, holder.is_evicted, clock.now);
        } else if holdings != holder.holdings {
            self.log.hold(holder.job, holdings.clone(), clock.now);
        }
        holder.holdings = holdings;
    }
}

/// What it was admitted with, or what is left of that.
fn held(name: &Name, workload: &Workload, is_net: bool, control: &mut Control) -> Vec<Holding> {
    let Some(admission) = &workload.status.admission else { return Vec::new() };
    let grants = admission.pod_set_assignments.iter().flat_map(|assignment| {
        let set = workload.spec.pod_sets.iter().find(|it| it.name == assignment.name);
        let given_back =
            workload.status.reclaimable_pods.iter().find(|it| it.name == assignment.name);
        let count = set.map_or(1, |it| it.count);
        let needed = f64::from(count) - f64::from(given_back.map_or(0, |it| it.count));
        let share = (needed / f64::from(assignment.count.unwrap_or(count).max(1))).clamp(0.0, 1.0);
        let share = if is_net { share } else { 1.0 };
        assignment.flavors.iter().filter_map(move |(resource, flavor)| {
            Some((
                &**flavor,
                &**resource,
                assignment.resource_usage.get(resource)?.to_f64() * share,
            ))
        })
    });
    holdings(&admission.cluster_queue, &name.namespace, gpus(grants, control))
}
