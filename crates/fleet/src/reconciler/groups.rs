//! The admitted groups of racks, and the Nodes that wait for a slot in each.

use std::collections::BTreeSet;
use std::ops::Index;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use quotum_reconcile::Name;

use super::racks::fingerprint;
use crate::labels::{self, Labels};
use crate::{Group, Plan};

/// A group of racks that the plan has admitted.
#[derive(Clone)]
pub(super) struct GroupState {
    pub group: Arc<Group>,
    pub inventory: Name,
    /// The labels that describe the hardware of a bound Node.
    pub labels: Labels,
    /// The names of its racks, by index.
    pub racks: Vec<Name>,
    /// The fingerprints of the racks that have been rendered, by index. Rendering is slow.
    fingerprints: HashMap<i32, u64>,
    /// The racks that may have a free slot.
    vacant: BTreeSet<i32>,
    /// The unbound Nodes that match this group alone, oldest first.
    waiting: BTreeSet<(Timestamp, Name)>,
}

/// Where a rack is in the plan.
#[derive(Clone, Copy)]
pub(super) struct RackLocation {
    pub group: usize,
    pub index: i32,
}

impl GroupState {
    fn new(group: &Arc<Group>) -> Self {
        Self {
            group: group.clone(),
            inventory: Name::global(&group.inventory.name),
            labels: labels::of(group),
            racks: (0..group.racks).map(|index| Name::global(&group.rack_name(index))).collect(),
            fingerprints: HashMap::default(),
            vacant: (0..group.racks).collect(),
            waiting: BTreeSet::new(),
        }
    }

    pub fn waiting_count(&self) -> usize {
        self.waiting.len()
    }

    /// The oldest waiting Node, and the first rack that may have a slot for it.
    pub fn next_candidate(&self) -> Option<(Name, Name)> {
        let ((_, node), index) = (self.waiting.first()?, self.vacant.first()?);
        Some((node.clone(), self.racks[*index as usize].clone()))
    }
}

/// The admitted groups. A set of them is written as a bit mask of their positions.
#[derive(Clone, Default)]
pub(super) struct Groups {
    all: Vec<GroupState>,
    /// The racks that are to exist.
    locations: HashMap<Name, RackLocation>,
}

impl Index<usize> for Groups {
    type Output = GroupState;

    fn index(&self, position: usize) -> &GroupState {
        &self.all[position]
    }
}

impl Groups {
    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &GroupState> {
        self.all.iter()
    }

    pub fn locate(&self, rack: &Name) -> Option<RackLocation> {
        self.locations.get(rack).copied()
    }

    /// Replaces the groups with those of a new plan. Their lists of waiting Nodes start empty.
    pub fn rebuild(&mut self, plan: &Plan) {
        let mut old = std::mem::take(&mut self.all);
        for group in plan.values().flat_map(|inventory| inventory.admitted_groups()) {
            let same = old.iter().position(|it| it.group == *group).map(|at| old.swap_remove(at));
            let state = same.unwrap_or_else(|| GroupState::new(group));
            self.all.push(GroupState { waiting: BTreeSet::new(), ..state });
        }
        self.locations.clear();
        for (group, state) in self.all.iter().enumerate() {
            for (name, index) in state.racks.iter().zip(0..) {
                self.locations.insert(name.clone(), RackLocation { group, index });
            }
        }
    }

    /// Moves a Node from the waiting list of one group to that of another.
    pub fn move_waiting(
        &mut self,
        node: (Timestamp, Name),
        from: Option<usize>,
        to: Option<usize>,
    ) {
        if let Some(group) = from {
            self.all[group].waiting.remove(&node);
        }
        if let Some(group) = to {
            self.all[group].waiting.insert(node);
        }
    }

    /// Notes whether a rack may have a free slot.
    pub fn set_vacant(&mut self, rack: &Name, is_vacant: bool) {
        let Some(RackLocation { group, index }) = self.locate(rack) else { return };
        if is_vacant {
            self.all[group].vacant.insert(index);
        } else {
            self.all[group].vacant.remove(&index);
        }
    }

    /// The fingerprint of the spec that a rack should have.
    pub fn fingerprint(&mut self, RackLocation { group, index }: RackLocation) -> u64 {
        let GroupState { group, fingerprints, .. } = &mut self.all[group];
        *fingerprints.entry(index).or_insert_with(|| fingerprint(&group.render(index)))
    }

    /// Stores a rack's fingerprint when the caller has just rendered the rack, which saves rendering it again.
    pub fn set_fingerprint(
        &mut self,
        RackLocation { group, index }: RackLocation,
        fingerprint: u64,
    ) {
        self.all[group].fingerprints.insert(index, fingerprint);
    }
}
