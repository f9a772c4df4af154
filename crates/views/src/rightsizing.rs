//! Which quotas are hoarded, and what they should be. `docs/rightsizing.md` defines each field.

use std::fmt;

use serde::Serialize;

use crate::Figures;
use crate::text::{count, duration, printable, table, without_millis};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Rightsizing {
    pub quotas: Vec<QuotaProposal>,
    /// The waits of each queue, if there is a job log to replay.
    pub waits: Vec<Waits>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QuotaProposal {
    #[serde(flatten)]
    pub quota: QuotaName,
    pub priority_class: Option<String>,
    /// The cohort of a ClusterQueue, whose use then includes what it lends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cohort: Option<String>,
    /// Whether the quota is in policy. Absent if it has not been judged.
    pub policy_state: Option<String>,
    pub reason: String,
    pub message: String,
    /// Why a quota that is out of policy will be cut, or will not.
    pub outlook: Option<String>,
    pub scheduled_date: Option<String>,
    pub window_start: Option<String>,
    pub window_end: Option<String>,
    pub resources: Vec<ResourceProposal>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct QuotaName {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

/// The quota, the use and the proposal for one resource. Amounts are Kubernetes quantities.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ResourceProposal {
    pub name: String,
    pub quota: String,
    pub peak: Option<String>,
    pub p95: Option<String>,
    pub mean: Option<String>,
    pub proposal: Option<String>,
    pub frees: Option<String>,
    /// A lower proposal that the replay of a job log showed to be harmful.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Waits {
    pub queue: String,
    pub present: Figures,
    pub proposed: Figures,
}

/// What a revert restores.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Reversal {
    /// Whether a cluster was changed.
    pub applied: bool,
    pub changes: Vec<Restoration>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<Removed>,
}

/// A flavor or a resource that was cut, and that its quota no longer has.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Removed {
    #[serde(flatten)]
    pub quota: QuotaName,
    pub resource: String,
    pub was: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Restoration {
    #[serde(flatten)]
    pub quota: QuotaName,
    pub resource: String,
    pub from: String,
    pub to: String,
}

impl fmt::Display for QuotaName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
        f.write_str(&printable(&format!("{} {namespace}{}", self.kind, self.name)))
    }
}

impl fmt::Display for Rightsizing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.quotas.is_empty() {
            return writeln!(f, "No quota has a ResourceQuotaDescriptor.");
        }
        let rows = self.quotas.iter().flat_map(QuotaProposal::rows);
        let header = ["NAME", "STATE", "RESOURCE", "QUOTA", "PEAK", "P95", "PROPOSAL", "FREES"];
        writeln!(f, "{}", table(header, 3, rows))?;
        let mut notes = self
            .quotas
            .iter()
            .filter(|it| it.reason != "TargetsMet" || it.cohort.is_some())
            .peekable();
        notes.peek().map_or(Ok(()), |_| writeln!(f))?;
        for it in notes {
            writeln!(f, "{}: {}.", it.quota, printable(&it.message))?;
            it.outlook.iter().try_for_each(|it| writeln!(f, "  {}.", printable(it)))?;
        }
        if self.waits.is_empty() {
            return Ok(());
        }
        let header = ["QUEUE", "MEAN WAIT", "P95 WAIT", "EVICTIONS", "NEVER START"];
        writeln!(f, "\nThe whole job log, on the present quotas -> on the proposed ones:\n")?;
        writeln!(f, "{}", table(header, 1, self.waits.iter().map(Waits::row)))
    }
}

impl QuotaProposal {
    fn rows(&self) -> Vec<[String; 8]> {
        let class = self.priority_class.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        let state = self.policy_state.as_ref().unwrap_or(&self.reason);
        let mut lead = [format!("{}{class}", self.quota), state.clone()];
        let cells = self.resources.iter().map(|it| {
            [
                Some(&it.name),
                Some(&it.quota),
                it.peak.as_ref(),
                it.p95.as_ref(),
                it.proposal.as_ref(),
                it.frees.as_ref(),
            ]
        });
        let rows = cells.chain(self.resources.is_empty().then_some([None; 6])).map(|cells| {
            let [resource, quota, peak, p95, proposal, frees] =
                cells.map(|it| it.map_or("-".into(), |it| without_millis(it)));
            let [name, state] = std::mem::take(&mut lead);
            [name, state, resource, quota, peak, p95, proposal, frees]
        });
        rows.collect()
    }
}

impl Waits {
    /// How the proposals harm this queue's jobs, if they do. Small differences come of tie-breaks.
    pub fn harm(&self) -> Option<String> {
        let Self { queue, present, proposed } = self;
        if proposed.started < present.started || proposed.finished < present.finished {
            return Some(format!("some jobs of {queue} would never run to their end"));
        }
        let figures = |it: &Figures| {
            let delays = [it.delays.mean_delay_seconds, it.delays.p95_delay_seconds]
                .map(|it| it.unwrap_or(0.0));
            [it.mean_wait_seconds, it.p95_wait_seconds].into_iter().chain(delays)
        };
        let names = ["mean wait", "p95 wait", "mean delay", "p95 delay"];
        for (figure, (before, after)) in
            names.into_iter().zip(figures(present).zip(figures(proposed)))
        {
            if after > before + (before / 10.0).max(60.0) {
                let [before, after] = [before, after].map(duration);
                return Some(format!(
                    "the {figure} of {queue} would grow from {before} to {after}"
                ));
            }
        }
        let (before, after) = (present.evictions, proposed.evictions);
        (after > before + before / 10)
            .then(|| format!("the evictions of {queue} would grow from {before} to {after}"))
    }

    fn row(&self) -> [String; 5] {
        let both =
            |of: fn(&Figures) -> String| format!("{} -> {}", of(&self.present), of(&self.proposed));
        [
            self.queue.clone(),
            both(|it| duration(it.mean_wait_seconds)),
            both(|it| duration(it.p95_wait_seconds)),
            both(|it| count(it.evictions)),
            both(|it| count((it.finished + it.unfinished).saturating_sub(it.started))),
        ]
    }
}

impl fmt::Display for Reversal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for Removed { quota, resource, was } in &self.removed {
            let resource = printable(resource);
            writeln!(
                f,
                "{quota} no longer has {resource}, which was {was} before a cut. It is not restored."
            )?;
        }
        if self.changes.is_empty() && !self.removed.is_empty() {
            return Ok(());
        }
        if self.changes.is_empty() {
            return writeln!(f, "No quota is below what it had before a cut.");
        }
        let rows = self
            .changes
            .iter()
            .map(|it| [it.quota.to_string(), it.resource.clone(), it.from.clone(), it.to.clone()]);
        writeln!(f, "{}\n", table(["NAME", "RESOURCE", "FROM", "TO"], 2, rows))?;
        writeln!(
            f,
            "{}",
            if self.applied {
                "Restored."
            } else {
                "Nothing was changed; -o yaml prints the patches."
            }
        )
    }
}
