//! What GPU time is charged to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quotum_reconcile::Name;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Millis;

/// The names under which GPU time is recorded. A name is empty if there is none, or it is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Account {
    /// The ClusterQueue, which is empty for pods in no queue.
    pub queue: Arc<str>,
    /// The queue's own cohort. The [`Meter`](crate::Meter) fills it in.
    pub cohort: Arc<str>,
    /// The cohorts above that one, nearest first and with spaces between them. They are filled in with it.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub ancestors: Arc<str>,
    pub namespace: Arc<str>,
    pub user: Arc<str>,
    pub flavor: Arc<str>,
    pub model: Arc<str>,
    pub labels: BTreeMap<Arc<str>, Arc<str>>,
}

impl Account {
    pub fn is_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    /// The model, for which the flavor stands if it is not known.
    pub fn model_or_flavor(&self) -> &str {
        if self.model.is_empty() { &self.flavor } else { &self.model }
    }

    /// The names in which two accounts of one job differ, such as `model` or `label:cost-centre`.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let names = [
            ("queue", self.queue != other.queue),
            ("cohort", self.cohort != other.cohort),
            ("user", self.user != other.user),
            ("flavor", self.flavor != other.flavor),
            ("model", self.model_or_flavor() != other.model_or_flavor()),
        ];
        let names = names.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name.into());
        let keys: BTreeSet<_> = self.labels.keys().chain(other.labels.keys()).collect();
        let keys = keys.into_iter().filter(|it| self.labels.get(*it) != other.labels.get(*it));
        names.chain(keys.map(|it| format!("label:{it}"))).collect()
    }
}

/// What tells one job from another, also after a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u64);

impl JobId {
    pub fn of_workload(name: &Name) -> Self {
        Self(digest(&[&name.namespace, &name.name]))
    }

    /// The id of a simulated pod in no queue.
    pub fn of_pod(name: &Name) -> Self {
        Self(digest(&[&name.namespace, &name.name, "pod"]))
    }

    /// The id of a row of a trace, in a run with this start.
    pub fn of_row(start: Millis, index: usize) -> Self {
        Self(digest(&[&start.0.to_string(), &index.to_string(), "row"]))
    }
}

/// A number that stands for some texts in every release. It has 53 bits, so that any reader of JSON keeps it exact.
pub(crate) fn digest(texts: &[&str]) -> u64 {
    let hash = texts.iter().fold(Sha256::new(), |hash, it| hash.chain_update(it).chain_update("/"));
    hash.finalize().iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte)) >> 11
}
