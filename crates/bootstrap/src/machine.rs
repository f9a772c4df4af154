//! What a Node has to offer.

use std::collections::BTreeMap;
use std::fmt;

use quotum_api::platform::names::{AMD_GPU, NVIDIA_GPU};

use crate::Settings;

/// Amounts by resource, in thousandths. None is zero.
pub type Amounts = BTreeMap<String, i128>;

/// The taints that repeat what a Node's conditions and spec say, and lag behind them.
const ECHOES: [&str; 3] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/unschedulable",
];

/// A taint that keeps pods off a Node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Taint {
    pub key: String,
    pub value: String,
}

impl Taint {
    pub fn is_echo(&self) -> bool {
        ECHOES.contains(&&*self.key)
    }

    /// Whether the taint only reserves the Node for pods that use its GPUs.
    pub(crate) fn guards_gpus(&self) -> bool {
        [NVIDIA_GPU, AMD_GPU].contains(&&*self.key) || self.value == "gpu"
    }
}

/// Why a Node can take no work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unfit {
    NotReady,
    Cordoned,
    Tainted(String),
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotReady => f.write_str("not ready"),
            Self::Cordoned => f.write_str("cordoned"),
            Self::Tainted(key) => write!(f, "tainted {key}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    /// The Node's labels for which [`Machine::reads_label`] is true.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub allocatable: Amounts,
    pub is_ready: bool,
    pub is_cordoned: bool,
}

/// A Node, and what DaemonSets take of it.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub machine: &'a Machine,
    pub taken: &'a Amounts,
}

impl Offer<'_> {
    pub(crate) fn amount(&self, resource: &str) -> i128 {
        let of = |amounts: &Amounts| amounts.get(resource).copied().unwrap_or(0);
        (of(&self.machine.allocatable) - of(self.taken)).max(0)
    }
}

impl Machine {
    pub fn reads_label(key: &str) -> bool {
        crate::flavors::reads_label(key)
    }

    pub fn unfit(&self, settings: &Settings) -> Option<Unfit> {
        let bars = |it: &&Taint| !it.guards_gpus() && !settings.tolerate.contains(&it.key);
        match self.taints.iter().find(bars) {
            _ if !self.is_ready => Some(Unfit::NotReady),
            _ if self.is_cordoned => Some(Unfit::Cordoned),
            taint => taint.map(|it| Unfit::Tainted(it.key.clone())),
        }
    }

    /// The machine to count in place of `self`, with whatever it has lost since `earlier` restored, until that loss has
    /// lasted. Absent if it has lost nothing.
    pub fn made_good(&self, earlier: &Machine, settings: &Settings) -> Option<Machine> {
        match (earlier.unfit(settings), self.unfit(settings)) {
            (Some(_), _) => None,
            (None, Some(_)) => Some(earlier.clone()),
            (None, None) => {
                let mut both = self.clone();
                for (resource, had) in &earlier.allocatable {
                    let has = both.allocatable.entry(resource.clone()).or_default();
                    *has = (*has).max(*had);
                }
                for (key, value) in &earlier.labels {
                    both.labels.entry(key.clone()).or_insert_with(|| value.clone());
                }
                (both != *self).then_some(both)
            }
        }
    }
}
