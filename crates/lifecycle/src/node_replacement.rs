//! What becomes of a workload that has lost nodes.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use quotum_engine::{Domain, Engine, Placement};

use crate::Eviction;
use crate::entry::Entry;
use crate::settings::Settings;

/// New places for the pods on a workload's lost nodes. The old and the new are both charged until the status shows the
/// replacement.
#[derive(Clone)]
pub struct NodeReplacement {
    /// The old placements, with only the lost domains.
    pub(crate) from: Arc<[Placement]>,
    pub to: Arc<[Placement]>,
    /// The lost hosts, separated by commas.
    pub hosts: String,
    /// When the replacement is carried out. Its room is held from the moment of the decision.
    pub(crate) due: Timestamp,
}

impl NodeReplacement {
    /// The replacement of the `lost` domains of `old`, which leads to the placements `to`. `lost` is sorted.
    fn new(old: &[Placement], lost: &[Domain], to: Arc<[Placement]>, due: Timestamp) -> Self {
        let only_lost = |mut placement: Placement| {
            placement.domains.retain(|(domain, _)| lost.binary_search(domain).is_ok());
            placement
        };
        Self {
            from: old.iter().cloned().map(only_lost).collect(),
            to,
            hosts: list_hosts(lost),
            due,
        }
    }

    /// Whether these placements are the new ones.
    pub(crate) fn is_shown_by(&self, written: &[Placement]) -> bool {
        self.to.iter().all(|new| written.iter().any(|it| it.domains == new.domains))
    }
}

fn list_hosts(domains: &[Domain]) -> String {
    domains.iter().flat_map(Domain::values).collect::<Vec<_>>().join(",")
}

/// How long a lost node is only listed in the Workload, as it is in Kueue, so that alerts can see it.
const GRACE: SignedDuration = SignedDuration::from_secs(1);

/// The hosts that a workload has lost, for as long as it is placed on them.
#[derive(Clone)]
pub(crate) struct LostNodes {
    /// The hosts, sorted.
    pub hosts: Vec<String>,
    /// When the workload is moved or evicted at the earliest.
    pub end_of_grace: Timestamp,
}

pub(crate) enum Recovery {
    Replace(NodeReplacement),
    /// The pods may yet move, as when the holders that have been told to stop are gone.
    AwaitRoom,
    Evict(Eviction),
}

/// Notes the `lost` domains, which are sorted, and says what to do about them. Absent while the workload has another
/// change under way.
pub(crate) fn recovery(
    engine: &mut Engine,
    entry: &mut Entry,
    lost: &[Domain],
    settings: &Settings,
    now: Timestamp,
) -> Option<Recovery> {
    let Entry { id, spec, status, unwritten, lost_nodes, .. } = entry;
    let is_settled = status.phase.reserved_at().is_some()
        && status.evicted.is_none()
        && unwritten.eviction.is_none()
        && unwritten.node_replacement.is_none();
    if !is_settled {
        return None;
    }
    let end_of_grace =
        lost_nodes.take().map_or(now.checked_add(GRACE).unwrap_or(now), |it| it.end_of_grace);
    if lost.is_empty() {
        return None;
    }
    *lost_nodes = Some(Box::new(LostNodes {
        hosts: lost.iter().flat_map(Domain::values).collect(),
        end_of_grace,
    }));
    let held = engine.workload(*id).and_then(|it| it.quota_reservation());
    debug_assert!(held.is_some(), "a workload has lost nodes, and holds none");
    let old = held?.admission.placements.clone();
    Some(match engine.replace_nodes(*id, &spec.shape, lost) {
        Some(to) => Recovery::Replace(NodeReplacement::new(&old, lost, to, end_of_grace)),
        None if end_of_grace > now || !settings.evicts_for_lost_nodes => Recovery::AwaitRoom,
        None if engine.can_replace_nodes_soon(*id, &spec.shape, lost) => Recovery::AwaitRoom,
        None => Recovery::Evict(Eviction::NodeFailures { hosts: list_hosts(lost) }),
    })
}
