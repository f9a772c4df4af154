//! The order in which one queue's workloads wait.
//!
//! Workloads of one shape and priority form an *equivalence class*: if one cannot start, none can.
//! A class becomes inadmissible and is retried as a whole, so a retry costs the number of different
//! requests, not the length of the backlog.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use crate::class_list::{Class, ClassList};
use crate::needs::Needs;
use crate::{Second, Shape, Workload, WorkloadId};

/// A pending workload's rank in its queue. Keys sort in the order of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueKey {
    pub priority: Reverse<i32>,
    /// The expected GPU time, where the queue serves the shortest first.
    pub gpu_time: u64,
    pub queued_at: Second,
    pub id: WorkloadId,
}

impl QueueKey {
    pub fn new(id: WorkloadId, workload: &Workload) -> Self {
        let gpu_time = workload.run_time().expected_gpu_time();
        Self { priority: Reverse(workload.priority), gpu_time, queued_at: workload.queued_at, id }
    }
}

/// What the members of an equivalence class have in common.
type ClassKey = (Shape, Reverse<i32>);

/// The first member is apart, since most classes have no other and then allocate nothing.
#[derive(Clone)]
struct Members {
    first: QueueKey,
    others: BTreeSet<QueueKey>,
}

#[derive(Clone, Default)]
pub(crate) struct PendingQueue {
    members: HashMap<ClassKey, Members>,
    pub classes: ClassList,
    /// Workloads that are inadmissible for a reason of their own, which says nothing of their
    /// class.
    inadmissible_alone: BTreeMap<QueueKey, Shape>,
    /// The last workload to preempt. It goes first, so that nobody behind it takes the room it
    /// cleared.
    sticky: Option<(QueueKey, Shape)>,
    len: usize,
}

impl PendingQueue {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn head(&self) -> Option<(QueueKey, &Shape)> {
        self.sticky_head().or_else(|| self.classes.ready().next().map(Class::first))
    }

    /// The sticky workload, unless it is inadmissible.
    pub fn sticky_head(&self) -> Option<(QueueKey, &Shape)> {
        let (key, shape) = self.sticky.as_ref()?;
        (!self.is_inadmissible(*key, shape)).then_some((*key, shape))
    }

    /// This key if its workload is inadmissible for a reason of its own, or else the first key of its class.
    pub fn first_of_class(&self, key: QueueKey, shape: &Shape) -> Option<QueueKey> {
        let is_alone = self.inadmissible_alone.get(&key) == Some(shape);
        is_alone.then_some(key).or_else(|| self.first_member(key, shape))
    }

    fn first_member(&self, key: QueueKey, shape: &Shape) -> Option<QueueKey> {
        Some(self.members.get(&(shape.clone(), key.priority))?.first)
    }

    pub fn is_inadmissible(&self, key: QueueKey, shape: &Shape) -> bool {
        self.first_member(key, shape).is_none_or(|first| !self.classes.is_ready(first))
            || self.inadmissible_alone.contains_key(&key)
    }

    pub fn is_inadmissible_alone(&self, key: QueueKey) -> bool {
        self.inadmissible_alone.contains_key(&key)
    }

    /// Adds a workload in the state of its class. A new class starts out `inadmissible` or ready.
    pub fn join(&mut self, key: QueueKey, shape: &Shape, inadmissible: bool) {
        self.len += 1;
        self.add_member(key, shape, inadmissible);
    }

    pub fn leave(&mut self, key: QueueKey, shape: &Shape) {
        self.len -= 1;
        self.sticky.take_if(|(sticky, _)| *sticky == key);
        if self.inadmissible_alone.remove(&key).is_none() {
            self.remove_member(key, shape);
        }
    }

    pub fn make_sticky(&mut self, key: QueueKey, shape: &Shape) {
        self.sticky = Some((key, shape.clone()));
    }

    pub fn clear_sticky(&mut self) {
        self.sticky = None;
    }

    /// Makes the class of a workload that has failed inadmissible. `needs` is asked only if they are not known yet.
    pub fn mark_class_inadmissible(
        &mut self,
        key: QueueKey,
        shape: &Shape,
        needs: impl FnOnce() -> Arc<Needs>,
    ) {
        if let Some(first) = self.first_member(key, shape) {
            self.classes.mark_failed(first, needs);
        }
    }

    pub fn retry_class(&mut self, key: QueueKey, shape: &Shape) {
        if self.inadmissible_alone.remove(&key).is_some() {
            self.add_member(key, shape, false);
        }
        if let Some(first) = self.first_member(key, shape) {
            self.classes.mark_ready(first);
        }
    }

    pub fn mark_inadmissible_alone(&mut self, key: QueueKey, shape: &Shape) {
        if self.inadmissible_alone.insert(key, shape.clone()).is_none() {
            self.remove_member(key, shape);
        }
    }

    /// Makes everyone ready. Returns whether anyone was not.
    pub fn retry(&mut self) -> bool {
        let any = self.classes.retry() || !self.inadmissible_alone.is_empty();
        while let Some((key, shape)) = self.inadmissible_alone.pop_first() {
            self.add_member(key, &shape, false);
        }
        any
    }

    /// The keys of all workloads, inadmissible or not.
    pub fn keys(&self) -> impl Iterator<Item = QueueKey> {
        let classes = self
            .classes
            .all()
            .map(|(first, shape)| &self.members[&(shape.clone(), first.priority)]);
        let members = classes.flat_map(|it| it.others.iter().chain([&it.first]));
        members.chain(self.inadmissible_alone.keys()).copied()
    }

    pub fn is_sticky(&self, key: QueueKey) -> bool {
        self.sticky.as_ref().is_some_and(|(sticky, _)| *sticky == key)
    }

    fn add_member(&mut self, key: QueueKey, shape: &Shape, inadmissible: bool) {
        match self.members.entry((shape.clone(), key.priority)) {
            Entry::Vacant(class) => {
                class.insert(Members { first: key, others: BTreeSet::new() });
                self.classes.insert(key, shape, inadmissible);
            }
            Entry::Occupied(class) => {
                let Members { first, others } = class.into_mut();
                others.insert(key.max(*first));
                if key < *first {
                    self.classes.replace_first(std::mem::replace(first, key), key);
                }
            }
        }
    }

    fn remove_member(&mut self, key: QueueKey, shape: &Shape) {
        let Entry::Occupied(mut class) = self.members.entry((shape.clone(), key.priority)) else {
            return debug_assert!(false, "a pending workload has a class");
        };
        let Members { first, others } = class.get_mut();
        if *first != key {
            let was_member = others.remove(&key);
            debug_assert!(was_member, "a pending workload is in its class");
        } else if let Some(next) = others.pop_first() {
            self.classes.replace_first(std::mem::replace(first, next), next);
        } else {
            class.remove();
            self.classes.remove(key);
        }
    }
}
