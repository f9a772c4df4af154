//! The job that a question is about, whether it is an object or a row of a log.

use quotum_api::Kind;
use quotum_control::{Explanation, WaitReason};
use quotum_engine::WorkloadId;
use quotum_input::Demand;
use quotum_reconcile::{Key, Name};
use quotum_simulator::{JobId, SimulatedCluster};

use crate::job_status::{JobStatus, job_status, played_as, status_once_started, workload_of};

pub enum Subject {
    Object {
        key: Key,
        /// The object that the simulator runs for it. Of a server's replicas, that is the next to start.
        played: Key,
    },
    Row {
        /// The row's workload. Absent if it has ended, or has none.
        id: Option<WorkloadId>,
        demand: Demand,
    },
}

impl Subject {
    pub fn object(cluster: &SimulatedCluster, key: Key) -> Self {
        Self::Object { played: played_as(cluster, &key, workload_of(cluster, &key).as_ref()), key }
    }

    pub fn row(cluster: &SimulatedCluster, index: usize) -> Self {
        let trace = cluster.trace();
        Self::Row {
            id: cluster.row_id(index),
            demand: trace.demands[trace.rows[index].demand as usize].clone(),
        }
    }

    pub fn workload(&self, cluster: &SimulatedCluster) -> Option<Name> {
        match self {
            Self::Object { key, played } => {
                workload_of(cluster, played).or_else(|| workload_of(cluster, key))
            }
            Self::Row { .. } => None,
        }
    }

    pub fn id(&self, cluster: &SimulatedCluster) -> Option<WorkloadId> {
        match self {
            Self::Object { .. } => cluster.control().workloads().id_of(&self.workload(cluster)?),
            Self::Row { id, .. } => id.filter(|it| cluster.name_of(*it).is_some()),
        }
    }

    /// The object that a user would edit to change the job. For pods, that is not their Workload.
    pub fn editable(&self) -> Option<&Key> {
        let Self::Object { key, played } = self else { return None };
        Some(if played.kind == Kind::Workload { key } else { played })
    }

    /// The object to ask about. Once a job's pod is gone, the job stands for the pod that replaces it.
    fn present<'a>(key: &'a Key, played: &'a Key, cluster: &SimulatedCluster) -> &'a Key {
        if cluster.has(key) || cluster.refusal(key).is_some() || played.kind == Kind::Workload {
            key
        } else {
            played
        }
    }

    pub fn exists(&self, cluster: &SimulatedCluster) -> bool {
        match self {
            Self::Object { key, played } => cluster.has(Self::present(key, played, cluster)),
            Self::Row { .. } => self.id(cluster).is_some(),
        }
    }

    /// Whether the job runs, or has run to its end.
    pub fn has_started(&self, cluster: &SimulatedCluster) -> bool {
        match self {
            Self::Object { key, played } => {
                self.exists(cluster)
                    && status_once_started(cluster, Self::present(key, played, cluster), played)
                        .is_some()
            }
            Self::Row { id, .. } => id.is_some_and(|it| cluster.is_row_running(it)),
        }
    }

    pub fn status(&self, cluster: &mut SimulatedCluster) -> JobStatus {
        match (self, self.id(cluster)) {
            (Self::Object { key, played }, _) => {
                job_status(cluster, Self::present(key, played, cluster))
            }
            (Self::Row { .. }, None) => JobStatus::Finished,
            (Self::Row { .. }, Some(id)) if cluster.is_row_running(id) => JobStatus::Running,
            (Self::Row { .. }, Some(id)) => {
                JobStatus::Waiting((cluster.why_waiting(&JobId::Row(id), Some(id))).unwrap_or_else(
                    || Explanation::new(WaitReason::NotStarted, "it has yet to start"),
                ))
            }
        }
    }
}
