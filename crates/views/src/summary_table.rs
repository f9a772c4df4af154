//! A simulation's summary as text.

use std::fmt;

use crate::text::{count, counted, duration, hours, printable, table};
use crate::{Figures, NeverStarted, Summary};

const HEADER: [&str; 11] = [
    "\nQUEUE",
    "\nJOBS",
    "\nFINISHED",
    "\nEVICTIONS",
    "WAIT\nMEAN",
    "WAIT\nMEDIAN",
    "WAIT\nP95",
    "GPU-H\nOWNED",
    "GPU-H\nBORROWED",
    "GPU-H\nLOST",
    "QUOTA\nUSED",
];
const MAX_REASONS: usize = 20;

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Figures { finished, unfinished, started, evictions, .. } = self.total;
        writeln!(
            f,
            "Simulated {} from {}: {} of {} finished, with {}.\n",
            duration(self.duration_seconds),
            self.start,
            count(finished),
            counted(finished + unfinished, "job"),
            counted(evictions, "eviction"),
        )?;

        let rows = self.queues.iter().map(|queue| row(&queue.name, &queue.figures));
        writeln!(f, "{}", table(HEADER, 1, rows.chain([row("(all)", &self.total)])))?;
        match self.stranded_gpu_hours.map(hours) {
            Some(it) => {
                writeln!(f, "\nNodes were modelled. {it} GPU-hours were free but stranded.")?;
            }
            None => {
                writeln!(f, "\nNodes were not modelled: a job starts as soon as it has quota.")?;
            }
        }

        if finished + unfinished == 0 {
            writeln!(f, "No job was submitted. To replay a job log, add --trace FILE.")?;
        }
        if !self.never_started.is_empty() {
            writeln!(f, "\n{} never started:", counted(finished + unfinished - started, "job"))?;
        }
        self.never_started.iter().take(MAX_REASONS).try_for_each(|group| write!(f, "{group}"))?;
        match self.never_started.len().saturating_sub(MAX_REASONS) {
            0 => Ok(()),
            more => writeln!(f, "  and {}; -o json lists all", counted(more as u64, "more reason")),
        }
    }
}

impl fmt::Display for NeverStarted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "  {}", printable(&self.examples.join(", ")))?;
        if self.jobs > self.examples.len() as u64 {
            write!(f, " and {} more", count(self.jobs - self.examples.len() as u64))?;
        }
        if let Some(queue) = &self.queue {
            write!(f, " in {}", printable(queue))?;
        }
        writeln!(f, "\n    {}: {}", self.reason, printable(&self.message))
    }
}

fn row(name: &str, figures: &Figures) -> [String; HEADER.len()] {
    let wait = |seconds| if figures.started == 0 { "-".into() } else { duration(seconds) };
    [
        printable(name),
        count(figures.finished + figures.unfinished),
        count(figures.finished),
        count(figures.evictions),
        wait(figures.mean_wait_seconds),
        wait(figures.median_wait_seconds),
        wait(figures.p95_wait_seconds),
        hours(figures.owned_gpu_hours),
        hours(figures.borrowed_gpu_hours),
        hours(figures.lost_gpu_hours),
        figures.utilisation.map_or("-".into(), |it| format!("{:.0}%", it * 100.0)),
    ]
}
