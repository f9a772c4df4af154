//! What a change would do over a whole job log.

use std::collections::BTreeMap;

use quotum_input::Scenario;
use quotum_simulator::SimulatedCluster;
use quotum_views::{Comparison, Plan};

use crate::summary::summary_until;
use crate::{Error, When, caveats};

/// Compares two runs of the whole log: one without the change, and one with it. Returns the caveats of both.
pub fn compare(scenario: &Scenario, when: When, plan: &mut Plan) -> Result<Vec<String>, Error> {
    let configuration = scenario.changed_configuration.clone().or(scenario.configuration.clone());
    let scenarios = [
        Scenario { change: Vec::new(), ..scenario.clone() },
        Scenario { configuration, ..scenario.clone() },
    ];
    let mut runs = scenarios.map(|it| SimulatedCluster::new(it, when.start));
    for run in &mut runs {
        run.schedule_change(when.moment_in(run).into());
        run.run(None)?;
    }
    // A job that never starts would otherwise seem to wait less in the shorter run.
    let end = runs[0].clock().now.max(runs[1].clock().now);
    let [before, after] = runs.each_mut().map(|it| summary_until(it, end));
    plan.teams = pair(
        [before.queues, after.queues]
            .map(|all| all.into_iter().map(|it| (it.name.clone(), it.name, it.figures))),
    );
    plan.teams.push(Comparison { name: "(all)".into(), before: before.total, after: after.total });
    plan.sizes = pair(
        [before.sizes, after.sizes]
            .map(|all| all.into_iter().map(|it| (it.max_gpus, it.name, it.delays))),
    );
    Ok(runs.iter().flat_map(caveats).collect())
}

/// Pairs the entries of two runs by their keys.
fn pair<Key: Ord, Side: Default>(
    runs: [impl Iterator<Item = (Key, String, Side)>; 2],
) -> Vec<Comparison<Side>> {
    let mut all = BTreeMap::new();
    for (is_after, run) in [false, true].into_iter().zip(runs) {
        for (key, name, side) in run {
            let both = all.entry(key).or_insert(Comparison {
                name,
                before: Side::default(),
                after: Side::default(),
            });
            *if is_after { &mut both.after } else { &mut both.before } = side;
        }
    }
    all.into_values().collect()
}
