//! A plan as text and as Markdown.

use std::fmt;

use crate::text::{count, counted, percent, some_of};
use crate::{Comparison, Delays, Effects, Figures, Hardware, Plan, Qualified, Section};

impl Plan {
    pub fn headline(&self) -> String {
        let [starts, evicts] = [&self.starts, &self.evicts].map(|it| it.len() as u64);
        let mut text = format!(
            "{} would start, and {} would be evicted.",
            counted(starts, "job"),
            count(evicts)
        );
        if let Some(names) = some_of(self.rejects.iter().map(|it| it.name.clone())) {
            text += &format!(" QuotaGrant {names} would be rejected.");
        }
        if let Some(Comparison { before, after, .. }) = self.teams.last() {
            let [mean, p95, worst] = changes(before.delays.cells(), after.delays.cells());
            text += &format!(" Delay over the job log: mean {mean}, p95 {p95}, worst {worst}.");
        }
        text
    }

    pub fn sections(&self) -> Vec<Section> {
        let is_evicted_only = |it: &&String| self.interrupts.binary_search(it).is_err();
        let evicts: Vec<_> = self.evicts.iter().filter(is_evicted_only).cloned().collect();
        let queues = self.deactivates.iter().map(|it| format!("ClusterQueue {it}"));
        let queues: Vec<_> =
            queues.chain(self.locks_out.iter().map(|it| format!("LocalQueue {it}"))).collect();
        let hardware = |all: &[Hardware]| all.iter().map(ToString::to_string).collect::<Vec<_>>();
        let delays = |title, name, rows| Section::Table {
            title,
            header: vec![name, "JOBS", "MEAN", "P95", "WORST", "WAITING", "NEVER FIT"],
            names: 1,
            rows,
        };
        let of_teams = self.teams.iter().map(|it| it.row(|it| delay_cells(&it.delays)));
        let of_sizes =
            self.sizes.iter().filter(|_| self.sizes.len() > 1).map(|it| it.row(delay_cells));
        let rejects: Vec<_> = self
            .rejects
            .iter()
            .map(|it| format!("QuotaGrant {}: {}", it.name, it.message))
            .collect();
        let mut all = vec![
            Section::list("Would be rejected, and move no quota", &rejects),
            Section::list("Later parts apply at", &self.later_at),
            self.edits(),
            Section::list("Would be deleted", &self.deletes),
            Section::list("Quota would exceed the hardware", &hardware(&self.overcommits)),
            Section::list("GPUs would be left without quota", &hardware(&self.beyond_quota)),
            Section::list("Would start", &self.with_times(&self.starts, |it| &it.starts)),
            Section::list("Would be evicted", &self.with_times(&evicts, |it| &it.evicts)),
            Section::list(
                "Would be interrupted by a lost Node or GPU",
                &self.with_times(&self.interrupts, |it| &it.evicts),
            ),
            Section::list("Could never start", &self.strands),
            Section::list("Could no longer run the jobs that they can now", &queues),
            delays("Delay over the job log", "QUEUE", of_teams.collect()),
            delays("Delay by size of job", "GPUS", of_sizes.collect()),
            Section::Table {
                title: "Use over the job log",
                header: vec!["QUEUE", "QUOTA USED", "EVICTIONS", "VICTIMS HAD RUN", "UNFINISHED"],
                names: 1,
                rows: self.teams.iter().map(|it| it.row(use_cells)).collect(),
            },
        ];
        all.retain(|it| !it.is_empty());
        all
    }

    /// Jobs with the times at which the timeline has them in a `list`, unless the whole change applies at once.
    fn with_times(&self, jobs: &[String], list: fn(&Effects) -> &[String]) -> Vec<String> {
        let each = jobs.iter().map(|job| {
            let parts = self.timeline.iter().filter(|it| list(it).binary_search(job).is_ok());
            let times: Vec<_> = parts.map(|it| &*it.at).collect();
            match self.later_at.is_empty() || times.is_empty() {
                true => job.clone(),
                false => format!("{job} at {}", times.join(" and ")),
            }
        });
        each.collect()
    }

    fn edits(&self) -> Section {
        let is_timed = !self.later_at.is_empty();
        let rows = self.quotas.iter().map(|it| {
            let [from, to] = [&it.from, &it.to].map(|it| it.clone().unwrap_or("-".into()));
            let when = is_timed.then(|| it.at.clone().unwrap_or(self.at.clone()));
            let object = format!("{} {}", it.kind, it.name).trim().to_owned();
            when.into_iter().chain([object, it.subject(), from, to]).collect()
        });
        let header =
            is_timed.then_some("WHEN").into_iter().chain(["OBJECT", "FIELD", "BEFORE", "AFTER"]);
        Section::Table {
            title: "Quota",
            header: header.collect(),
            names: 2 + usize::from(is_timed),
            rows: rows.collect(),
        }
    }
}

fn delay_cells(it: &Delays) -> [String; 6] {
    let [mean, p95, worst] = it.cells();
    [count(it.jobs), mean, p95, worst, count(it.waiting), count(it.never_fit)]
}

fn use_cells(it: &Figures) -> [String; 4] {
    [percent(it.utilisation), count(it.evictions), it.victim_run(), count(it.unfinished)]
}

fn changes<const N: usize>(before: [String; N], after: [String; N]) -> [String; N] {
    std::array::from_fn(|at| match (&before[at], &after[at]) {
        (before, after) if before == after => before.clone(),
        (before, after) => format!("{before} → {after}"),
    })
}

impl<Side> Comparison<Side> {
    fn row<const N: usize>(&self, cells: impl Fn(&Side) -> [String; N]) -> Vec<String> {
        [self.name.clone()]
            .into_iter()
            .chain(changes(cells(&self.before), cells(&self.after)))
            .collect()
    }
}

impl Qualified<&Plan> {
    /// The plan as Markdown, for a pull request.
    pub fn markdown(&self) -> String {
        let unknown = Section::List { title: "Not known", items: self.unknown.clone() };
        let sections =
            self.view.sections().into_iter().chain([unknown]).filter(|it| !it.is_empty());
        format!(
            "### {}\n{}",
            self.view.headline(),
            sections.map(|it| it.markdown()).collect::<String>()
        )
    }
}

impl fmt::Display for Hardware {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { flavors, resource, quota, allocatable } = self;
        write!(
            f,
            "the quotas in {} add up to {quota} {resource}, and the Nodes have {allocatable}",
            flavors.join(" and ")
        )
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "Applied at {}: {}", self.at, self.headline())?;
        self.sections().iter().try_for_each(|it| it.fmt(f))
    }
}
