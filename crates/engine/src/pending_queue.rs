//! The order in which one queue's workloads wait.
//!
//! Workloads of one shape and priority form an *equivalence class*: if one cannot start, none can.
//! A class becomes inadmissible and is retried as a whole, so a retry costs the number of different
//! requests, not the length of the backlog.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::{Amount, FlavorId, ResourceId, Second, Shape, Workload, WorkloadId};

/// A pending workload's rank in its queue. Keys sort in the order of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueKey {
    pub priority: Reverse<i32>,
    pub queued_at: Second,
    pub id: WorkloadId,
}

impl QueueKey {
    pub fn new(id: WorkloadId, workload: &Workload) -> Self {
        Self { priority: Reverse(workload.priority), queued_at: workload.queued_at, id }
    }
}

/// What the members of an equivalence class have in common.
type ClassKey = (Shape, Reverse<i32>);

/// The first member of each of several classes.
type Firsts = BTreeMap<QueueKey, Shape>;

/// A need for at least this much of a resource, in any one of these flavors.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Need {
    pub resource: ResourceId,
    pub amount: Amount,
    pub flavors: SmallVec<[FlavorId; 4]>,
}

#[derive(Clone, Default, PartialEq)]
enum ClassState {
    #[default]
    Ready,
    Inadmissible,
    /// The class is inadmissible and retried with every class that has the same need.
    InBucket(Box<Need>),
}

#[derive(Clone, Default)]
struct EquivalenceClass {
    members: BTreeSet<QueueKey>,
    state: ClassState,
}

#[derive(Clone, Default)]
struct NeedBucket {
    firsts: Firsts,
    is_open: bool,
}

#[derive(Clone, Default)]
pub(crate) struct PendingQueue {
    classes: HashMap<ClassKey, EquivalenceClass>,
    ready: Firsts,
    inadmissible: Firsts,
    buckets: BTreeMap<Need, NeedBucket>,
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

    /// The number of equivalence classes.
    pub fn class_count(&self) -> usize {
        self.classes.len()
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty() || self.buckets.values().any(|bucket| bucket.is_open)
    }

    pub fn head(&self) -> Option<(QueueKey, &Shape)> {
        let sticky = self.sticky.as_ref().filter(|(key, shape)| !self.is_inadmissible(*key, shape));
        let first = sticky.map(|(key, shape)| (key, shape)).or_else(|| {
            let open =
                self.buckets.values().filter(|bucket| bucket.is_open).map(|bucket| &bucket.firsts);
            let firsts = open.chain([&self.ready]).filter_map(Firsts::first_key_value);
            firsts.min_by_key(|(key, _)| **key)
        });
        first.map(|(key, shape)| (*key, shape))
    }

    /// The first member of each class that is ready.
    pub fn ready(&self) -> impl Iterator<Item = (QueueKey, &Shape)> {
        let open =
            self.buckets.values().filter(|bucket| bucket.is_open).map(|bucket| &bucket.firsts);
        open.chain([&self.ready]).flatten().map(|(key, shape)| (*key, shape))
    }

    /// This key if its workload is inadmissible for a reason of its own, or else the first key of its class.
    pub fn first_of_class(&self, key: QueueKey, shape: &Shape) -> Option<QueueKey> {
        let first = || self.classes.get(&(shape.clone(), key.priority))?.members.first().copied();
        (self.inadmissible_alone.get(&key) == Some(shape)).then_some(key).or_else(first)
    }

    pub fn is_inadmissible(&self, key: QueueKey, shape: &Shape) -> bool {
        let is_waiting = |class: &EquivalenceClass| match &class.state {
            ClassState::Ready => false,
            ClassState::Inadmissible => true,
            ClassState::InBucket(need) => !self.buckets[need].is_open,
        };
        self.classes.get(&(shape.clone(), key.priority)).is_none_or(is_waiting)
            || self.inadmissible_alone.contains_key(&key)
    }

    pub fn is_inadmissible_alone(&self, key: QueueKey) -> bool {
        self.inadmissible_alone.contains_key(&key)
    }

    /// Adds a workload in the state of its class. A new class starts out `inadmissible` or ready.
    pub fn join(&mut self, key: QueueKey, shape: &Shape, inadmissible: bool) {
        self.len += 1;
        self.edit(key, shape, |class| {
            if inadmissible && class.members.is_empty() {
                class.state = ClassState::Inadmissible;
            }
            class.members.insert(key);
        });
    }

    pub fn leave(&mut self, key: QueueKey, shape: &Shape) {
        self.len -= 1;
        self.sticky.take_if(|(sticky, _)| *sticky == key);
        if self.inadmissible_alone.remove(&key).is_none() {
            self.edit(key, shape, |class| {
                let was_member = class.members.remove(&key);
                debug_assert!(was_member, "a pending workload is in its class");
            });
        }
    }

    pub fn make_sticky(&mut self, key: QueueKey, shape: &Shape) {
        self.sticky = Some((key, shape.clone()));
    }

    pub fn clear_sticky(&mut self) {
        self.sticky = None;
    }

    pub fn mark_class_inadmissible(&mut self, key: QueueKey, shape: &Shape) {
        self.edit(key, shape, |class| class.state = ClassState::Inadmissible);
    }

    /// Makes the head's class inadmissible, and with it every class that has the same need.
    pub fn put_in_bucket(&mut self, need: Need, key: QueueKey, shape: &Shape) {
        // The sticky workload is tried out of order, so its failure says nothing of the others.
        if self.is_sticky(key) {
            return self.mark_class_inadmissible(key, shape);
        }
        self.edit(key, shape, |class| class.state = ClassState::InBucket(Box::new(need.clone())));
        self.buckets.entry(need).and_modify(|bucket| bucket.is_open = false);
    }

    /// Takes every class out of its bucket. Needs name flavors, so they go stale when a queue or a
    /// flavor is edited.
    pub fn empty_buckets(&mut self) {
        let in_buckets: Vec<_> =
            self.buckets.values().flat_map(|bucket| bucket.firsts.clone()).collect();
        for (key, shape) in &in_buckets {
            self.mark_class_inadmissible(*key, shape);
        }
    }

    pub fn retry_class(&mut self, key: QueueKey, shape: &Shape) {
        let was_alone = self.inadmissible_alone.remove(&key).is_some();
        self.edit(key, shape, |class| {
            if was_alone {
                class.members.insert(key);
            }
            class.state = ClassState::Ready;
        });
    }

    pub fn mark_inadmissible_alone(&mut self, key: QueueKey, shape: &Shape) {
        self.edit(key, shape, |class| _ = class.members.remove(&key));
        self.inadmissible_alone.insert(key, shape.clone());
    }

    /// Makes everyone ready. Returns whether anyone was not.
    pub fn retry(&mut self) -> bool {
        let mut any = !self.inadmissible.is_empty() || !self.inadmissible_alone.is_empty();
        for bucket in self.buckets.values_mut() {
            any |= !std::mem::replace(&mut bucket.is_open, true);
        }
        while let Some((key, shape)) = self.inadmissible.pop_first() {
            if let Some(class) = self.classes.get_mut(&(shape.clone(), key.priority)) {
                class.state = ClassState::Ready;
            }
            self.ready.insert(key, shape);
        }
        while let Some((key, shape)) = self.inadmissible_alone.pop_first() {
            self.edit(key, &shape, |class| _ = class.members.insert(key));
        }
        any
    }

    /// The keys of all workloads, inadmissible or not.
    pub fn keys(&self) -> impl Iterator<Item = QueueKey> {
        let in_buckets = self.buckets.values().flat_map(|bucket| &bucket.firsts);
        let classes = self.ready.iter().chain(&self.inadmissible).chain(in_buckets);
        let members = classes
            .flat_map(|(first, shape)| &self.classes[&(shape.clone(), first.priority)].members);
        members.chain(self.inadmissible_alone.keys()).copied()
    }

    pub fn is_sticky(&self, key: QueueKey) -> bool {
        self.sticky.as_ref().is_some_and(|(sticky, _)| *sticky == key)
    }

    /// Changes a class, and keeps its entry in `ready`, `inadmissible` or a bucket true to it.
    fn edit(
        &mut self,
        member: QueueKey,
        shape: &Shape,
        change: impl FnOnce(&mut EquivalenceClass),
    ) {
        let class_key = (shape.clone(), member.priority);
        let class = self.classes.entry(class_key.clone()).or_default();
        let first_and_state = |class: &EquivalenceClass| {
            class.members.first().map(|first| (*first, class.state.clone()))
        };
        let before = first_and_state(class);
        change(class);
        let after = first_and_state(class);
        if after.is_none() {
            self.classes.remove(&class_key);
        }
        if before == after {
            return;
        }
        if let Some((first, state)) = &before {
            self.firsts(state).remove(first);
        }
        if let Some((first, state)) = &after {
            self.firsts(state).insert(*first, class_key.0);
        }
        if let Some((_, ClassState::InBucket(need))) = before
            && self.buckets[&need].firsts.is_empty()
        {
            self.buckets.remove(&need);
        }
    }

    fn firsts(&mut self, state: &ClassState) -> &mut Firsts {
        match state {
            ClassState::Ready => &mut self.ready,
            ClassState::Inadmissible => &mut self.inadmissible,
            ClassState::InBucket(need) => {
                &mut self.buckets.entry(Need::clone(need)).or_default().firsts
            }
        }
    }
}
