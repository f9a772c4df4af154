//! Admission fair sharing: within a ClusterQueue, the LocalQueue that has used least goes first.
//!
//! A LocalQueue's consumption decays towards its present usage. It is brought up to date whenever
//! usage changes, so it is exact. The sampling interval only sets how often the LocalQueues are
//! ranked again, and how often their statuses are written.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quotum_api::Quantity;
use quotum_api::config::AdmissionFairSharing;
use quotum_api::kueue::LocalQueueAdmissionFairSharingStatus as Sample;
use quotum_engine::{Admission, Amount, FlavorResource, LocalQueueGroup, LocalQueueUsage};

use crate::{Capacity, Count, LocalQueueId, Queues};

/// Amounts in whole units, such as cores, bytes and GPUs, by the name of the resource.
type Units = BTreeMap<String, f64>;

#[derive(Clone)]
pub(crate) struct UsageFairness {
    settings: AdmissionFairSharing,
    by_queue: HashMap<LocalQueueId, Consumption>,
    /// The time of the next sample. Until this replica leads there is none, and consumption is what
    /// the statuses say.
    next_sample: Option<Timestamp>,
}

#[derive(Clone)]
struct Consumption {
    units: Units,
    as_of: Timestamp,
    /// What the LocalQueue's status should say.
    sample: Option<Sample>,
}

fn add(
    units: &mut Units,
    amounts: impl Iterator<Item = (FlavorResource, Amount)>,
    factor: f64,
    capacity: &Capacity,
) {
    for (FlavorResource { resource, .. }, amount) in amounts {
        if amount.is_positive() && factor > 0.0 {
            let sum = units.entry(capacity.resource_name(resource).into()).or_default();
            *sum += capacity.quantity(resource, amount).to_f64() * factor;
        }
    }
}

/// Rounds to the precision of a status. Millionths are plenty, and let the usage of an idle queue stop changing.
fn to_millionths(units: f64) -> f64 {
    (units * 1e6).round() / 1e6
}

impl UsageFairness {
    pub fn new(settings: AdmissionFairSharing) -> Self {
        Self { settings, by_queue: HashMap::default(), next_sample: None }
    }

    pub fn add_queue(&mut self, id: LocalQueueId, now: Timestamp) {
        let new = Consumption { units: Units::new(), as_of: now, sample: None };
        self.by_queue.entry(id).or_insert(new);
    }

    pub fn remove_queue(&mut self, id: LocalQueueId) {
        self.by_queue.remove(&id);
    }

    /// Restores a LocalQueue's consumption from a status that Kueue or an earlier leader wrote.
    pub fn restore(&mut self, id: LocalQueueId, written: &Sample, now: Timestamp) {
        if self.next_sample.is_none() {
            let units = written.consumed_resources.iter();
            let units = units.map(|(name, it)| (name.clone(), it.to_f64())).collect();
            let as_of = written.last_update.0.min(now);
            self.by_queue.insert(id, Consumption { units, as_of, sample: Some(written.clone()) });
        }
    }

    pub fn next_sample(&self) -> Option<Timestamp> {
        self.next_sample
    }

    pub fn schedule_sample(&mut self, now: Timestamp) {
        let interval = self.settings.usage_sampling_interval.0;
        self.next_sample = Some(now.saturating_add(interval).unwrap_or(Timestamp::MAX));
    }

    /// Goes on with the samples of an earlier leader, at its times. Returns whether one is not due yet.
    pub fn resume_samples(&mut self, now: Timestamp) -> bool {
        let written = self.by_queue.values().filter_map(|it| it.sample.as_ref());
        let Some(last) = written.map(|it| it.last_update.0.min(now)).max() else { return false };
        self.schedule_sample(last);
        self.next_sample.is_some_and(|at| at > now)
    }

    pub fn last_sample(&self, id: LocalQueueId) -> Option<&Sample> {
        self.by_queue.get(&id)?.sample.as_ref()
    }

    /// The fraction of the way to present usage that consumption moves in `elapsed`.
    fn alpha(&self, elapsed: SignedDuration) -> f64 {
        let half_life = self.settings.usage_half_life_time.0;
        if !half_life.is_positive() {
            return 0.0;
        }
        1.0 - libm::exp2(-elapsed.div_duration_f64(half_life).max(0.0))
    }

    /// The share of its quota that an admission adds to consumption at once. Without that, a
    /// burst from one LocalQueue would all go first.
    fn entry_penalty(&self) -> f64 {
        self.alpha(self.settings.usage_sampling_interval.0)
    }

    /// Brings a LocalQueue's consumption up to now. It has to be called before the queue's `count` changes.
    pub fn decay(&mut self, id: LocalQueueId, count: &Count, now: Timestamp, capacity: &Capacity) {
        let (Some(old), Some(_)) = (self.by_queue.get(&id), self.next_sample) else { return };
        let moved = self.alpha(now.duration_since(old.as_of));
        self.by_queue.entry(id).and_modify(|it| {
            it.as_of = now;
            it.units.values_mut().for_each(|units| *units *= 1.0 - moved);
            add(&mut it.units, count.admitted.amounts(), moved, capacity);
        });
    }

    pub fn charge_entry(&mut self, id: LocalQueueId, admission: &Admission, capacity: &Capacity) {
        let penalty = self.entry_penalty();
        if let (Some(consumption), Some(_)) = (self.by_queue.get_mut(&id), self.next_sample) {
            add(&mut consumption.units, admission.totals(), penalty, capacity);
        }
    }

    /// Tells the engine how much a LocalQueue has used, if its ClusterQueue ranks by that.
    pub fn rank(&self, id: LocalQueueId, count: &Count, queues: &Queues, capacity: &mut Capacity) {
        let (Some(local), group @ LocalQueueGroup(1..)) =
            (queues.local(Some(id)), queues.group_of(Some(id)))
        else {
            return;
        };
        let Some(total) = self.weighted(id, count, local.weight, capacity) else { return };
        let penalty = self.entry_penalty();
        let groups = &capacity.queue_spec(local.cluster_queue).groups;
        let entry_costs = groups.iter().flat_map(|it| &it.resources).map(|resource| {
            let step = capacity.quantity(*resource, Amount::new(1)).to_f64();
            (
                *resource,
                step * penalty * self.worth(capacity.resource_name(*resource)) / local.weight,
            )
        });
        let entry_costs = entry_costs.filter(|_| local.weight > 0.0).collect();
        capacity.engine.set_local_queue_usage(
            local.cluster_queue,
            group,
            LocalQueueUsage { total, entry_costs },
        );
    }

    /// A LocalQueue's consumption with the penalties of its reservations, divided by its weight.
    pub fn weighted(
        &self,
        id: LocalQueueId,
        count: &Count,
        weight: f64,
        capacity: &Capacity,
    ) -> Option<f64> {
        let mut units = self.by_queue.get(&id)?.units.clone();
        // The order rests on what a status can say, or a restart would break ties in another way.
        units.values_mut().for_each(|it| *it = to_millionths(*it));
        add(&mut units, count.reserved.amounts(), self.entry_penalty(), capacity);
        let total = units.iter().fold(0.0, |sum, (name, it)| sum + it * self.worth(name));
        Some(if weight > 0.0 { total / weight } else { f64::INFINITY })
    }

    fn worth(&self, resource: &str) -> f64 {
        self.settings.resource_weights.get(resource).copied().unwrap_or(1.0)
    }

    /// Samples a LocalQueue's consumption for its status, which lists every `covered` resource. Returns whether the sample
    /// has changed.
    pub fn sample<'a>(
        &mut self,
        id: LocalQueueId,
        covered: impl Iterator<Item = &'a str>,
        now: Timestamp,
    ) -> bool {
        let Some(Consumption { units, sample, .. }) = self.by_queue.get_mut(&id) else {
            return false;
        };
        let rounded = |it: f64| format!("{:.6}", to_millionths(it)).parse().unwrap_or_default();
        let unused = covered.map(|name| (name.to_owned(), Quantity::ZERO));
        let consumed_resources =
            unused.chain(units.iter().map(|(name, it)| (name.clone(), rounded(*it)))).collect();
        let has_changed =
            sample.as_ref().is_none_or(|it| it.consumed_resources != consumed_resources);
        if has_changed {
            let last_update = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
            *sample = Some(Sample { consumed_resources, last_update });
        }
        has_changed
    }
}
