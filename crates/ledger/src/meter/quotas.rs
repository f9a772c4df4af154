//! Each queue's cohorts, and how much of what it holds in a flavor is borrowed.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::gpu_time::Millionths;
use crate::{Account, GpuIntegral, GpuTime, Gpus, Millis};

/// How long past shares are kept, to divide a run at a checkpoint or to count a pod that was heard of late.
const MEMORY: Millis = Millis(2 * 86_400_000);

#[derive(Clone, Default)]
pub(super) struct Quotas {
    queues: BTreeMap<Arc<str>, Queue>,
}

#[derive(Clone, Default)]
struct Queue {
    /// The cohort and its ancestors, as in an [`Account`]. Absent until the queue itself has been seen.
    cohorts: Option<[Arc<str>; 2]>,
    flavors: BTreeMap<Arc<str>, FlavorUse>,
}

/// While a queue is over its quota in a flavor, each GPU that it holds there is borrowed by the same share.
#[derive(Clone, Default)]
struct FlavorUse {
    /// Without a known quota, nothing is called borrowed.
    quota: Option<Gpus>,
    held: Gpus,
    /// The share from each of its changes on, with the borrowed time of one GPU until then.
    shares: VecDeque<(Millis, GpuIntegral)>,
}

impl FlavorUse {
    fn update(&mut self, now: Millis) {
        let share = match self.quota {
            Some(quota) if self.held > quota => (self.held - quota).share_of(self.held),
            _ => Gpus::ZERO,
        };
        self.set_share(share, now);
    }

    fn set_share(&mut self, share: Gpus, now: Millis) {
        let last = self.shares.back().map(|(_, it)| *it);
        if last.is_none_or(|it| it.level() != share) {
            let mut next = last.unwrap_or_default();
            next.set(share, now);
            self.shares.push_back((now, next));
        }
    }

    /// The position of the share that held at some time, or else of the first that is known.
    fn position_at(&self, time: Millis) -> usize {
        self.shares.partition_point(|(since, _)| *since <= time).saturating_sub(1)
    }

    fn borrowed_until(&self, time: Millis) -> GpuTime {
        let share = self.shares.get(self.position_at(time));
        share.map(|(since, it)| it.until(time.max(*since))).unwrap_or_default()
    }
}

/// The shares that were borrowed of a queue's GPUs in a flavor, each from when it began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shares {
    queue: Arc<str>,
    flavor: Arc<str>,
    since: Vec<(Millis, Millionths)>,
}

impl Quotas {
    /// Gives an account the present cohorts of its queue.
    pub fn fill_in_cohorts(&self, account: &mut Arc<Account>) {
        let known = self.queues.get(&account.queue).and_then(|it| it.cohorts.as_ref());
        if let Some([cohort, ancestors]) = known
            && (cohort, ancestors) != (&account.cohort, &account.ancestors)
        {
            let account = Arc::make_mut(account);
            (account.cohort, account.ancestors) = (cohort.clone(), ancestors.clone());
        }
    }

    /// Sets the cohorts above a queue, nearest first. Returns whether they are others than before.
    pub fn set_cohorts(&mut self, queue: &str, cohorts: &[&str]) -> bool {
        let (own, above) = cohorts.split_first().unwrap_or((&"", &[]));
        let new = Some([(*own).into(), above.join(" ").into()]);
        let known = &mut self.queues.entry(queue.into()).or_default().cohorts;
        std::mem::replace(known, new) != *known
    }

    /// Sets a queue's quota in each flavor. A flavor that it no longer lists has none.
    pub fn set(&mut self, name: &str, quotas: &BTreeMap<&str, Gpus>, now: Millis) {
        let queue = self.queues.entry(name.into()).or_default();
        for flavor in quotas.keys() {
            queue.flavors.entry((*flavor).into()).or_default();
        }
        for (flavor, it) in &mut queue.flavors {
            it.quota = quotas.get(&**flavor).copied().or(it.quota.and(Some(Gpus::ZERO)));
            it.update(now);
        }
    }

    fn flavor_mut(&mut self, queue: &Arc<str>, flavor: &Arc<str>) -> &mut FlavorUse {
        self.queues.entry(queue.clone()).or_default().flavors.entry(flavor.clone()).or_default()
    }

    fn flavor(&self, account: &Account) -> Option<&FlavorUse> {
        self.queues.get(&account.queue)?.flavors.get(&account.flavor)
    }

    pub fn add_held(&mut self, account: &Account, more: Gpus, now: Millis) {
        let it = self.flavor_mut(&account.queue, &account.flavor);
        it.held += more;
        it.update(now);
    }

    pub fn knows_shares_at(&self, account: &Account, time: Millis) -> bool {
        self.flavor(account)
            .and_then(|it| it.shares.front())
            .is_some_and(|(since, _)| *since <= time)
    }

    /// The borrowed time of some GPUs of an account. Time whose shares are not known counts as owned.
    pub fn borrowed(&self, account: &Account, gpus: Gpus, time: &Range<Millis>) -> GpuTime {
        let of_one = |it: &FlavorUse| it.borrowed_until(time.end) - it.borrowed_until(time.start);
        self.flavor(account).map(of_one).unwrap_or_default().times(gpus)
    }

    /// The shares since some time, where anything was borrowed.
    pub fn shares_since(&self, time: Millis) -> Vec<Shares> {
        let mut all = Vec::new();
        for (queue, Queue { flavors, .. }) in &self.queues {
            for (flavor, it) in flavors {
                let recent = it.shares.range(it.position_at(time)..);
                if recent.clone().any(|(_, it)| it.level() > Gpus::ZERO) {
                    let since = recent.map(|(at, it)| (time.max(*at), it.level().into())).collect();
                    all.push(Shares { queue: queue.clone(), flavor: flavor.clone(), since });
                }
            }
        }
        all
    }

    pub fn restore(&mut self, Shares { queue, flavor, since }: Shares) {
        let it = self.flavor_mut(&queue, &flavor);
        since.into_iter().for_each(|(at, share)| it.set_share(share.into(), at));
    }

    pub fn forget_old_shares(&mut self, now: Millis) {
        for it in self.queues.values_mut().flat_map(|it| it.flavors.values_mut()) {
            it.shares.drain(..it.position_at(now - MEMORY));
        }
    }
}
