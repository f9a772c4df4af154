//! Keeping the ledger of a cluster, from its pods. It writes nothing but its own ConfigMaps, so it can run beside a Kueue.

mod attribution;
mod capacity;
mod gpus;
mod local_queues;
mod metrics;
mod owners;
mod pages;
mod pod;
mod pods;
mod store;
mod workloads;

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use quotum_api::config::{Configuration, DEFAULT_NAMESPACE};
use quotum_api::jobs::cron_job_kind;
use quotum_api::{Kind, Object, Problem};
use quotum_reconcile::{Context, Crd, Driver, Gauge, Key, Name, Reconciler, Step, Verb, Watch};

use crate::names::LABEL;
use crate::{Head, Meter, Millis, Periods, Role};
use attribution::Attribution;
pub use capacity::Capacity;
use metrics::Metrics;
use owners::{Origin, chosen_labels};
use pod::PodRecord;
use pods::Pods;
use store::{Loaded, Store};

/// The least time between two heads, and the most.
const WRITE_INTERVALS: (Millis, Millis) = (Millis(5000), Millis(60_000));
/// How many bytes of heads are written in a millisecond. etcd keeps every version until it compacts them.
const BYTES_PER_MILLI: usize = 20;
/// How far behind a watch can be without being known as lost. One that falls silent is given up only when its request
/// should have ended, so the gap after a head begins this long before the head's time.
const WATCH_DELAY: Millis = Millis(60_000);
/// How far back an eviction turns a run's time into lost time, so that a month's bill is final a month later.
const LONGEST_LOSS: Millis = Millis(31 * 86_400_000);

#[derive(Clone)]
pub struct LedgerReconciler {
    configuration: Configuration,
    periods: Periods,
    pods: Pods,
    attribution: Attribution,
    store: Store,
    /// Absent until it leads, and while the head is a newer release's.
    count: Option<Count>,
    /// The watches that are down, each with when it was last up to date.
    lost_watches: BTreeMap<Kind, Millis>,
    /// The time since which pods may have come or gone unseen.
    missed_since: Option<Millis>,
    /// The running pods that ask for other GPUs than they did.
    resized: Vec<Name>,
    metrics: Metrics,
}

#[derive(Clone)]
struct Count {
    meter: Meter,
    since: Millis,
    estimated_until: Option<Millis>,
    /// When the next head is due if nothing happens, and if something does.
    next_write: (Millis, Millis),
    has_news: bool,
}

impl LedgerReconciler {
    /// A driver. `trusts_creators` says that the webhook is registered which writes who created a job.
    pub fn driver(
        configuration: &Configuration,
        trusts_creators: bool,
        now: Timestamp,
    ) -> Box<Driver> {
        let reconciler = Self {
            configuration: configuration.clone(),
            periods: Periods::new(configuration),
            pods: Pods::default(),
            attribution: Attribution::new(configuration, trusts_creators, Millis::of(now)),
            store: Store::new(configuration.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE)),
            count: None,
            lost_watches: BTreeMap::new(),
            missed_since: None,
            resized: Vec::new(),
            metrics: Metrics::default(),
        };
        Box::new(Driver::new(reconciler, now))
    }

    /// Takes in an object or its deletion, and returns whether anything of it is kept.
    fn set(&mut self, key: &Key, object: Option<&Object>, context: &mut Context) -> bool {
        let (name, meta) = (&key.name, object.map(Object::metadata));
        match (key.kind, object) {
            (_, Some(Object::Pod(pod))) => return self.set_pod(name, pod, context),
            (Kind::Pod, _) => self.forget_pod(name, context),
            (_, Some(Object::Workload(it))) => return self.attribution.workloads.set(name, it),
            (Kind::Workload, _) => self.attribution.workloads.forget(name, Millis::of(context.now)),
            (Kind::ConfigMap, _) if name.namespace != self.store.name.namespace => return false,
            (Kind::ConfigMap, _) => {
                let object =
                    if let Some(Object::ConfigMap(it)) = object { Some(&**it) } else { None };
                let role = meta.and_then(Role::of);
                let of =
                    |roles: &[Role]| object.filter(|_| role.is_some_and(|it| roles.contains(&it)));
                if *name == self.store.name {
                    self.store.set_head(of(&[Role::Head]), context);
                } else {
                    self.store.pages.set(name, of(&[Role::Page]), &self.periods.zone, context);
                    self.store.set_other(name, of(&[Role::State, Role::Damaged]));
                }
            }
            (kind, _) if kind.is_job() => {
                let origin = meta.map(|it| Origin::of(it, &self.configuration));
                self.attribution.owners.set(key, origin);
            }
            (kind, _) => {
                self.attribution.capacity.set(key, object);
                self.attribution.local_queues.set(key, object);
                if matches!(kind, Kind::Namespace | Kind::ClusterQueue) {
                    let labels = meta.map(|it| chosen_labels(it, &self.configuration));
                    self.attribution.set_labels(key, labels.unwrap_or_default());
                }
            }
        }
        true
    }

    fn set_pod(&mut self, name: &Name, pod: &Pod, context: &Context) -> bool {
        let Some(mut record) = PodRecord::of(pod, &name.namespace, &self.configuration) else {
            return false;
        };
        let old = self.pods.get(name).map(|it| &it.demand);
        // An edit of a WorkloadProfile counts only for pods that start later.
        match old.filter(|_| record.demand.ask.as_ref().is_some_and(|it| it.profile.is_some())) {
            Some(old) => record.demand = old.clone(),
            None => {
                let complete = |it| self.attribution.capacity.completed(&name.namespace, it);
                record.demand.ask = record.demand.ask.take().map(complete);
            }
        }
        if old.is_some_and(|it| *it != record.demand) {
            self.resized.push(name.clone());
        }
        let now = Millis::of(context.now);
        let is_current = self.count.is_some() && !self.lost_watches.contains_key(&Kind::Pod);
        self.pods.set(name, record, is_current.then_some(now), now);
        true
    }

    /// Ends a pod that is gone. One whose deletion is heard of late counts only for as long as it is known to have run.
    fn forget_pod(&mut self, name: &Name, context: &Context) {
        let last_heard = self.lost_watches.get(&Kind::Pod).copied();
        if self.pods.forget(name, last_heard.unwrap_or(Millis::of(context.now))) {
            self.miss_since(last_heard);
        }
    }

    fn miss_since(&mut self, time: Option<Millis>) {
        self.missed_since = self.missed_since.into_iter().chain(time).min();
    }

    fn resume(&mut self, head: Head, is_new: bool, now: Millis) {
        let until = head.until();
        let Head {
            since,
            estimated_until,
            checkpoint,
            running,
            shares,
            recent,
            uncounted_since,
            ..
        } = head;
        let mut meter = Meter::new(self.periods.clone(), checkpoint);
        meter.counters();
        meter.restore_shares(shares);
        let by = &mut self.attribution;
        self.pods.resume(running, &recent, is_new, &mut meter, by);
        by.unwatched_until = now;
        by.capacity.mark_stale();
        by.capacity.update(&mut meter);
        by.workloads.mark(meter.unfinished());
        self.pods.review(&mut meter, by);
        let missed = uncounted_since.unwrap_or(until).min(until - WATCH_DELAY).max(since);
        self.miss_since((!is_new).then_some(missed));
        let next_write = (Millis::MIN, Millis::MIN);
        self.count = Some(Count { meter, since, estimated_until, next_write, has_news: true });
    }

    /// Whether nothing can be counted for now. Pods that end meanwhile are counted later, by their own times.
    fn is_paused(&self) -> bool {
        [Kind::Pod, Kind::Workload].iter().any(|it| self.lost_watches.contains_key(it))
    }

    fn head_step(&mut self, key: &Key, context: &mut Context) -> Option<Step> {
        let (now, is_paused) = (Millis::of(context.now), self.is_paused());
        let count = self.count.as_mut()?;
        if !self.store.is_writing() && !is_paused {
            let due = if count.has_news { count.next_write.1 } else { count.next_write.0 };
            if now < due {
                context.work_queue.set_deadline(key, Some(due.timestamp()));
                return None;
            }
            self.send_head(now);
            let next = self.count.as_ref()?.next_write.0;
            context.work_queue.set_deadline(key, Some(next.timestamp()));
        }
        self.store.head_step()
    }

    fn send_head(&mut self, now: Millis) {
        let Some(count) = &mut self.count else { return };
        let (meter, pages, zone) = (&mut count.meter, &mut self.store.pages, &self.periods.zone);
        self.pods.review(meter, &mut self.attribution);
        meter.keep_all_until(now - LONGEST_LOSS);
        let closed = meter.take_closed();
        if !closed.is_empty() {
            self.attribution.begin_period();
        }
        pages.add(closed);
        let months = self.configuration.quotum.ledger.retention_months;
        count.since = count
            .since
            .max(pages.expire(months, self.periods.horizon(months, now)).unwrap_or(Millis::MIN));
        let head = Head {
            since: count.since,
            estimated_until: count.estimated_until,
            time_zone: self.periods.zone_name().into(),
            checkpoint: meter.checkpoint(),
            unfiled: pages.unfiled(),
            running: self.pods.running(meter),
            shares: meter.shares_since(meter.now() - pods::LATEST),
            recent: self.pods.recent(meter.now()),
            uncounted_since: self.pods.uncounted_since(),
        };
        let totals = pages.totals(&head.checkpoint.open, head.since, zone);
        let objects = head.to_objects(&totals, &self.store.name.namespace);
        let values = objects.iter().flat_map(|it| it.binary_data.iter().flatten());
        let bytes: usize = values.map(|(_, it)| it.0.len()).sum();
        let (least, most) = WRITE_INTERVALS;
        let interval = Millis((bytes / BYTES_PER_MILLI) as i64).clamp(least, most);
        (count.next_write, count.has_news) = ((now + most, now + interval), false);
        self.metrics.update(meter.counters(), &head.checkpoint.open);
        self.metrics.hardware = meter.hardware();
        self.store.send(objects, head.until());
    }
}

impl Reconciler for LedgerReconciler {
    fn watches(&self) -> Vec<Watch> {
        use Verb::{Create, Delete, Patch};
        let removable = |kind| Watch::all(kind).crd(Crd::Removable);
        let settings = [
            Kind::Namespace,
            Kind::Node,
            Kind::ResourceFlavor,
            Kind::Cohort,
            Kind::ClusterQueue,
            Kind::LocalQueue,
            Kind::QuotaGrant,
            Kind::WorkloadProfile,
        ];
        let jobs = self.configuration.job_kinds().into_iter().chain(cron_job_kind());
        let jobs = jobs.filter(|it| !matches!(it, Kind::Pod | Kind::Job)).chain([Kind::Job]);
        let others = settings.into_iter().chain(jobs).map(removable);
        let others =
            others.chain([Watch::all(Kind::Workload).without("podSets")]).map(Watch::with_previous);
        // Pods come last, so that each finds its WorkloadProfile.
        let own = Watch::in_own_namespace(Kind::ConfigMap, LABEL).writes(&[Create, Patch, Delete]);
        [own].into_iter().chain(others).chain([Watch::all(Kind::Pod)]).collect()
    }

    fn never_rests(&self) -> bool {
        true
    }

    fn observe(
        &mut self,
        key: &Key,
        object: &Object,
        _: Option<&Problem>,
        context: &mut Context,
    ) -> bool {
        self.set(key, Some(object), context)
    }

    fn forget(&mut self, key: &Key, context: &mut Context) {
        self.set(key, None, context);
    }

    fn begin_list(&mut self, kind: Kind) {
        if kind == Kind::Pod && self.count.is_some() {
            self.miss_since(self.lost_watches.get(&kind).copied());
        }
    }

    fn lose_watch(&mut self, kind: Kind, last_heard: Timestamp, _: &mut Context) {
        self.lost_watches.entry(kind).or_insert(Millis::of(last_heard));
    }

    fn regain_watch(&mut self, kind: Kind, context: &mut Context) {
        self.lost_watches.remove(&kind);
        if kind == Kind::Workload {
            self.attribution.unwatched_until = Millis::of(context.now);
        }
        context.mark(Kind::ConfigMap, &self.store.name);
    }

    fn catch_up(&mut self, context: &mut Context) {
        match self.store.load(self.count.is_some(), context) {
            Loaded::Unchanged => {}
            Loaded::Newer => self.count = None,
            Loaded::From { head, is_new } => {
                self.resume(*head, is_new, Millis::of(context.now));
                context.mark(Kind::ConfigMap, &self.store.name);
            }
        }
        self.metrics.counted_until = self.store.pages.committed();
        let is_paused = self.is_paused();
        let Some(Count { meter, has_news, .. }) = &mut self.count else {
            // Nothing is counted, and what is kept for that must not pile up.
            self.pods.drop_deleted();
            return self.attribution.workloads.drop_old(Millis::of(context.now));
        };
        if is_paused {
            return;
        }
        let mut is_news = self.attribution.capacity.is_stale() || self.missed_since.is_some();
        if let Some(since) = self.missed_since.take() {
            meter.begin_gap(since);
        }
        is_news |= self.pods.count_until(Millis::of(context.now), meter, &mut self.attribution);
        meter.end_gap();
        self.attribution.capacity.update(meter);
        is_news |= self.attribution.workloads.update(meter);
        for name in std::mem::take(&mut self.resized) {
            self.pods.review_one(&name, meter, &mut self.attribution);
        }
        if (is_news || !meter.closed().is_empty()) && !std::mem::replace(has_news, true) {
            context.mark(Kind::ConfigMap, &self.store.name);
        }
    }

    fn step(&mut self, key: &Key, context: &mut Context) -> Option<Step> {
        if key.name == self.store.name {
            return self.head_step(key, context);
        }
        self.count.as_ref()?;
        self.store.pages.step(&key.name).or_else(|| self.store.other_step(&key.name))
    }

    fn gauges(&self) -> Vec<Gauge> {
        self.metrics.gauges(self.store.damaged(), self.store.is_newer())
    }
}
