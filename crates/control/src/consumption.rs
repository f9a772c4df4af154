//! Admission fair sharing: within a ClusterQueue, the LocalQueue that has used least goes first.
//!
//! Consumption decays towards present usage. It is brought up to date whenever usage changes, so it
//! is exact; the sampling interval only sets how often it is ranked again and written.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quotum_api::config::AdmissionFairSharing;
use quotum_api::kueue::{
    AdmissionMode, LocalQueueAdmissionFairSharingStatus as Written, LocalQueueFairSharingStatus,
};
use quotum_api::{Kind, Quantity};
use quotum_engine::{Amount, Engine, FlavorResource, LocalQueueGroup, LocalQueueUsage};

use crate::{Control, Name, to_quantity};

/// By resource, in cores, bytes and GPUs.
type Units = BTreeMap<String, f64>;

#[derive(Default)]
pub(crate) struct Consumption {
    accounts: HashMap<Name, Account>,
    lanes: u32,
    pub next_sample: Option<Timestamp>,
}

struct Account {
    lane: LocalQueueGroup,
    consumed: Units,
    as_of: Timestamp,
    /// What the status should say.
    sampled: Option<Written>,
}

/// The share of the way to present usage that consumption moves in this time.
fn alpha(settings: &AdmissionFairSharing, elapsed: SignedDuration) -> f64 {
    let half_life = settings.usage_half_life_time.0;
    if half_life.is_positive() {
        1.0 - 0.5f64.powf(elapsed.div_duration_f64(half_life).max(0.0))
    } else {
        0.0
    }
}

fn add(
    units: &mut Units,
    engine: &Engine,
    amounts: impl Iterator<Item = (FlavorResource, Amount)>,
    factor: f64,
) {
    for (pair, amount) in amounts.filter(|(_, amount)| amount.is_positive() && factor > 0.0) {
        let name = engine.resource_name(pair.resource);
        *units.entry(name.into()).or_default() += to_quantity(name, amount).to_f64() * factor;
    }
}

impl Control {
    /// A status that somebody else wrote, or that we did before a restart, is where it starts from.
    pub(crate) fn open_account(
        &mut self,
        name: &Name,
        status: Option<&LocalQueueFairSharingStatus>,
    ) {
        let Some(settings) = &self.configuration.admission_fair_sharing else { return };
        let sampled = status.and_then(|it| it.admission_fair_sharing_status.clone());
        let Consumption { accounts, lanes, next_sample } = &mut self.consumption;
        *lanes += u32::from(!accounts.contains_key(name));
        let account = accounts.entry(name.clone()).or_insert(Account {
            lane: LocalQueueGroup(*lanes),
            consumed: Units::new(),
            as_of: self.now,
            sampled: None,
        });
        if let Some(written) = sampled.filter(|_| !self.is_leading) {
            account.consumed = written
                .consumed_resources
                .iter()
                .map(|(name, it)| (name.clone(), it.to_f64()))
                .collect();
            (account.as_of, account.sampled) = (written.last_update.0.min(self.now), Some(written));
        }
        next_sample.get_or_insert(
            self.now.saturating_add(settings.usage_sampling_interval.0).unwrap_or(Timestamp::MAX),
        );
    }

    pub(crate) fn close_account(&mut self, name: &Name) {
        self.consumption.accounts.remove(name);
    }

    /// `NONE` for all, unless their ClusterQueue ranks them.
    pub(crate) fn lane_of(&self, local: &Name) -> LocalQueueGroup {
        let queue = self.cluster_queue_of(local).and_then(|it| self.quotas.queues.get(it));
        let mode =
            queue.and_then(|it| it.spec.admission_scope.as_ref()).map(|it| it.admission_mode);
        let account = self.consumption.accounts.get(local);
        account
            .filter(|_| mode == Some(AdmissionMode::UsageBasedAdmissionFairSharing))
            .map_or(LocalQueueGroup::NONE, |it| it.lane)
    }

    /// To be called before the queue's admitted usage changes.
    pub(crate) fn decay(&mut self, local: &Name) -> Option<()> {
        let settings =
            self.configuration.admission_fair_sharing.as_ref().filter(|_| self.is_leading)?;
        let account = self.consumption.accounts.get_mut(local)?;
        let moved = alpha(
            settings,
            self.now.duration_since(std::mem::replace(&mut account.as_of, self.now)),
        );
        account.consumed.values_mut().for_each(|it| *it *= 1.0 - moved);
        add(
            &mut account.consumed,
            &self.engine,
            self.local_tallies.of(local).admitted.amounts(),
            moved,
        );
        Some(())
    }

    /// Each admission costs an interval's use at once, or a burst from one queue would all go first.
    pub(crate) fn charge_entry(
        &mut self,
        local: &Name,
        amounts: impl Iterator<Item = (FlavorResource, Amount)>,
    ) -> Option<()> {
        let settings =
            self.configuration.admission_fair_sharing.as_ref().filter(|_| self.is_leading)?;
        let consumed = &mut self.consumption.accounts.get_mut(local)?.consumed;
        add(consumed, &self.engine, amounts, alpha(settings, settings.usage_sampling_interval.0));
        Some(())
    }

    pub(crate) fn rank(&mut self, local: &Name) -> Option<()> {
        let settings = self.configuration.admission_fair_sharing.as_ref()?;
        let (lane, record) = (
            Some(self.lane_of(local)).filter(|it| *it > LocalQueueGroup::NONE)?,
            self.quotas.local_queues.get(local)?,
        );
        let mut units = self.consumption.accounts.get(local)?.consumed.clone();
        let entry = alpha(settings, settings.usage_sampling_interval.0);
        add(&mut units, &self.engine, self.local_tallies.of(local).reserved.amounts(), entry);
        let worth = |name: &str| settings.resource_weights.get(name).copied().unwrap_or(1.0);
        let weighted = units.iter().fold(0.0, |sum, (name, it)| sum + it * worth(name));
        let weight = record.spec.fair_sharing.as_ref().map_or(1.0, |it| it.weight.to_f64());
        let queue = self.quotas.queues.get(&*record.spec.cluster_queue)?.id;
        let resources = self.engine.queue_spec(queue).groups.iter().flat_map(|it| &it.resources);
        let entry_costs = resources.map(|id| {
            let name = self.engine.resource_name(*id);
            (*id, to_quantity(name, Amount::new(1)).to_f64() * entry * worth(name) / weight)
        });
        let usage = match weight > 0.0 {
            true => {
                LocalQueueUsage { total: weighted / weight, entry_costs: entry_costs.collect() }
            }
            false => LocalQueueUsage { total: f64::INFINITY, entry_costs: Vec::new() },
        };
        self.engine.set_local_queue_usage(queue, lane, usage);
        Some(())
    }

    pub(crate) fn sample_consumption(&mut self) {
        let Some(settings) = &self.configuration.admission_fair_sharing else { return };
        self.consumption.next_sample =
            self.now.saturating_add(settings.usage_sampling_interval.0).ok();
        for local in self.quotas.local_queues.keys().cloned().collect::<Vec<_>>() {
            self.decay(&local);
            self.rank(&local);
            let Some(account) = self.consumption.accounts.get_mut(&local) else { continue };
            // Millionths are plenty, and let an idle queue come to rest.
            let quantity = |it: f64| format!("{it:.6}").parse::<Quantity>().unwrap_or_default();
            let consumed_resources =
                account.consumed.iter().map(|(name, it)| (name.clone(), quantity(*it))).collect();
            if account.sampled.as_ref().is_none_or(|it| it.consumed_resources != consumed_resources)
            {
                let last_update =
                    Time(Timestamp::from_second(self.now.as_second()).unwrap_or(self.now));
                account.sampled = Some(Written { consumed_resources, last_update });
                self.work_queue.mark_for_report(local.key(Kind::LocalQueue), self.now);
            }
        }
    }

    pub(crate) fn consumption_status(&self, local: &Name) -> Option<LocalQueueFairSharingStatus> {
        let sampled = self.consumption.accounts.get(local)?.sampled.clone()?;
        Some(LocalQueueFairSharingStatus {
            weighted_share: 0,
            admission_fair_sharing_status: Some(sampled),
        })
    }
}
