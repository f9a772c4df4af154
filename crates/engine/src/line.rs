//! The order in which one queue's workloads wait.
//!
//! Workloads of one shape and priority stand or fall together, so they are parked and woken as a
//! group. A wake-up then costs the number of different requests, not the length of the backlog.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::{Amount, FlavorId, ResourceId, Second, Shape, WorkloadId};

/// Sorts in the order of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub priority: Reverse<i32>,
    pub queued_at: Second,
    pub id: WorkloadId,
}

type Likeness = (Shape, Reverse<i32>);

/// The first member of each of several groups.
type Firsts = BTreeMap<Place, Shape>;

/// At least this much of a resource, in any one of these flavors.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Need {
    pub resource: ResourceId,
    pub amount: Amount,
    pub flavors: SmallVec<[FlavorId; 4]>,
}

#[derive(Clone, Default, PartialEq)]
enum Rest {
    #[default]
    Ready,
    Parked,
    /// Parked and woken with every group that has the same need.
    Filed(Box<Need>),
}

#[derive(Clone, Default)]
struct Group {
    members: BTreeSet<Place>,
    rest: Rest,
}

#[derive(Clone, Default)]
struct File {
    firsts: Firsts,
    is_open: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Line {
    groups: HashMap<Likeness, Group>,
    ready: Firsts,
    parked: Firsts,
    files: BTreeMap<Need, File>,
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

    /// How many groups there are.
    pub fn variety(&self) -> usize {
        self.groups.len()
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty() || self.files.values().any(|file| file.is_open)
    }

    pub fn head(&self) -> Option<(Place, &Shape)> {
        let pinned = self.pinned.as_ref().filter(|(place, shape)| !self.is_parked(*place, shape));
        let first = pinned.map(|(place, shape)| (place, shape)).or_else(|| {
            let open = self.files.values().filter(|file| file.is_open).map(|file| &file.firsts);
            let firsts = open.chain([&self.ready]).filter_map(Firsts::first_key_value);
            firsts.min_by_key(|(place, _)| **place)
        });
        first.map(|(place, shape)| (*place, shape))
    }

    /// The first of each group that is not parked.
    pub fn ready(&self) -> impl Iterator<Item = (Place, &Shape)> {
        let open = self.files.values().filter(|file| file.is_open).map(|file| &file.firsts);
        open.chain([&self.ready]).flatten().map(|(place, shape)| (*place, shape))
    }

    /// The one at this place if it is parked alone, or else the first of its look-alikes.
    pub fn first_like(&self, place: Place, shape: &Shape) -> Option<Place> {
        let first = || self.groups.get(&(shape.clone(), place.priority))?.members.first().copied();
        (self.benched.get(&place) == Some(shape)).then_some(place).or_else(first)
    }

    pub fn is_parked(&self, place: Place, shape: &Shape) -> bool {
        let is_resting = |group: &Group| match &group.rest {
            Rest::Ready => false,
            Rest::Parked => true,
            Rest::Filed(need) => !self.files[need].is_open,
        };
        self.groups.get(&(shape.clone(), place.priority)).is_none_or(is_resting)
            || self.benched.contains_key(&place)
    }

    /// It shares the fate of its look-alikes, and without any starts out `parked` or ready.
    pub fn join(&mut self, place: Place, shape: &Shape, parked: bool) {
        self.len += 1;
        self.edit(place, shape, |group| {
            if parked && group.members.is_empty() {
                group.rest = Rest::Parked;
            }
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
        self.edit(place, shape, |group| group.rest = Rest::Parked);
    }

    /// The head cannot get this, so nobody behind it can who needs the same.
    pub fn file_under(&mut self, need: Need, place: Place, shape: &Shape) {
        // The pinned one is tried out of turn, so it speaks for nobody else.
        if self.is_pinned(place) {
            return self.park_with_look_alikes(place, shape);
        }
        self.edit(place, shape, |group| group.rest = Rest::Filed(Box::new(need.clone())));
        self.files.entry(need).and_modify(|file| file.is_open = false);
    }

    /// Needs name flavors, so they go stale when a queue or a flavor is edited.
    pub fn empty_files(&mut self) {
        let filed: Vec<_> = self.files.values().flat_map(|file| file.firsts.clone()).collect();
        filed.iter().for_each(|(place, shape)| self.park_with_look_alikes(*place, shape));
    }

    pub fn wake_with_look_alikes(&mut self, place: Place, shape: &Shape) {
        let was_benched = self.benched.remove(&place).is_some();
        self.edit(place, shape, |group| {
            group.members.extend(was_benched.then_some(place));
            group.rest = Rest::Ready;
        });
    }

    pub fn park_alone(&mut self, place: Place, shape: &Shape) {
        self.edit(place, shape, |group| _ = group.members.remove(&place));
        self.benched.insert(place, shape.clone());
    }

    /// Makes everyone ready. Returns whether anyone was not.
    pub fn wake(&mut self) -> bool {
        let mut any = !self.parked.is_empty() || !self.benched.is_empty();
        for file in self.files.values_mut() {
            any |= !std::mem::replace(&mut file.is_open, true);
        }
        while let Some((place, shape)) = self.parked.pop_first() {
            if let Some(group) = self.groups.get_mut(&(shape.clone(), place.priority)) {
                group.rest = Rest::Ready;
            }
            self.ready.insert(place, shape);
        }
        while let Some((place, shape)) = self.benched.pop_first() {
            self.edit(place, &shape, |group| _ = group.members.insert(place));
        }
        any
    }

    /// Everyone, parked or not.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        let filed = self.files.values().flat_map(|file| &file.firsts);
        let groups = self.ready.iter().chain(&self.parked).chain(filed);
        let members = groups
            .flat_map(|(first, shape)| &self.groups[&(shape.clone(), first.priority)].members);
        members.chain(self.benched.keys()).copied()
    }

    pub fn is_pinned(&self, place: Place) -> bool {
        self.pinned.as_ref().is_some_and(|(pinned, _)| *pinned == place)
    }

    /// Changes a group, and keeps its entry in `ready`, `parked` or a file true to it.
    fn edit(&mut self, member: Place, shape: &Shape, change: impl FnOnce(&mut Group)) {
        let likeness = (shape.clone(), member.priority);
        let group = self.groups.entry(likeness.clone()).or_default();
        let lead = |group: &Group| group.members.first().map(|first| (*first, group.rest.clone()));
        let before = lead(group);
        change(group);
        let after = lead(group);
        if after.is_none() {
            self.groups.remove(&likeness);
        }
        if before == after {
            return;
        }
        if let Some((first, rest)) = &before {
            self.firsts(rest).remove(first);
        }
        if let Some((first, rest)) = &after {
            self.firsts(rest).insert(*first, likeness.0);
        }
        if let Some((_, Rest::Filed(need))) = before
            && self.files[&need].firsts.is_empty()
        {
            self.files.remove(&need);
        }
    }

    fn firsts(&mut self, rest: &Rest) -> &mut Firsts {
        match rest {
            Rest::Ready => &mut self.ready,
            Rest::Parked => &mut self.parked,
            Rest::Filed(need) => &mut self.files.entry(Need::clone(need)).or_default().firsts,
        }
    }
}
