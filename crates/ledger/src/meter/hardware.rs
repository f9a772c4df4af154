//! The GPUs that the Nodes have, and what became of them that nobody saw.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::{Gpus, HardwareTime, Millis};

/// The hardware and the gaps of the open period.
#[derive(Clone, Default)]
pub(super) struct Hardware {
    models: BTreeMap<Arc<str>, Model>,
    gaps: Vec<Range<Millis>>,
    gap_since: Option<Millis>,
}

#[derive(Clone, Default)]
struct Model {
    present: Gpus,
    held: Gpus,
    since: Millis,
    time: HardwareTime,
}

impl Model {
    fn count_until(&mut self, now: Millis, is_in_gap: bool) {
        let length = now - std::mem::replace(&mut self.since, now);
        self.time.total += self.present.held_for(length);
        if is_in_gap {
            self.time.unobserved += (self.present - self.held).max(Gpus::ZERO).held_for(length);
        }
    }
}

impl Hardware {
    pub fn resume(time: BTreeMap<Arc<str>, HardwareTime>, gaps: Vec<Range<Millis>>) -> Self {
        let models =
            time.into_iter().map(|(name, time)| (name, Model { time, ..Model::default() }));
        Self { models: models.collect(), gaps, gap_since: None }
    }

    fn model(&mut self, name: &Arc<str>, now: Millis) -> &mut Model {
        let model = self.models.entry(name.clone()).or_default();
        model.count_until(now, self.gap_since.is_some());
        model
    }

    fn count_until(&mut self, now: Millis) {
        let is_in_gap = self.gap_since.is_some();
        self.models.values_mut().for_each(|it| it.count_until(now, is_in_gap));
    }

    pub fn set_present(&mut self, by_model: &BTreeMap<Arc<str>, Gpus>, now: Millis) {
        self.count_until(now);
        self.models.values_mut().for_each(|it| it.present = Gpus::ZERO);
        for (name, gpus) in by_model {
            self.model(name, now).present = *gpus;
        }
    }

    pub fn present(&self) -> BTreeMap<Arc<str>, Gpus> {
        let present = self.models.iter().filter(|(_, it)| it.present > Gpus::ZERO);
        present.map(|(name, it)| (name.clone(), it.present)).collect()
    }

    pub fn add_held(&mut self, model: &Arc<str>, more: Gpus, now: Millis) {
        self.model(model, now).held += more;
    }

    pub fn begin_gap(&mut self, since: Millis, now: Millis) {
        self.count_until(now);
        self.gap_since = Some(self.gap_since.map_or(since, |it| it.min(since)));
    }

    pub fn end_gap(&mut self, now: Millis) {
        if let Some(since) = self.gap_since {
            self.count_until(now);
            self.gaps.extend((since < now).then_some(since..now));
            self.gap_since = None;
        }
    }

    /// The GPU time of each model and the gaps, from the start of the period until now.
    pub fn until(&mut self, now: Millis) -> (BTreeMap<Arc<str>, HardwareTime>, Vec<Range<Millis>>) {
        self.count_until(now);
        let times = self.models.iter().filter(|(_, it)| it.time != HardwareTime::default());
        let open = self.gap_since.map(|it| it..now).filter(|it| !it.is_empty());
        (
            times.map(|(name, it)| (name.clone(), it.time)).collect(),
            self.gaps.iter().cloned().chain(open).collect(),
        )
    }

    pub fn begin_period(&mut self, now: Millis) {
        self.models.values_mut().for_each(|it| it.time = HardwareTime::default());
        self.gaps.clear();
        self.gap_since = self.gap_since.and(Some(now));
    }
}
