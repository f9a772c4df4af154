//! `--report`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use quotum_answers::{RightsizeQuestion, When, rightsize};
use quotum_api::Kind;
use quotum_input::Scenario;
use quotum_simulator::SimulatedCluster;
use quotum_views::{Overview, Plan, Rightsizing, Summary};

use crate::output::tell;

/// Writes the HTML report. `summary` is that of the scenario without its change, if it is known already.
pub fn write(
    file: &Path,
    scenario: Scenario,
    when: When,
    summary: Option<Summary>,
    plan: Option<Plan>,
    unknown: Vec<String>,
) -> Result<()> {
    let scenario = Scenario { change: Vec::new(), ..scenario };
    let simulate = || {
        let mut cluster = SimulatedCluster::new(scenario.clone(), when.start);
        cluster.run(when.until).map(|()| quotum_answers::summary(&mut cluster))
    };
    let (summary, rightsizing) = (summary.map_or_else(simulate, Ok)?, proposals(&scenario, when)?);
    let overview = Overview {
        plan,
        rightsizing,
        unknown,
        ..quotum_answers::overview(scenario, when, summary)?
    };
    fs::write(file, quotum_report::render(&overview, false)?)
        .with_context(|| format!("cannot write {}", file.display()))?;
    tell(&format!("Wrote {}", file.display()));
    Ok(())
}

/// The rightsizing proposals. Absent if there is nothing to judge by.
pub fn proposals(scenario: &Scenario, When { start, until }: When) -> Result<Option<Rightsizing>> {
    if scenario.trace.rows.is_empty()
        && scenario.manifests.iter().all(|it| it.kind != Kind::ResourceQuotaDescriptor)
    {
        return Ok(None);
    }
    let question = RightsizeQuestion {
        start,
        until,
        window: None,
        target: None,
        namespace: None,
        quotas: Vec::new(),
    };
    Ok(Some(rightsize(scenario.clone(), &question)?.view))
}
