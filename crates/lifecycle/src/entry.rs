//! What the lifecycle keeps of each workload.

use std::ops::{Index, IndexMut};

use quotum_engine::{Second, Shape, WorkloadId};

use crate::counts::Counted;
use crate::node_replacement::LostNodes;
use crate::{
    BudgetHold, Eviction, LocalQueueId, NodeReplacement, NotQueuedReason, RunSpec, Status,
};

/// Who carries out a workload's transitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeper {
    /// The admission reconciler, which writes them to a Workload.
    Object,
    /// The simulator, which applies them to a row of a trace at once.
    Row,
}

/// What a workload asks for, and what its keeper knows of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    /// The workload's LocalQueue. Absent if no LocalQueue has ever had the name that it gives.
    pub local_queue: Option<LocalQueueId>,
    /// What the workload asks for. The shape has to be in the group that [`crate::Queues::group_of`] gives.
    pub shape: Shape,
    pub priority: i32,
    pub created: Second,
    pub active: bool,
    pub is_deleting: bool,
    pub max_execution_seconds: Option<i32>,
    /// What else the job says of its runs. See [`RunSpec::boxed`].
    pub run: Option<Box<RunSpec>>,
    /// A reason to keep the workload out of its queue that only the keeper can know.
    pub held_back: Option<Box<NotQueuedReason>>,
    /// The workload still has pods to start again after an eviction.
    pub outlasts_eviction: bool,
    /// The workload could not be made to stop, so preemptors look elsewhere.
    pub is_unstoppable: bool,
    /// The workload's reservation cannot be written, and is not to be tried again for now.
    pub postpones_reservation: bool,
    /// A write may have given the workload quota that its status does not show yet.
    pub is_in_doubt: bool,
}

impl Spec {
    pub fn new(
        local_queue: Option<LocalQueueId>,
        shape: Shape,
        priority: i32,
        created: Second,
    ) -> Self {
        Self {
            local_queue,
            shape,
            priority,
            created,
            active: true,
            is_deleting: false,
            max_execution_seconds: None,
            run: None,
            held_back: None,
            outlasts_eviction: true,
            is_unstoppable: false,
            postpones_reservation: false,
            is_in_doubt: false,
        }
    }

    #[inline]
    pub fn run(&self) -> RunSpec {
        self.run.as_deref().copied().unwrap_or_default()
    }
}

/// Decisions that the status does not show yet. The engine has already acted on them.
#[derive(Clone, Default)]
pub(crate) struct Unwritten {
    /// The shape for which the engine has reserved quota.
    pub reservation: Option<Shape>,
    pub eviction: Option<Box<Eviction>>,
    pub node_replacement: Option<Box<NodeReplacement>>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub id: WorkloadId,
    pub keeper: Keeper,
    pub spec: Spec,
    pub status: Status,
    pub unwritten: Unwritten,
    pub counted: Option<Counted>,
    pub lost_nodes: Option<Box<LostNodes>>,
    pub budget_hold: Option<BudgetHold>,
    /// The workload holds quota and its pods are not ready, which blocks admission under `blockAdmission`.
    pub blocks_admission: bool,
}

impl Entry {
    pub fn new(id: WorkloadId, keeper: Keeper, spec: Spec, status: Status) -> Self {
        let (unwritten, counted, lost_nodes, budget_hold, blocks_admission) = Default::default();
        Self {
            id,
            keeper,
            spec,
            status,
            unwritten,
            counted,
            lost_nodes,
            budget_hold,
            blocks_admission,
        }
    }
}

/// The entries, each at the index of its id. They are boxed, or the list would need twice their memory when it grows.
#[derive(Clone, Default)]
pub(crate) struct Entries(Vec<Option<Box<Entry>>>);

impl Entries {
    pub fn insert(&mut self, entry: Entry) {
        let index = entry.id.index();
        if self.0.len() <= index {
            self.0.resize_with(index + 1, || None);
        }
        debug_assert!(self.0[index].is_none(), "the engine gave out an index that is in use");
        self.0[index] = Some(Box::new(entry));
    }

    pub fn remove(&mut self, id: WorkloadId) {
        self.0[id.index()] = None;
    }

    pub fn get(&self, id: WorkloadId) -> Option<&Entry> {
        self.0.get(id.index())?.as_deref().filter(|it| it.id == id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().filter_map(Option::as_deref)
    }
}

const REMOVED: &str = "a keeper must forget the id of a workload that it removes";

impl Index<WorkloadId> for Entries {
    type Output = Entry;

    fn index(&self, id: WorkloadId) -> &Entry {
        self.get(id).expect(REMOVED)
    }
}

impl IndexMut<WorkloadId> for Entries {
    fn index_mut(&mut self, id: WorkloadId) -> &mut Entry {
        self.0[id.index()].as_deref_mut().filter(|it| it.id == id).expect(REMOVED)
    }
}
