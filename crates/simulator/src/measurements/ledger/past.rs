//! What a Workload from a cluster still records of its runs before the simulation began.

use std::collections::BTreeMap;
use std::ops::Range;

use quotum_api::ResourceClass;
use quotum_api::kueue::Workload;
use quotum_api::kueue::names::conditions::{ADMITTED, EVICTED, FINISHED, QUOTA_RESERVED};
use quotum_control::{Control, to_amount};
use quotum_engine::{Amount, FlavorResource};
use quotum_ledger::{Gpus, Millis};
use quotum_reconcile::Name;

use super::accounts::model_of;
use crate::clock::Clock;
use crate::measurements::GpuScale;

const TIME_EXCEEDED: &str = "MaximumExecutionTimeExceeded";

/// What a Workload from a cluster does not record of its past.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MissingRecord {
    HoursOfEvictedRuns,
    DatesOfEvictedRuns,
    FlavorOfEvictedRuns,
    QuotaOfQueue,
}

/// GPUs by the name of their flavor and their model.
type ByFlavor = BTreeMap<(String, String), Gpus>;

/// The GPUs of a run. The name of a queue or a flavor is empty if it is not known.
#[derive(Clone)]
pub(super) struct HeldGpus {
    pub queue: String,
    pub by_flavor: ByFlavor,
}

/// The runs of a Workload up to now.
#[derive(Clone, Default)]
pub(super) struct Past {
    /// All the runs that were evicted, merged into one that is placed as late as they can have been.
    pub evicted_runs: Option<(HeldGpus, Range<Millis>)>,
    /// The run on the reservation that the Workload's status shows.
    pub last_run: Option<(HeldGpus, Range<Millis>)>,
    pub missing: Vec<MissingRecord>,
}

impl Past {
    pub fn read(name: &Name, workload: &Workload, control: &mut Control, clock: Clock) -> Self {
        let changed = |type_| {
            let condition = workload.status.condition(type_)?;
            Some(clock.offset_of(condition.last_transition_time.0).min(clock.now))
        };
        let since = |type_| if workload.status.is_true(type_) { changed(type_) } else { None };
        let mut past = Self::default();
        let last_eviction = since(QUOTA_RESERVED).or(changed(ADMITTED)).unwrap_or(clock.now);
        past.read_evicted_runs(name, workload, last_eviction, control);
        if let Some(start) = since(QUOTA_RESERVED)
            && let Some(held) = admitted(workload, control)
        {
            let has_queue = control.catalog().quotas().queue_id(&held.queue).is_some();
            if !has_queue && !held.by_flavor.is_empty() {
                past.missing.push(MissingRecord::QuotaOfQueue);
            }
            past.last_run = Some((held, start..since(FINISHED).unwrap_or(clock.now)));
        }
        past
    }

    fn read_evicted_runs(
        &mut self,
        name: &Name,
        workload: &Workload,
        end: Millis,
        control: &mut Control,
    ) {
        let length = length(workload);
        if length == Some(Millis::ZERO) || (length.is_none() && ended_runs(workload) == (0, 0)) {
            return;
        }
        let held = admitted(workload, control).or_else(|| requested(name, workload, control));
        match (held, length) {
            (Some(held), _) if held.by_flavor.is_empty() => {}
            (Some(held), Some(length)) => {
                self.missing.push(MissingRecord::DatesOfEvictedRuns);
                if held.by_flavor.contains_key(&Default::default()) {
                    self.missing.push(MissingRecord::FlavorOfEvictedRuns);
                }
                self.evicted_runs = Some((held, end - length..end));
            }
            _ => self.missing.push(MissingRecord::HoursOfEvictedRuns),
        }
    }
}

/// Whether the present run of a Workload has been evicted, and so is lost.
pub(super) fn is_evicted(Workload { status, .. }: &Workload) -> bool {
    status.is_true(EVICTED) && !status.is_true(FINISHED)
}

/// The numbers of evictions whose runs have ended: those for the execution time limit, and the others.
fn ended_runs(Workload { status, .. }: &Workload) -> (i64, i64) {
    let (mut at_limit, mut others) = (0, 0);
    for it in status.scheduling_stats.iter().flat_map(|it| &it.evictions) {
        *if it.underlying_cause == TIME_EXCEEDED { &mut at_limit } else { &mut others } +=
            i64::from(it.count.max(0));
    }
    if let Some(eviction) = status.condition(EVICTED)
        && eviction.status == "True"
        && status.is_true(QUOTA_RESERVED)
    {
        *if eviction.reason.ends_with(TIME_EXCEEDED) { &mut at_limit } else { &mut others } -= 1;
    }
    (at_limit.max(0), others.max(0))
}

/// How long a Workload's evicted runs took together. Absent if it does not record that.
fn length(workload: &Workload) -> Option<Millis> {
    let status = &workload.status;
    let recorded = status.accumulated_past_execution_time_seconds.map(|it| i64::from(it.max(0)));
    // The sum starts again at the time limit, which then stands for all the runs before it.
    let limit = workload.spec.maximum_execution_time_seconds.map_or(0, |it| i64::from(it.max(0)));
    let at_limits = ended_runs(workload).0.min(i32::MAX.into()) * limit;
    let has_just_met_limit = !status.is_true(QUOTA_RESERVED)
        && status.condition(EVICTED).is_some_and(|it| it.reason.ends_with(TIME_EXCEEDED));
    let seconds = match recorded {
        None if at_limits == 0 => return None,
        // What is left of the sum is then part of that limit.
        _ if has_just_met_limit => recorded.unwrap_or(0).max(at_limits),
        _ => recorded.unwrap_or(0) + at_limits,
    };
    Some(Millis::from_seconds(seconds.min(i32::MAX.into())))
}

/// The GPUs that a Workload was admitted with. Absent if its status has no admission.
fn admitted(workload: &Workload, control: &mut Control) -> Option<HeldGpus> {
    let (admission, capacity) = (workload.status.admission.as_ref()?, control.capacity_mut());
    let mut amounts = Vec::new();
    for assignment in &admission.pod_set_assignments {
        for (name, flavor) in &assignment.flavors {
            let Some(usage) = assignment.resource_usage.get(name) else { continue };
            let (resource, flavor) = (capacity.resource(name), capacity.flavor(flavor));
            amounts.push((FlavorResource { resource, flavor }, to_amount(name, *usage).into()));
        }
    }
    let by_flavor = by_flavor(&amounts, control);
    Some(HeldGpus { queue: admission.cluster_queue.clone(), by_flavor })
}

/// The GPUs that a Workload asks for, in the queue that its LocalQueue points at now. The flavor is
/// known only if the queue has just one for GPUs. Absent if nothing is known.
fn requested(name: &Name, workload: &Workload, control: &mut Control) -> Option<HeldGpus> {
    let shape = control.shape_of(name)?;
    let (quotas, capacity) = (control.catalog().quotas(), control.capacity());
    let local_queue = name.sibling(&workload.spec.queue_name);
    let queue = quotas.cluster_queue_of(&local_queue).unwrap_or_default().to_owned();
    let offered = quotas.queue_id(&queue).map(|it| &capacity.queue_spec(it).quotas);
    let (mut amounts, mut is_certain) = (Vec::new(), true);
    let mut without_queue = Gpus::ZERO;
    for set in shape.pod_sets() {
        for &(resource, each) in &set.per_pod {
            let amount = Amount::from(each) * set.count;
            match (capacity.resource_type(resource).class, offered) {
                (ResourceClass::Gpu | ResourceClass::Tflops, Some(offered)) => {
                    let mut pairs = offered.iter().filter(|(pair, _)| pair.resource == resource);
                    amounts.extend(pairs.next().map(|(pair, _)| (*pair, amount)));
                    is_certain &= pairs.next().is_none();
                }
                (ResourceClass::Gpu, None) => {
                    without_queue += Gpus::from_milli(amount.get());
                    is_certain = false;
                }
                _ => {}
            }
        }
    }
    let mut by_flavor = by_flavor(&amounts, control);
    if !is_certain {
        by_flavor = [(Default::default(), without_queue + by_flavor.into_values().sum())].into();
    }
    Some(HeldGpus { queue, by_flavor })
}

fn by_flavor(amounts: &[(FlavorResource, Amount)], control: &Control) -> ByFlavor {
    let mut all = BTreeMap::new();
    for (flavor, gpus) in GpuScale::default().gpus_in(amounts.iter().copied(), control) {
        let names = (control.capacity().flavor_name(flavor).into(), model_of(flavor, control));
        *all.entry(names).or_default() += gpus;
    }
    all
}
