//! A queue's equivalence classes in the order of service, and which of them are ready.
//!
//! A retry touches no class, and skipping one costs a store. Both happen whenever room is freed.

use std::sync::Arc;

use crate::Shape;
use crate::least_needs::LeastNeeds;
use crate::needs::Needs;
use crate::pending_queue::QueueKey;

#[derive(Clone)]
pub(crate) struct Class {
    first: QueueKey,
    shape: Shape,
    /// The number of retries from which on the class is ready.
    ready_from: u64,
    /// The class last became inadmissible without being tried.
    was_skipped: bool,
    /// The present first member has been tried, so its status can say why it waits.
    was_tried: bool,
    /// The class is among the list's least needs.
    pub is_counted: bool,
    needs: Option<Arc<Needs>>,
}

impl Class {
    pub fn first(&self) -> (QueueKey, &Shape) {
        (self.first, &self.shape)
    }

    /// What the class needs, if it may be skipped for lack of that.
    pub fn needs_if_tried(&self) -> Option<&Needs> {
        self.needs.as_deref().filter(|_| self.was_tried)
    }
}

#[derive(Clone, Default)]
pub(crate) struct ClassList {
    /// The classes, sorted by their first members.
    classes: Vec<Class>,
    /// The least needs of the classes that [may be skipped](Class::needs_if_tried).
    least: LeastNeeds,
    retries: u64,
    ready_count: usize,
    /// No class before this position is ready.
    ready_after: usize,
}

impl ClassList {
    pub fn ready_count(&self) -> usize {
        self.ready_count
    }

    /// The first member of each class.
    pub fn all(&self) -> impl Iterator<Item = (QueueKey, &Shape)> {
        self.classes.iter().map(Class::first)
    }

    pub fn ready(&self) -> impl Iterator<Item = &Class> {
        let classes = self.classes[self.ready_after..].iter();
        classes.filter(|it| it.ready_from <= self.retries).take(self.ready_count)
    }

    pub fn least_needs(&self) -> &LeastNeeds {
        &self.least
    }

    /// The classes that are inadmissible and have not been tried since the last retry.
    pub fn skipped(&self) -> impl Iterator<Item = (&Class, Option<&Needs>)> {
        let skipped =
            self.classes.iter().filter(|it| it.was_skipped && it.ready_from > self.retries);
        skipped.map(|it| (it, it.needs.as_deref()))
    }

    pub fn is_ready(&self, first: QueueKey) -> bool {
        self.classes[self.position(first)].ready_from <= self.retries
    }

    pub fn insert(&mut self, first: QueueKey, shape: &Shape, inadmissible: bool) {
        let (shape, ready_from) = (shape.clone(), self.retries + u64::from(inadmissible));
        self.put(Class {
            first,
            shape,
            ready_from,
            was_skipped: false,
            was_tried: false,
            is_counted: false,
            needs: None,
        });
    }

    pub fn remove(&mut self, first: QueueKey) -> Class {
        let at = self.position(first);
        let class = self.classes.remove(at);
        if class.is_counted
            && let Some(needs) = &class.needs
        {
            self.least.remove(needs);
        }
        self.ready_count -= usize::from(class.ready_from <= self.retries);
        self.ready_after -= usize::from(at < self.ready_after);
        class
    }

    pub fn replace_first(&mut self, old: QueueKey, first: QueueKey) {
        let class = self.remove(old);
        self.put(Class { first, was_tried: false, is_counted: false, ..class });
    }

    pub fn mark_failed(&mut self, first: QueueKey, needs: impl FnOnce() -> Arc<Needs>) {
        let at = self.position(first);
        let class = &mut self.classes[at];
        self.ready_count -= usize::from(class.ready_from <= self.retries);
        (class.ready_from, class.was_skipped, class.was_tried) = (self.retries + 1, false, true);
        let needs = class.needs.get_or_insert_with(needs);
        class.is_counted = class.is_counted || self.least.insert(needs);
        if self.ready_count == 0 || at == self.ready_after {
            self.ready_after = at + 1;
        }
    }

    pub fn mark_ready(&mut self, first: QueueKey) {
        let at = self.position(first);
        if std::mem::take(&mut self.classes[at].ready_from) > self.retries {
            self.note_ready(at);
        }
    }

    /// Makes the first `count` ready classes inadmissible.
    pub fn skip(&mut self, count: usize) {
        let left = self.ready_count.saturating_sub(count);
        while self.ready_count > left {
            let class = &mut self.classes[self.ready_after];
            self.ready_after += 1;
            if class.ready_from <= self.retries {
                (class.ready_from, class.was_skipped) = (self.retries + 1, true);
                self.ready_count -= 1;
            }
        }
    }

    /// Makes every class ready, and returns whether any was not.
    pub fn retry(&mut self) -> bool {
        (self.retries, self.ready_after) = (self.retries + 1, 0);
        std::mem::replace(&mut self.ready_count, self.classes.len()) < self.classes.len()
    }

    /// Needs name flavors, so they go stale when a queue or a flavor is edited.
    pub fn forget_needs(&mut self) {
        self.least = LeastNeeds::default();
        for class in &mut self.classes {
            (class.needs, class.is_counted) = (None, false);
        }
    }

    fn put(&mut self, class: Class) {
        let (at, is_ready) = (self.position(class.first), class.ready_from <= self.retries);
        self.classes.insert(at, class);
        self.ready_after += usize::from(at < self.ready_after);
        if is_ready {
            self.note_ready(at);
        }
    }

    fn note_ready(&mut self, at: usize) {
        self.ready_after = if self.ready_count == 0 { at } else { self.ready_after.min(at) };
        self.ready_count += 1;
    }

    fn position(&self, first: QueueKey) -> usize {
        self.classes.partition_point(|it| it.first < first)
    }
}
