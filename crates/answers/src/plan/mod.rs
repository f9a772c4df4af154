//! What applying a change would do.

mod access;
mod log;
mod prune;
mod state;

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use quotum_api::Kind;
use quotum_api::annotations::AT;
use quotum_api::config::Configuration;
use quotum_api::mokka::names::labels::ASSIGNED;
use quotum_api::platform::names::options::SHRINK_AFTER;
use quotum_input::{Manifest, Scenario};
use quotum_reconcile::Key;
use quotum_simulator::{Millis, SimulatedCluster};
use quotum_views::text::some_of;
use quotum_views::{Plan, Qualified, RejectedGrant};

use crate::check::{key_of, refused_edits};
use crate::job_status::pods_of;
use crate::outlook::rejection_caveat;
use crate::{Error, When, caveats, seconds};
pub use prune::prune;
use state::ClusterState;

/// The most Nodes of which a plan says that their inventory restores them.
const MAX_RESTORED: usize = 3;

/// Plans the scenario's change. Each part of it is compared with the cluster just before that part applies.
pub fn plan(mut scenario: Scenario, when: When) -> Result<Qualified<Plan>, Error> {
    refuse_what_cannot_be_applied(&scenario)?;
    let all = scenario.manifests.iter_mut().chain(&mut scenario.change);
    // A planned loss of Nodes is no blip.
    for component in all.filter(|it| it.kind == Kind::KueueComponent) {
        component.value["metadata"]["annotations"][SHRINK_AFTER] = "0s".into();
    }
    let (mut plan, has_log) = (Plan::default(), !scenario.trace.rows.is_empty());
    let mut unknown = if has_log { log::compare(&scenario, when, &mut plan)? } else { Vec::new() };
    let new_configuration = scenario
        .changed_configuration
        .clone()
        .filter(|it| Some(it) != scenario.configuration.as_ref());
    let change = scenario.change.clone();
    let mut doomed = deletions_of_others(&scenario);
    let mut grants: Vec<_> = scenario
        .change
        .iter()
        .filter(|it| it.kind == Kind::QuotaGrant)
        .filter_map(key_of)
        .collect();
    let mut cluster = when.reach(scenario)?;
    cluster.settle_at_once()?;

    plan.at = seconds(cluster.now());

    let (mut before, mut restarted_after) = (ClusterState::of(&mut cluster), SignedDuration::ZERO);
    match new_configuration {
        // Rows are no objects, and would not outlast the restart.
        Some(_) if has_log => unknown.push(
            "The new Configuration holds from the start of the log. It counts in the figures over the log, and not in the \
             jobs that would start or be evicted at one moment."
                .into(),
        ),
        Some(configuration) => {
            unknown.extend(kinds_no_longer_queued(&configuration, &cluster));
            restarted_after = cluster.clock().now.into();
            cluster = restart(&cluster, configuration, change)?;
            before.follow_restart(&cluster);
        }
        None => {}
    }
    let abilities = before.abilities();
    loop {
        let now = SignedDuration::from(cluster.clock().now) + restarted_after;
        if let Some((_, key)) =
            doomed.extract_if(.., |(at, _)| *at <= now).find(|(_, it)| !cluster.has(it))
        {
            return Err(Error::Unanswerable(format!(
                "the change deletes {key}, which does not exist"
            )));
        }
        let servers = cluster.change().filter(|it| it.kind.serving().is_some());
        let pods: Vec<_> = servers
            .flat_map(|server| {
                pods_of(&cluster, &server).into_iter().map(move |(pod, _)| (server.clone(), pod))
            })
            .collect();
        unknown.extend(
            cluster.change().filter_map(|it| restored_node(&cluster, &it)).take(MAX_RESTORED),
        );
        let keys = cluster.apply_due_change()?;
        cluster.settle_at_once()?;
        let at = Some(seconds(cluster.now())).filter(|it| *it != plan.at);
        plan.later_at.extend(at.clone());
        let mut deleted: Vec<_> = keys.into_iter().filter(|it| is_gone(&cluster, it)).collect();
        plan.deletes.extend(deleted.iter().map(Key::to_string));
        let of_deleted: Vec<_> = pods
            .into_iter()
            .filter(|(server, _)| deleted.contains(server))
            .map(|(_, pod)| pod)
            .collect();
        deleted.extend(of_deleted);
        let after = ClusterState::of(&mut cluster);
        // A grant for which the change makes room moves quota because of the change.
        grants.extend(before.accepted_in(&after));
        before.compare(&after, &cluster, &deleted, at, &mut plan);

        let Some(next) = run_to_next_part(&mut cluster, &grants)? else {
            break after.keep_lasting(&abilities, &mut plan);
        };
        before = next;
    }
    let Plan { deletes, starts, evicts, interrupts, strands, deactivates, locks_out, .. } =
        &mut plan;
    for names in [deletes, starts, evicts, interrupts, strands, deactivates, locks_out] {
        names.sort_unstable();
        names.dedup();
    }
    plan.nodes_modelled = cluster.has_nodes();
    unknown.extend(caveats(&cluster));
    for RejectedGrant { name, message, .. } in &plan.rejects {
        unknown.retain(|it| *it != rejection_caveat(name, message));
    }
    if !plan.interrupts.is_empty() {
        unknown.push("A job that loses a Node or a GPU is taken to fail there and start again. Kubernetes itself stops no pod whose GPU fails.".into());
    }
    if !plan.starts.is_empty() && !plan.evicts.is_empty() {
        unknown.push("Victims are taken to stop at once. A job that needs their room may start up to their grace period later.".into());
    }
    let mut seen = BTreeSet::new();
    unknown.retain(|it| seen.insert(it.clone()));
    Ok(Qualified { view: plan, unknown })
}

/// Runs a cluster to the next part of the change, or to the next start or end of one of the change's `grants`. Returns the
/// state just before that.
fn run_to_next_part(
    cluster: &mut SimulatedCluster,
    grants: &[Key],
) -> Result<Option<ClusterState>, Error> {
    let all = cluster.control().catalog().quotas().grants();
    let changed = all.filter(|(name, it)| {
        it.rejection().is_none() && grants.iter().any(|it| it.name.name == **name)
    });
    let times = changed
        .flat_map(|(_, it)| [it.spec.start.0, it.spec.end.0])
        .filter(|it| *it > cluster.now());
    let of_grant = times.min().map(|it| cluster.clock().offset_of(it));
    let Some(next) = cluster.next_change().into_iter().chain(of_grant).min() else {
        return Ok(None);
    };
    // A grant takes effect by itself when its time comes.
    let just_before = if of_grant == Some(next) { next - Millis(1) } else { next };
    cluster.run(Some(just_before.into()))?;
    cluster.settle_at_once()?;
    let mut before = ClusterState::of(cluster);
    if just_before < next {
        cluster.run(Some(next.into()))?;
        before.forget_ended_jobs(cluster);
    }
    Ok(Some(before))
}

/// The objects that the change deletes although no manifest makes them, each with when. A controller has to have made
/// them by then.
fn deletions_of_others(scenario: &Scenario) -> Vec<(SignedDuration, Key)> {
    let is_applied = |it: &&Manifest| {
        it.delete_at.is_none() || !it.value["metadata"]["annotations"][AT].is_null()
    };
    let applied = scenario.manifests.iter().chain(scenario.change.iter().filter(is_applied));
    let applied: BTreeSet<_> = applied.filter_map(key_of).collect();
    let deletions = scenario.change.iter().filter_map(|it| it.delete_at.zip(key_of(it)));
    deletions.filter(|(_, key)| !applied.contains(key)).collect()
}

/// The cluster after its controller has restarted with another configuration, and so has only the objects.
fn restart(
    cluster: &SimulatedCluster,
    configuration: Configuration,
    mut change: Vec<Manifest>,
) -> Result<SimulatedCluster, Error> {
    let elapsed = SignedDuration::from(cluster.clock().now);
    let from_now = |at: SignedDuration| (at - elapsed).max(SignedDuration::ZERO);
    for manifest in &mut change {
        (manifest.at, manifest.delete_at) =
            (from_now(manifest.at), manifest.delete_at.map(from_now));
    }
    let dump =
        quotum_input::load_text(&[("the present", &cluster.objects().to_string())], &[]).scenario;
    When::default().reach(Scenario { configuration: Some(configuration), change, ..dump })
}

/// A sentence for a Node that an inventory simulates, and so restores whatever a change does to it or to its GPUs.
fn restored_node(cluster: &SimulatedCluster, key: &Key) -> Option<String> {
    let is_simulated =
        key.kind == Kind::Node && cluster.copy(key)["metadata"]["labels"][ASSIGNED] == "true";
    (is_simulated && cluster.objects_of(Kind::SgpuInventory).next().is_some()).then(|| {
        format!("An SGPUInventory simulates {key}, and restores its GPUs. To lose those, fail them with an SGPURuntimePolicy, or lower the inventory's count.")
    })
}

fn kinds_no_longer_queued(new: &Configuration, cluster: &SimulatedCluster) -> Option<String> {
    let kinds = cluster.control().catalog().job_kinds().iter().copied();
    let dropped =
        kinds.filter(|it| !new.queues_kind(*it) && cluster.objects_of(*it).next().is_some());
    let names = some_of(dropped.map(|it| it.name().into()))?;
    Some(format!(
        "The new Configuration no longer queues {names}. New ones would run outside quota, and those that wait are left suspended."
    ))
}

/// Whether an object is deleted, or only waits for its finalizers.
fn is_gone(cluster: &SimulatedCluster, key: &Key) -> bool {
    cluster.refusal(key).is_none()
        && cluster.object(key).is_none_or(|it| !it["metadata"]["deletionTimestamp"].is_null())
}

fn refuse_what_cannot_be_applied(scenario: &Scenario) -> Result<(), Error> {
    if scenario.change.is_empty() && scenario.changed_configuration.is_none() {
        return Err(Error::Unanswerable("the change has no object that quotum reads".into()));
    }
    let present: BTreeMap<_, _> = scenario.manifests.iter().map(|it| (key_of(it), it)).collect();
    for new in scenario.change.iter().filter(|it| it.delete_at.is_none()) {
        let Some((Some(key), old)) = present.get_key_value(&key_of(new)) else { continue };
        if let Some(refusal) = refused_edits(old, new, scenario).first() {
            return Err(Error::Unanswerable(format!(
                "a cluster would refuse the change to {key}: {refusal}"
            )));
        }
    }
    Ok(())
}
