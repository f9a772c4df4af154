//! Warnings about QuotaGrants of new hardware that the Nodes lack at their start.

use std::collections::BTreeSet;

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::grant::GrantPhase;
use quotum_control::GrantRecord;
use quotum_input::Manifest;
use quotum_reconcile::Name;
use quotum_simulator::SimulatedCluster;
use quotum_views::Hardware;

use crate::hardware::balances_with;
use crate::lints::Lint;
use crate::{Error, seconds};

/// The times at which the grants of new hardware among some manifests start.
pub fn starts(manifests: &[Manifest]) -> BTreeSet<Timestamp> {
    let specs =
        manifests.iter().filter(|it| it.kind == Kind::QuotaGrant).map(|it| &it.value["spec"]);
    specs
        .filter(|it| it["from"].is_null())
        .filter_map(|it| it["start"].as_str()?.parse().ok())
        .collect()
}

/// Runs a cluster to each of these starts, and judges the grants that start then. A grant that is active already is left
/// out, since its quota is nominal quota.
pub fn judge_at(
    cluster: &mut SimulatedCluster,
    starts: BTreeSet<Timestamp>,
) -> Result<Vec<Lint>, Error> {
    let (clock, mut all) = (cluster.clock(), Vec::new());
    for start in starts.into_iter().filter(|it| clock.start < *it) {
        // Nodes and grants stay as they are after the last input.
        if let Some(last) = cluster.last_pending_input() {
            cluster.run(Some(clock.offset_of(start).min(last).into()))?;
        }
        all.extend(judge(cluster, start));
    }
    Ok(all)
}

fn judge(cluster: &SimulatedCluster, start: Timestamp) -> Vec<Lint> {
    let (control, now) = (cluster.control(), cluster.now());
    let grants = || control.catalog().quotas().grants();
    let added_at = |time| {
        let active = grants().filter(move |(_, it)| it.phase(time) == GrantPhase::Active);
        active.flat_map(|(_, it)| it.new_hardware())
    };
    let mut all = Vec::new();
    let is_judged =
        |it: &GrantRecord| it.spec.start.0 == start && it.new_hardware().next().is_some();
    for (name, grant) in grants().filter(|(_, it)| is_judged(it)) {
        let changes = added_at(start).chain(added_at(now).map(|(pair, amount)| (pair, -amount)));
        let is_its = |it: &Hardware| {
            grant
                .spec
                .resources
                .iter()
                .any(|own| own.name == it.resource && it.flavors.contains(&own.flavor))
        };
        let mut lacking = balances_with(control.capacity(), changes);
        lacking.retain(|it| it.is_on_any_node && it.excess.is_positive() && is_its(&it.view));
        // Flavors with the same Nodes have the same balance.
        lacking.dedup_by(|a, b| a.view == b.view);
        all.extend(lacking.into_iter().map(|it| {
            Lint::warning(
                Name::global(name).key(Kind::QuotaGrant),
                format!("it counts on hardware that is not there yet: at {} {}", seconds(start), it.view),
                Some("if those Nodes are on order, check with their manifests or an inventory too; if not, say in spec.from whose quota it is"),
            )
        }));
    }
    all
}
