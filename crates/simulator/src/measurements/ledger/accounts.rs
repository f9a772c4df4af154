//! The names under which a simulated job's GPU time is recorded.

use std::collections::BTreeMap;
use std::sync::Arc;

use quotum_api::Kind;
use quotum_api::annotations::CREATED_BY;
use quotum_control::Control;
use quotum_engine::{FlavorId, WorkloadId};
use quotum_input::QueueRef;
use quotum_ledger::{Account, JobId, Millis};
use quotum_reconcile::{Key, Name};

use super::Instant;

/// How many owners are followed, since manifests can make a cycle of them.
const MAX_DEPTH: usize = 8;

type Labels = BTreeMap<Arc<str>, Arc<str>>;

/// What a job itself says about whose it is.
#[derive(Clone)]
pub(super) struct Submitter {
    pub job: JobId,
    namespace: Arc<str>,
    user: Arc<str>,
    labels: Labels,
}

impl Submitter {
    pub fn of(id: WorkloadId, instant: Instant) -> Option<Self> {
        if let Some(name) = instant.control.workloads().name_of(id) {
            return Some(Self::of_object(&name.key(Kind::Workload), instant));
        }
        let (index, trace) = (instant.rows.index_of(id)?, instant.rows.trace());
        let row = &trace.rows[index];
        let namespace = match &trace.queues[row.queue as usize] {
            QueueRef::Local { namespace, .. } => namespace,
            QueueRef::Cluster(_) => "",
        };
        Some(Self {
            job: JobId::of_row(Millis::of(instant.clock.start), index),
            namespace: namespace.into(),
            user: trace.user(row).unwrap_or_default().into(),
            labels: Labels::new(),
        })
    }

    /// The submitter of a Workload or a pod, from the objects that own it.
    pub fn of_object(key: &Key, instant: Instant) -> Self {
        let above = |key: &&Key| instant.store.owners_of(key).next();
        let chain: Vec<_> = std::iter::successors(Some(key), above).take(MAX_DEPTH).collect();
        let user = chain.iter().filter(|it| it.kind != Kind::Workload).find_map(|key| {
            instant.store.get_without_status(key)?["metadata"]["annotations"][CREATED_BY].as_str()
        });
        Self {
            job: JobId::of_workload(&key.name),
            namespace: key.name.namespace.clone(),
            user: user.unwrap_or_default().into(),
            labels: chain.into_iter().flat_map(|it| labels_of(it, instant)).collect(),
        }
    }
}

/// The account of a job on a queue, a flavor and a model. As on a cluster, the labels of the namespace count first,
/// then those of the queue, and then the job's.
pub(super) fn account(
    Submitter { namespace, user, labels, .. }: &Submitter,
    [queue, flavor, model]: [&str; 3],
    instant: Instant,
) -> Arc<Account> {
    let mut labels = labels.clone();
    if !instant.control.configuration().quotum.ledger.labels.is_empty() {
        labels.extend(labels_of(&Name::global(queue).key(Kind::ClusterQueue), instant));
        labels.extend(labels_of(&Name::global(namespace).key(Kind::Namespace), instant));
    }
    Arc::new(Account {
        queue: queue.into(),
        namespace: namespace.clone(),
        user: user.clone(),
        flavor: flavor.into(),
        model: model.into(),
        labels,
        ..Account::default()
    })
}

/// A flavor's model, which is empty if it is not known.
pub(super) fn model_of(flavor: FlavorId, control: &Control) -> String {
    control.limits().model_of(&control.capacity().flavor_spec(flavor).labels).unwrap_or_default()
}

fn labels_of(key: &Key, instant: Instant) -> Labels {
    let keys = instant.control.configuration().quotum.ledger.labels.iter();
    let found = keys.filter_map(|name| {
        let value = instant.store.get_without_status(key)?["metadata"]["labels"][name].as_str()?;
        (!value.is_empty()).then(|| (name.as_str().into(), value.into()))
    });
    found.collect()
}
