//! The order in which one queue's workloads wait.
//!
//! Workloads of one shape and priority stand or fall together, so they are parked and woken as a
//! group. A wake-up then costs the number of different requests, not the length of the backlog.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::{Second, Shape, WorkloadId};

/// Sorts in the order of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub priority: Reverse<i32>,
    pub queued_at: Second,
    pub id: WorkloadId,
}

type Likeness = (Shape, Reverse<i32>);

#[derive(Clone, Default)]
struct Group {
    members: BTreeSet<Place>,
    parked: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Line {
    groups: HashMap<Likeness, Group>,
    /// The first member of each group, by whether the group may be tried.
    ready: BTreeMap<Place, Shape>,
    parked: BTreeMap<Place, Shape>,
    /// Parked for a reason of their own, which says nothing about their look-alikes.
    benched: BTreeMap<Place, Shape>,
    /// The last to preempt. It goes first, so that nobody behind it takes the room it cleared.
    pinned: Option<(Place, Shape)>,
    len: usize,
}

impl Line {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn head(&self) -> Option<(Place, &Shape)> {
        let pinned = self.pinned.as_ref().filter(|(place, shape)| !self.is_parked(*place, shape));
        let first = pinned.map(|(place, shape)| (place, shape)).or(self.ready.first_key_value());
        first.map(|(place, shape)| (*place, shape))
    }

    pub fn is_parked(&self, place: Place, shape: &Shape) -> bool {
        self.groups.get(&(shape.clone(), place.priority)).is_none_or(|group| group.parked)
            || self.benched.contains_key(&place)
    }

    /// It shares the fate of its look-alikes, and without any starts out `parked` or ready.
    pub fn join(&mut self, place: Place, shape: &Shape, parked: bool) {
        self.len += 1;
        self.edit(place, shape, |group| {
            group.parked |= parked && group.members.is_empty();
            group.members.insert(place);
        });
    }

    pub fn leave(&mut self, place: Place, shape: &Shape) {
        self.len -= 1;
        self.pinned.take_if(|(pinned, _)| *pinned == place);
        if self.benched.remove(&place).is_none() {
            self.edit(place, shape, |group| _ = group.members.remove(&place));
        }
    }

    pub fn pin(&mut self, place: Place, shape: &Shape) {
        self.pinned = Some((place, shape.clone()));
    }

    pub fn unpin(&mut self) {
        self.pinned = None;
    }

    pub fn park_with_look_alikes(&mut self, place: Place, shape: &Shape) {
        self.edit(place, shape, |group| group.parked = true);
    }

    pub fn wake_with_look_alikes(&mut self, place: Place, shape: &Shape) {
        self.edit(place, shape, |group| group.parked = false);
    }

    pub fn park_alone(&mut self, place: Place, shape: &Shape) {
        self.edit(place, shape, |group| _ = group.members.remove(&place));
        self.benched.insert(place, shape.clone());
    }

    /// Makes everyone ready. Returns whether anyone was not.
    pub fn wake(&mut self) -> bool {
        let any = !self.parked.is_empty() || !self.benched.is_empty();
        while let Some((place, shape)) = self.parked.pop_first() {
            if let Some(group) = self.groups.get_mut(&(shape.clone(), place.priority)) {
                group.parked = false;
            }
            self.ready.insert(place, shape);
        }
        while let Some((place, shape)) = self.benched.pop_first() {
            self.edit(place, &shape, |group| _ = group.members.insert(place));
        }
        any
    }

    /// Everyone, parked or not, in the order of service.
    pub fn in_order(&self) -> Vec<WorkloadId> {
        let mut places: Vec<Place> = self.benched.keys().copied().collect();
        for (first, shape) in self.ready.iter().chain(&self.parked) {
            places.extend(&self.groups[&(shape.clone(), first.priority)].members);
        }
        let pinned = self.pinned.as_ref().map(|(place, _)| *place);
        places.sort_unstable_by_key(|place| (Some(*place) != pinned, *place));
        places.into_iter().map(|place| place.id).collect()
    }

    /// Changes a group, and keeps its entry in `ready` or `parked` true to it.
    fn edit(&mut self, member: Place, shape: &Shape, change: impl FnOnce(&mut Group)) {
        let likeness = (shape.clone(), member.priority);
        let group = self.groups.entry(likeness.clone()).or_default();
        let lead = |group: &Group| group.members.first().map(|first| (*first, group.parked));
        let before = lead(group);
        change(group);
        let after = lead(group);
        if after.is_none() {
            self.groups.remove(&likeness);
        }
        if before == after {
            return;
        }
        if let Some((first, parked)) = before {
            if parked { &mut self.parked } else { &mut self.ready }.remove(&first);
        }
        if let Some((first, parked)) = after {
            if parked { &mut self.parked } else { &mut self.ready }.insert(first, likeness.0);
        }
    }
}
