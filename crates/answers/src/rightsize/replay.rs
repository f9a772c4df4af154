//! Replaying a job log on proposed quotas, and taking back the proposals that harm its jobs.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_input::Scenario;
use quotum_simulator::SimulatedCluster;
use quotum_views::{QueueSummary, QuotaProposal, Waits};

use super::{Patch, Proposals};
use crate::{Error, summary};

struct Replay {
    queues: Vec<QueueSummary>,
    /// The root of the cohort tree of each queue that is in a cohort.
    roots: BTreeMap<String, String>,
}

/// Takes back the proposals that a replay shows to harm jobs. A harmful proposal gives way to the one from
/// `judge_whole_log`, and that one to the present quota.
pub(super) fn keep_harmless(
    proposals: &mut Proposals,
    scenario: &Scenario,
    start: Option<Timestamp>,
    judge_whole_log: impl FnOnce() -> Result<Proposals, Error>,
) -> Result<(), Error> {
    let present = replay(scenario.clone(), &[], start)?;
    let (mut judge_whole_log, mut milder) = (Some(judge_whole_log), Proposals::default());
    // Each round uses up a milder proposal or drops a cut, and without cuts nothing differs.
    loop {
        let proposed = match proposals.cuts.is_empty() {
            true => present.queues.clone(),
            false => replay(scenario.clone(), &proposals.cuts, start)?.queues,
        };
        let waits = present.queues.iter().zip(proposed).map(|(it, proposed)| Waits {
            queue: it.name.clone(),
            present: it.figures.clone(),
            proposed: proposed.figures,
        });
        proposals.view.waits = waits.collect();
        let blamed = blame(proposals, &present.roots);
        if blamed.is_empty() {
            return Ok(());
        }
        if let Some(judge) = judge_whole_log.take() {
            milder = judge()?;
        }
        for (queue, harm) in blamed {
            proposals.take_back(&queue, &harm, &mut milder);
        }
    }
}

/// The harm that each cut is blamed for, by the name of the queue that is cut. A harmed queue's own cut is blamed
/// first, then those of its cohort tree, and then all: a namespace's quota can span trees.
fn blame(proposals: &Proposals, roots: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let cut: BTreeSet<_> = proposals.cuts.iter().map(Patch::name).collect();
    let mut blamed = BTreeMap::new();
    for waits in &proposals.view.waits {
        let Some(harm) = waits.harm() else { continue };
        let root = roots.get(&waits.queue);
        let circles: [&dyn Fn(&str) -> bool; 3] =
            [&|it| it == waits.queue, &|it| root.is_some() && roots.get(it) == root, &|_| true];
        let Some(is_suspect) = circles.iter().find(|test| cut.iter().any(|it| test(it))) else {
            continue;
        };
        for queue in cut.iter().filter(|it| is_suspect(it)) {
            blamed.entry((*queue).to_owned()).or_insert_with(|| harm.clone());
        }
    }
    blamed
}

impl Proposals {
    fn take_back(&mut self, queue: &str, harm: &str, milder: &mut Self) {
        let take = |cuts: &mut Vec<Patch>| {
            Some(cuts.remove(cuts.iter().position(|it| it.name() == queue)?))
        };
        let old = take(&mut self.cuts).map(|it| it.value);
        let new = take(&mut milder.cuts).filter(|it| Some(&it.value) != old.as_ref());
        // A descriptor that is at fault has the same name, and no resources.
        let is_its = |it: &QuotaProposal| it.quota.name == queue && !it.resources.is_empty();
        let other =
            if new.is_some() { milder.view.quotas.iter().find(|it| is_its(it)) } else { None };
        self.cuts.extend(new);
        let Some(view) = self.view.quotas.iter_mut().find(|it| is_its(it)) else { return };
        let mut rejected = Vec::new();
        for (at, resource) in view.resources.iter_mut().enumerate() {
            let (proposal, frees) = match other.and_then(|it| it.resources.get(at)) {
                Some(it) => (it.proposal.clone(), it.frees.clone()),
                None => (Some(resource.quota.clone()), Some("0".into())),
            };
            if let Some(was) = resource.proposal.take().filter(|it| Some(it) != proposal.as_ref()) {
                rejected.push(format!("{} to {was}", resource.name));
                resource.rejected = Some(was);
            }
            (resource.proposal, resource.frees) = (proposal, frees);
        }
        let instead = match other {
            Some(_) => "the proposal covers the peak of the whole log",
            None => "no cut is proposed",
        };
        view.outlook = Some(format!("With a cut of {}, {harm}, so {instead}", rejected.join(", ")));
    }
}

fn replay(
    mut scenario: Scenario,
    patches: &[Patch],
    start: Option<Timestamp>,
) -> Result<Replay, Error> {
    scenario.manifests.retain(|it| it.kind != Kind::ResourceQuotaDescriptor);
    for manifest in &mut scenario.manifests {
        let is_for_it = |patch: &&Patch| {
            let [ours, theirs] = [&manifest.value, &patch.value].map(|it| &it["metadata"]);
            patch.kind == manifest.kind
                && ["name", "namespace"].iter().all(|it| ours[it] == theirs[it])
        };
        if let Some(patch) = patches.iter().find(is_for_it) {
            json_patch::merge(&mut manifest.value, &patch.value);
        }
    }
    let mut cluster = SimulatedCluster::new(scenario, start);
    cluster.run(None)?;
    let queues = summary(&mut cluster).queues;
    let control = cluster.control();
    let roots = queues
        .iter()
        .filter_map(|it| Some((it.name.clone(), control.cohorts_above(&it.name).last()?.into())))
        .collect();
    Ok(Replay { queues, roots })
}
