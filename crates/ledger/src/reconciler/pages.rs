//! The closed pages: giving each a ConfigMap, and deleting it when it expires.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::tz::TimeZone;
use k8s_openapi::api::core::v1::ConfigMap;
use quotum_api::Kind;
use quotum_reconcile::{Change, Context, Meta, Name, Step};
use serde_json::json;

use crate::{Millis, Page, PageTotals, Totals, Unread, length_within};

const DAY: i64 = 86_400_000;

#[derive(Clone, Default)]
pub(super) struct Pages {
    /// The pages that have a ConfigMap, by its name, which sorts by time.
    filed: BTreeMap<Arc<str>, Result<PageTotals, Unread>>,
    /// The pages that only the head has. One stays there while its name is taken by a ConfigMap that cannot be read.
    unfiled: BTreeMap<Arc<str>, Page>,
    /// The time of the stored head. A page that ends later could still turn out differently.
    committed: Option<Millis>,
    expired: BTreeSet<Arc<str>>,
}

impl Pages {
    pub fn set(
        &mut self,
        name: &Name,
        object: Option<&ConfigMap>,
        zone: &TimeZone,
        context: &mut Context,
    ) {
        context.mark(Kind::ConfigMap, name);
        self.filed.remove(&name.name);
        self.expired.remove(&name.name);
        let Some(object) = object else { return };
        let oldest = Totals::oldest_needed(Millis::of(context.now), zone);
        let read = Page::read(object);
        match &read {
            // A copy under another name would count twice.
            Ok(page) if *page.name() != *name.name => return,
            Ok(_) => _ = self.unfiled.remove(&name.name),
            Err(unread) => {
                let reason =
                    if let Unread::Newer(_) = unread { "NewerLedger" } else { "DamagedLedger" };
                let message = format!(
                    "This page {unread}. It is left as it is, and its period counts as a gap."
                );
                let meta = Meta::of(&object.metadata);
                context.warnings.push_back(meta.warning(
                    name.key(Kind::ConfigMap),
                    reason,
                    message,
                ));
            }
        }
        self.filed.insert(name.name.clone(), read.map(|it| PageTotals::of(&it, oldest)));
    }

    fn readable(&self) -> impl DoubleEndedIterator<Item = (&Arc<str>, &PageTotals)> {
        self.filed.iter().filter_map(|(name, it)| Some((name, it.as_ref().ok()?)))
    }

    pub fn start(&self) -> Option<Millis> {
        self.readable().map(|(_, it)| it.time.start).min()
    }

    pub fn end(&self) -> Option<Millis> {
        self.readable().map(|(_, it)| it.time.end).max()
    }

    pub fn damaged(&self) -> usize {
        self.filed.values().filter(|it| matches!(it, Err(Unread::Damaged(_)))).count()
    }

    pub fn committed(&self) -> Option<Millis> {
        self.committed
    }

    pub fn resume(&mut self, unfiled: Vec<Page>) {
        (self.unfiled, self.committed) = Default::default();
        self.add(unfiled);
    }

    pub fn add(&mut self, closed: Vec<Page>) {
        let named = closed.into_iter().map(|it| (Arc::from(it.name()), it));
        self.unfiled.extend(named.filter(|(name, _)| !matches!(self.filed.get(name), Some(Ok(_)))));
    }

    pub fn unfiled(&self) -> Vec<Page> {
        self.unfiled.values().cloned().collect()
    }

    /// Notes that a head is stored which has counted up to `until`.
    pub fn commit(&mut self, until: Millis, head: &Name, context: &mut Context) {
        self.committed = Some(until);
        for name in self.unfiled.keys().chain(&self.expired) {
            context.mark(Kind::ConfigMap, &head.sibling(name));
        }
    }

    pub fn totals(&mut self, open: &Page, since: Millis, zone: &TimeZone) -> Totals {
        let oldest = Totals::oldest_needed(open.time.end, zone);
        self.filed.values_mut().flatten().for_each(|it| it.forget_before(oldest));
        let others = self.unfiled.values().chain([open]).map(|it| PageTotals::of(it, oldest));
        let others: Vec<_> = others.collect();
        let mut all: Vec<_> = self.readable().map(|(_, it)| it).chain(&others).collect();
        all.sort_by_key(|it| (it.time.start, it.part));
        Totals::add_up(&all, since..open.time.end, zone)
    }

    /// Picks the pages to delete, which end by `horizon`, and returns the end of the last of them.
    ///
    /// Later pages must also have observed nearly that many months, so that a clock which jumps ahead deletes nothing.
    pub fn expire(&mut self, months: i32, horizon: Millis) -> Option<Millis> {
        let (mut observed, mut expired) = (Millis::ZERO, Vec::new());
        for (name, page) in self.readable().rev() {
            if page.time.end <= horizon && observed >= Millis(i64::from(months) * 28 * DAY) {
                expired.push((name.clone(), page.time.end));
            } else if page.part.0 == 1 {
                let unobserved = length_within(page.gaps.iter().cloned(), &page.time);
                observed += page.time.end - page.time.start - unobserved;
            }
        }
        self.expired = expired.iter().map(|(name, _)| name.clone()).collect();
        expired.into_iter().map(|(_, end)| end).max()
    }

    pub fn step(&self, name: &Name) -> Option<Step> {
        if self.filed.contains_key(&name.name) {
            return self.expired.contains(&name.name).then(|| Change::Delete.into());
        }
        let page = self.unfiled.get(&name.name).filter(|it| Some(it.time.end) <= self.committed)?;
        Some(Change::Create(json!(page.to_object(&name.namespace))).into())
    }
}
