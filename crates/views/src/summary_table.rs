//! A simulation's summary as text.

use std::fmt;

use crate::text::{count, counted, duration, hours, percent, printable};
use crate::{Delays, Figures, NeverStarted, Section, Summary};

const MAX_REASONS: usize = 20;

impl Delays {
    /// The mean, the 95th percentile and the worst. A plus marks figures that count jobs which still wait.
    pub fn cells(&self) -> [String; 3] {
        let mark = if self.waiting > 0 { "+" } else { "" };
        [self.mean_delay_seconds, self.p95_delay_seconds, self.max_delay_seconds].map(|it| match it
        {
            Some(seconds) if self.jobs > 0 => duration(seconds) + mark,
            None if self.jobs > 0 => "never".into(),
            _ => "-".into(),
        })
    }
}

impl Figures {
    /// How long the evicted jobs had run, at the median.
    pub fn victim_run(&self) -> String {
        self.median_victim_run_seconds.map_or("-".into(), duration)
    }
}

impl Summary {
    fn rows<const N: usize>(
        &self,
        cells: impl Fn(&Figures) -> Option<[String; N]>,
    ) -> Vec<Vec<String>> {
        let all =
            self.queues.iter().map(|it| (&*it.name, &it.figures)).chain([("(all)", &self.total)]);
        all.filter_map(|(name, it)| Some([name.to_owned()].into_iter().chain(cells(it)?).collect()))
            .collect()
    }

    /// The delays of each queue, which are the summary's headline.
    pub fn delays(&self) -> Section {
        let header = ["QUEUE", "JOBS", "FINISHED", "WAITING", "NEVER FIT", "MEAN", "P95", "WORST"];
        let rows = self.rows(|Figures { delays, finished, .. }| {
            let [jobs, finished, waiting, never_fit] =
                [delays.jobs, *finished, delays.waiting, delays.never_fit].map(count);
            let [mean, p95, worst] = delays.cells();
            Some([jobs, finished, waiting, never_fit, mean, p95, worst])
        });
        Section::Table {
            title: "Delay, which is all waiting and every lost run",
            header: header.into(),
            names: 1,
            rows,
        }
    }

    /// The tables that follow the delays.
    pub fn details(&self) -> Vec<Section> {
        let sizes = self.sizes.iter().filter(|_| self.sizes.len() > 1).map(|it| {
            let counts = [it.delays.jobs, it.delays.waiting, it.delays.never_fit].map(count);
            [it.name.clone()].into_iter().chain(counts).chain(it.delays.cells()).collect()
        });
        let recorded = self.rows(|it| {
            let it = it.recorded.as_ref()?;
            let [a, b, c, d, e, f] = [
                it.mean_wait_seconds,
                it.simulated_mean_wait_seconds,
                it.median_wait_seconds,
                it.simulated_median_wait_seconds,
                it.p95_wait_seconds,
                it.simulated_p95_wait_seconds,
            ]
            .map(duration);
            Some([count(it.jobs), a, b, c, d, e, f])
        });
        let usage = self.rows(|it| {
            let wait = |seconds| if it.started == 0 { "-".into() } else { duration(seconds) };
            let [owned, borrowed, lost] =
                [it.owned_gpu_hours, it.borrowed_gpu_hours, it.lost_gpu_hours].map(hours);
            let [mean, p95] = [it.mean_wait_seconds, it.p95_wait_seconds].map(wait);
            Some([
                mean,
                p95,
                count(it.evictions),
                it.victim_run(),
                owned,
                borrowed,
                lost,
                percent(it.utilisation),
            ])
        });
        let table = |title, header: &[&'static str], rows| Section::Table {
            title,
            header: header.into(),
            names: 1,
            rows,
        };
        let mut all = vec![
            table(
                "Delay by size of job",
                &["GPUS", "JOBS", "WAITING", "NEVER FIT", "MEAN", "P95", "WORST"],
                sizes.collect(),
            ),
            table(
                "Waits for the first start, as the log recorded them and as simulated",
                &[
                    "\nQUEUE",
                    "\nJOBS",
                    "RECORDED\nMEAN",
                    "SIMULATED\nMEAN",
                    "RECORDED\nMEDIAN",
                    "SIMULATED\nMEDIAN",
                    "RECORDED\nP95",
                    "SIMULATED\nP95",
                ],
                recorded,
            ),
            table(
                "First starts, evictions and use",
                &[
                    "\nQUEUE",
                    "WAIT\nMEAN",
                    "WAIT\nP95",
                    "\nEVICTIONS",
                    "VICTIMS\nHAD RUN",
                    "GPU-H\nOWNED",
                    "GPU-H\nBORROWED",
                    "GPU-H\nLOST",
                    "QUOTA\nUSED",
                ],
                usage,
            ),
        ];
        all.retain(|it| !it.is_empty());
        all
    }

    /// Sentences on how to read the tables.
    pub fn notes(&self) -> Vec<String> {
        let Figures { delays, min_victim_run_seconds: min, max_victim_run_seconds: max, .. } =
            &self.total;
        let waiting = (delays.waiting > 0).then(|| {
            format!(
                "A plus marks a delay that is still growing, since the run ends with {} waiting.",
                counted(delays.waiting, "job")
            )
        });
        let victims = min.zip(*max).filter(|(min, max)| min < max).map(|(min, max)| {
            format!(
                "Victims had run for between {} and {}; the table has the median.",
                duration(min),
                duration(max)
            )
        });
        let interruptions = (self.total.interruptions > 0).then(|| {
            format!(
                "A lost Node or a failed GPU interrupted {}.",
                counted(self.total.interruptions, "run")
            )
        });
        let unqueued =
            delays.jobs - self.queues.iter().map(|it| it.figures.delays.jobs).sum::<u64>();
        let unqueued = (unqueued > 0).then(|| {
            format!("Only the total has the {} in no ClusterQueue.", counted(unqueued, "job"))
        });
        let recorded = (self.total.recorded.is_some() && delays.never_fit > 0)
            .then(|| "The recorded waits leave out the jobs that never fit here.".into());
        let period = (self.utilisation_end != self.end).then(|| {
            format!(
                "Quota used is measured up to the last submission, at {}.",
                self.utilisation_end
            )
        });
        let nodes = match self.stranded_gpu_hours.map(hours) {
            Some(it) => format!("Nodes were modelled. {it} GPU-hours were free but stranded."),
            None => "Nodes were not modelled: in a flavor without a topology, quota is all that a job needs.".into(),
        };
        let hint = (delays.jobs == 0)
            .then(|| "No job was submitted. To replay a job log, add --trace FILE.".into());
        [waiting, unqueued, recorded, victims, interruptions, period, Some(nodes), hint]
            .into_iter()
            .flatten()
            .collect()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Figures { finished, started, evictions, ref delays, .. } = self.total;
        writeln!(
            f,
            "Simulated {} from {}: {} of {} finished, with {}.",
            duration(self.duration_seconds),
            self.start,
            count(finished),
            counted(delays.jobs, "job"),
            counted(evictions, "eviction"),
        )?;
        [self.delays()].iter().chain(&self.details()).try_for_each(|it| it.fmt(f))?;
        writeln!(f, "\n{}", self.notes().join("\n"))?;
        if !self.never_started.is_empty() {
            writeln!(f, "\n{} never started:", counted(delays.jobs - started, "job"))?;
        }
        self.never_started.iter().take(MAX_REASONS).try_for_each(|group| write!(f, "{group}"))?;
        match self.never_started.len().saturating_sub(MAX_REASONS) {
            0 => Ok(()),
            more => writeln!(f, "  and {}; -o json lists all", counted(more as u64, "more reason")),
        }
    }
}

impl NeverStarted {
    /// The names of the jobs, their queue, and what became of them.
    pub fn subject(&self) -> String {
        let more = self.jobs - self.examples.len() as u64;
        let more = if more > 0 { format!(" and {} more", count(more)) } else { String::new() };
        let queue = self.queue.iter().map(|it| format!(" in {it}")).collect::<String>();
        let fate = if self.reason == "NeverFits" { " could never fit" } else { "" };
        format!("{}{more}{queue}{fate}:", self.examples.join(", "))
    }
}

impl fmt::Display for NeverStarted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "  {}", printable(&self.subject()))?;
        self.message.split("; ").try_for_each(|it| writeln!(f, "    {}", printable(it)))
    }
}
