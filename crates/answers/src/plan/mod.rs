//! What applying a change would do.

mod state;

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::Kind;
use quotum_api::platform::names::options::SHRINK_AFTER;
use quotum_input::Scenario;
use quotum_simulator::SimulatedCluster;
use quotum_views::{Comparison, Edit, Figures, Plan};

use crate::check::{key_of, refused_edits};
use crate::{Error, When, seconds, summary};
use state::ClusterState;

pub fn plan(mut scenario: Scenario, when: When) -> Result<Plan, Error> {
    refuse_what_cannot_be_applied(&scenario)?;
    let all = scenario.manifests.iter_mut().chain(&mut scenario.change);
    // A planned loss of Nodes is no blip.
    for component in all.filter(|it| it.kind == Kind::KueueComponent) {
        component.value["metadata"]["annotations"][SHRINK_AFTER] = "0s".into();
    }
    let teams = if scenario.trace.rows.is_empty() { Vec::new() } else { compare(&scenario, when)? };
    // The rows of a log are no objects, and would not outlast the restart.
    let reconfigured = match &scenario.changed_configuration {
        Some(configuration) if teams.is_empty() => {
            Some((configuration.clone(), scenario.change.clone()))
        }
        _ => None,
    };
    let doomed = scenario.change.iter().filter(|it| it.delete_at.is_some());
    let doomed: Vec<_> = doomed.filter_map(key_of).collect();
    let mut cluster = when.reach(scenario)?;
    cluster.settle_at_once()?;
    let mut before = ClusterState::of(&mut cluster);
    if let Some((configuration, change)) = reconfigured {
        // A controller takes its configuration at a restart, and then has only the objects.
        let dump = quotum_input::load_text(&[("the present", &cluster.objects().to_string())], &[])
            .scenario;
        cluster = When::default().reach(Scenario {
            configuration: Some(configuration),
            change,
            ..dump
        })?;
        before.running = cluster.running();
    }
    let absent = doomed.into_iter().find(|it| !cluster.has(it));
    if let Some(key) = absent {
        return Err(Error::Unanswerable(format!("the change deletes {key}, which does not exist")));
    }
    let changed: BTreeSet<_> = cluster.apply_change()?.into_iter().collect();
    cluster.settle_at_once()?;
    let mut after = ClusterState::of(&mut cluster);

    let deleted = changed.iter().filter(|it| {
        cluster.object(it).is_none() && (it.kind.is_job() || it.kind == Kind::Workload)
    });
    let deleted: BTreeSet<_> = deleted.map(|it| it.name.to_string()).collect();
    let evicts = before
        .running
        .iter()
        .filter(|(name, mark)| after.running.get(*name) != Some(mark) && !deleted.contains(*name));
    let kept = before.policies.keys().filter(|it| after.policies.contains_key(*it));
    for queue in kept.cloned().collect::<Vec<_>>() {
        before.figures.extend(before.policies.remove(&queue).into_iter().flatten());
        after.figures.extend(after.policies.remove(&queue).into_iter().flatten());
    }
    let subjects: BTreeSet<_> = before.figures.keys().chain(after.figures.keys()).collect();
    let quotas = subjects.into_iter().filter_map(|subject| {
        let [from, to] = [&before, &after].map(|it| it.figures.get(subject).cloned());
        let (kind, name, resource, flavor, field) = subject.clone();
        (from != to).then_some(Edit { kind: kind.into(), name, field, flavor, resource, from, to })
    });
    Ok(Plan {
        at: seconds(cluster.now()),
        quotas: quotas.collect(),
        starts: after
            .running
            .keys()
            .filter(|it| !before.running.contains_key(*it))
            .cloned()
            .collect(),
        evicts: evicts.map(|(name, _)| name.clone()).collect(),
        strands: after.never_start.difference(&before.never_start).cloned().collect(),
        deactivates: after.inactive.difference(&before.inactive).cloned().collect(),
        teams,
    })
}

fn refuse_what_cannot_be_applied(scenario: &Scenario) -> Result<(), Error> {
    if scenario.change.is_empty() && scenario.changed_configuration.is_none() {
        return Err(Error::Unanswerable("the change has no object that quotum reads".into()));
    }
    let present: BTreeMap<_, _> = scenario.manifests.iter().map(|it| (key_of(it), it)).collect();
    for new in scenario.change.iter().filter(|it| it.delete_at.is_none()) {
        let Some((Some(key), old)) = present.get_key_value(&key_of(new)) else { continue };
        if let Some(refusal) = refused_edits(old, new).first() {
            return Err(Error::Unanswerable(format!(
                "a cluster would refuse the change to {key}: {refusal}"
            )));
        }
    }
    Ok(())
}

/// Compares two runs of the whole job log: one without the change, and one with it from the moment on.
fn compare(scenario: &Scenario, when: When) -> Result<Vec<Comparison>, Error> {
    let figures = |mut cluster: SimulatedCluster| {
        cluster.run(None)?;
        let summary = summary(&mut cluster);
        let queues = summary.queues.into_iter().map(|it| (Some(it.name), it.figures));
        Ok::<BTreeMap<_, _>, Error>(queues.chain([(None, summary.total)]).collect())
    };
    let before = figures(SimulatedCluster::new(
        Scenario { change: Vec::new(), ..scenario.clone() },
        when.start,
    ))?;
    let configuration = scenario.changed_configuration.clone().or(scenario.configuration.clone());
    let mut changed =
        SimulatedCluster::new(Scenario { configuration, ..scenario.clone() }, when.start);
    changed.schedule_change(when.moment_in(&changed).into());
    let after = figures(changed)?;
    let queues: BTreeSet<_> = before.keys().chain(after.keys()).flatten().cloned().collect();
    let rows = queues.into_iter().map(Some).chain([None]).map(|name| {
        let [before, after] =
            [&before, &after].map(|it| it.get(&name).cloned().unwrap_or_else(Figures::default));
        Comparison { name: name.unwrap_or("(all)".into()), before, after }
    });
    Ok(rows.collect())
}
