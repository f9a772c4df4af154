//! The ledger as a reader has it: its pages, and what is missing from them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::tz::TimeZone;
use k8s_openapi::api::core::v1::ConfigMap;
use quotum_api::calendar::time_zone;

use crate::page::merge_within;
use crate::{Head, Millis, Page, Role, Row, Unread};

#[derive(Clone, Debug, Default)]
pub struct Records {
    /// The head. Absent if there is none that can be read.
    pub head: Option<Head>,
    /// The pages by the start of their period and their part. The last one may be open.
    pages: BTreeMap<(Millis, u32), Arc<Page>>,
    /// The ConfigMaps that cannot be read, by name.
    pub unread: BTreeMap<String, Unread>,
}

impl Records {
    /// Reads the ledger from ConfigMaps, of which those that are not the ledger's are passed over.
    pub fn read<'a>(objects: impl IntoIterator<Item = &'a ConfigMap>) -> Self {
        let named = objects.into_iter().filter_map(|it| Some((it.metadata.name.as_deref()?, it)));
        let objects: BTreeMap<_, _> = named.collect();
        let (mut records, mut head) = (Self::default(), None);
        for (name, object) in &objects {
            let result = match Role::of(&object.metadata) {
                Some(Role::Page) => Page::read(object).map(|it| records.add(it)),
                Some(Role::Head) => {
                    Head::read(object, |it| objects.get(it).copied()).map(|it| head = Some(it))
                }
                _ => Ok(()),
            };
            records.unread.extend(result.err().map(|it| ((*name).into(), it)));
        }
        head.into_iter().for_each(|it| records.set_head(it));
        records
    }

    /// Adds a page, unless there is one for its period and part already.
    pub fn add(&mut self, page: Page) {
        self.pages.entry((page.time.start, page.part.0)).or_insert(Arc::new(page));
    }

    fn set_head(&mut self, head: Head) {
        head.unfiled.iter().chain([&head.checkpoint.open]).for_each(|it| self.add(it.clone()));
        self.head = Some(head);
    }

    /// Adds the pages of a head that has gone on from this ledger, whose open page they replace.
    pub fn continue_with(&mut self, head: Head) {
        if let Some(old) =
            self.head.take().filter(|it| Some(it.until()) == self.span().map(|it| it.end))
        {
            self.pages.remove(&(old.checkpoint.open.time.start, 1));
        }
        self.set_head(head);
    }

    /// Whether there is any part of a ledger, even one that cannot be read.
    pub fn exists(&self) -> bool {
        !self.pages.is_empty() || !self.unread.is_empty()
    }

    /// The zone in which the ledger's days turn. Absent without a head.
    pub fn zone(&self) -> Option<TimeZone> {
        time_zone(&self.head.as_ref()?.time_zone).ok()
    }

    pub fn has_unread_head(&self) -> bool {
        self.unread.contains_key(crate::names::HEAD)
    }

    pub fn pages(&self) -> impl Iterator<Item = &Page> {
        self.pages.values().map(|it| &**it)
    }

    /// The time from the ledger's beginning to where it has counted. Absent if nothing can be read.
    pub fn span(&self) -> Option<Range<Millis>> {
        let first = self.pages.values().next()?.time.start;
        let end = self.pages.values().next_back()?.time.end;
        Some(self.head.as_ref().map_or(first, |it| it.since.min(first))..end)
    }

    /// The period that `time` lies within. Absent if there is no page for it.
    pub fn period_around(&self, time: Millis) -> Option<&Range<Millis>> {
        let page = self.pages.range(..=(time, u32::MAX)).next_back().map(|(_, it)| &it.time);
        page.filter(|it| it.contains(&time))
    }

    /// The rows of the periods that start in some time. A correction counts only with all that it corrects.
    pub fn rows_in<'a>(&'a self, time: &'a Range<Millis>) -> impl Iterator<Item = &'a Row> {
        let later = self.pages.range((time.start, 0)..).map(|(_, it)| it);
        later.flat_map(move |page| {
            let counts = move |row: &&Row| {
                time.contains(&row.period)
                    && (row.period == page.time.start || self.is_whole(row.period))
            };
            page.rows.iter().filter(counts)
        })
    }

    /// The pages of the periods that start in some time and have all their parts.
    pub fn whole_pages_in(&self, time: &Range<Millis>) -> impl Iterator<Item = &Page> {
        self.pages().filter(|it| time.contains(&it.time.start) && self.is_whole(it.time.start))
    }

    /// The times in which the controller could not observe the pods.
    pub fn gaps_in(&self, time: &Range<Millis>) -> Vec<Range<Millis>> {
        merge_within(self.pages().flat_map(|it| it.gaps.iter().cloned()), time)
    }

    /// The times within the ledger's span whose pages, or some parts of them, are missing or cannot be read.
    pub fn missing_in(&self, time: &Range<Millis>) -> Vec<Range<Millis>> {
        let Some(Range { start: mut covered, end }) = self.span() else { return Vec::new() };
        let mut missing = Vec::new();
        for page in self.pages().filter(|it| self.is_whole(it.time.start)) {
            missing.push(covered..page.time.start);
            covered = covered.max(page.time.end);
        }
        merge_within(missing.into_iter().chain(Some(covered..end)), time)
    }

    /// Whether the period with this start has all its parts.
    pub fn is_whole(&self, period: Millis) -> bool {
        let parts = self.pages.range((period, 0)..=(period, u32::MAX));
        parts.clone().next().is_some_and(|(_, it)| it.part.1 as usize == parts.count())
    }
}
