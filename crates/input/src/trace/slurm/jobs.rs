//! Makes one row of each run of a job, out of all that the exports have for it.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use foldhash::HashMap;

use super::export::{Entry, STEP};
use super::gang::gang;
use super::gpus::Part;
use super::id::{JobId, Tasks};
use crate::source::Location;
use crate::trace::demands::Demands;
use crate::trace::notes::{NEVER_RAN, Note, Notes, STILL_RUNNING};
use crate::trace::{Options, Row, Trace};

const REPEATED: Note = Note::warning("rows that repeat a job count once");
const REQUEUED: Note =
    Note::caveat("further runs of requeued or resized jobs are replayed as jobs of their own");
const SEVERAL_MODELS: Note =
    Note::caveat("jobs that ran on several GPU models are replayed on one of them");
const MIG: Note =
    Note::caveat("jobs on MIG slices count as those slices' share of a GPU's compute");
const MPS: Note = Note::caveat("jobs that used MPS count as that percentage of a GPU");
const SHARDS: Note = Note::new(
    "jobs that held shards count as holding no GPU, since the size of a shard is not known",
    Some("add `--shards-per-gpu` with the number from gres.conf"),
);
const NO_GPUS: Note = Note::new(
    "no row asks for a GPU, so every job counts as holding none",
    Some(
        "Slurm records GPUs only if AccountingStorageTRES has gres/gpu; older versions have them in AllocGRES",
    ),
);
const CLOCK_CHANGE: Note = Note::new(
    "jobs seem to span a change of the clocks, which puts the times after it an hour off",
    Some("name the cluster's zone, as in `--time-zone Europe/Berlin`"),
);

pub struct Jobs<'a> {
    is_for_bill: bool,
    runs: Vec<Run<'a>>,
    /// The jobs that had not started, with the tasks if they are those of an array.
    waiting: Vec<(Entry<'a>, Option<Tasks>)>,
}

#[derive(Clone, Copy)]
struct Run<'a> {
    entry: Entry<'a>,
    /// An index into the rows of the trace.
    row: usize,
    /// How many runs of the same job came before it.
    earlier: u32,
}

pub struct Merged<'a> {
    /// Whether each row of the trace has become part of another.
    pub is_dropped: Vec<bool>,
    /// The remaining rows whose model is the one that they ran on.
    pub with_models: Vec<(usize, Location<'a>)>,
}

impl<'a> Jobs<'a> {
    pub fn new(Options { is_for_bill, .. }: Options) -> Self {
        Self { is_for_bill, runs: Vec::new(), waiting: Vec::new() }
    }

    pub fn add_run(&mut self, entry: Entry<'a>, row: usize) {
        self.runs.push(Run { entry, row, earlier: 0 });
    }

    pub fn add_waiting(&mut self, entry: Entry<'a>, id: &str) {
        self.waiting.push((entry, Tasks::of(id)));
    }

    pub fn merge(
        mut self,
        trace: &mut Trace,
        demands: &mut Demands,
        notes: &mut Notes<'a>,
    ) -> Merged<'a> {
        let mut is_dropped = vec![false; if self.runs.is_empty() { 0 } else { trace.rows.len() }];
        self.runs.iter().for_each(|it| is_dropped[it.row] = true);
        self.forget_only_cluster();
        self.drop_repeats(&mut trace.rows, notes);
        self.count_waiting(notes);
        self.number_jobs(trace);
        self.runs.iter().for_each(|it| is_dropped[it.row] = false);
        self.join_components(trace, demands, &mut is_dropped);
        if let Some(first) = self.runs.iter().min_by_key(|it| it.row)
            && self.runs.iter().all(|it| it.entry.lacks_gpus)
        {
            notes.add_many(NO_GPUS, self.runs.len() as u64, first.entry.at);
        }
        let mut with_models = Vec::new();
        for &Run { entry, row, earlier } in &self.runs {
            if earlier > 0 {
                rename(trace, row, |name| format!("{name}#{}", earlier + 1));
            }
            let model = demands.all[trace.rows[row].demand as usize]
                .gpu_model
                .as_ref()
                .filter(|_| entry.has_model);
            with_models.extend(model.map(|_| (row, entry.at)));
            let part = entry.part.map(|part| match part {
                Part::MigSlice => MIG,
                Part::Mps => MPS,
                Part::UnknownShards => SHARDS,
            });
            let has_several_models = model.is_some_and(|it| it.contains('|'));
            let others = [
                (earlier > 0 && !self.is_for_bill).then_some(REQUEUED),
                (has_several_models && !self.is_for_bill).then_some(SEVERAL_MODELS),
                entry.is_running.then_some(STILL_RUNNING),
                entry.spans_clock_change.then_some(CLOCK_CHANGE),
            ];
            others.into_iter().chain([part]).flatten().for_each(|it| notes.add(it, entry.at));
        }
        Merged { is_dropped, with_models }
    }

    /// Lets exports without the field `Cluster` match the others, if those are all of one cluster.
    fn forget_only_cluster(&mut self) {
        let runs = self.runs.iter_mut().map(|it| &mut it.entry);
        let entries = runs.chain(self.waiting.iter_mut().map(|it| &mut it.0));
        let ids: Vec<_> =
            entries.filter_map(|it| it.id.as_mut()).filter(|it| it.cluster != 0).collect();
        if ids.iter().all(|it| it.cluster == ids[0].cluster) {
            ids.into_iter().for_each(|it| it.cluster = 0);
        }
    }

    /// Keeps one row for each run, with the latest news of it, and numbers the runs of each job.
    fn drop_repeats(&mut self, rows: &mut [Row], notes: &mut Notes<'a>) {
        self.runs.sort_by_key(|it| {
            (it.entry.id, rows[it.row].queue, it.entry.submitted, it.entry.started)
        });
        self.runs.dedup_by(|next, kept| {
            let (new, old) = (rows[next.row], rows[kept.row]);
            if next.entry.id.is_none() || (next.entry.id, new.queue) != (kept.entry.id, old.queue) {
                return false;
            }
            let after =
                next.entry.started.zip(kept.entry.started).map_or(0, |(new, old)| new - old);
            if next.entry.submitted != kept.entry.submitted {
                // A spreadsheet saves the step `7.0` as `7`, which then seems to start while job 7 runs.
                let is_same_file = next.entry.at.source.rank == kept.entry.at.source.rank;
                let is_step = is_same_file
                    && next.entry.may_be_step
                    && next.entry.started.is_some()
                    && (0..old.duration_ms).contains(&after);
                match is_step {
                    true => notes.add(STEP, next.entry.at),
                    false => next.earlier = kept.earlier + 1,
                }
                return is_step;
            }
            let is_resized = after == old.duration_ms && new.demand != old.demand;
            if after > old.duration_ms || is_resized {
                next.earlier = kept.earlier + 1;
                return false;
            }
            // An export with `--truncate` has only the part of a run that is within its period.
            let duration_ms = match (kept.entry.is_running, next.entry.is_running) {
                (true, false) => after + new.duration_ms,
                (false, true) if after == 0 => old.duration_ms,
                _ => old.duration_ms.max(after + new.duration_ms),
            };
            kept.entry.is_running = next.entry.is_running && (kept.entry.is_running || after > 0);
            rows[kept.row].duration_ms = duration_ms;
            notes.add(REPEATED, next.entry.at);
            true
        });
    }

    /// Counts the jobs that no export has a run of.
    fn count_waiting(&self, notes: &mut Notes<'a>) {
        if self.waiting.is_empty() {
            return;
        }
        let mut counted: BTreeSet<_> =
            self.runs.iter().filter_map(|it| it.entry.id).map(JobId::whole).collect();
        // A later export lists fewer tasks of an array as waiting, so the longest list has them all.
        let mut arrays = BTreeMap::<_, (&Tasks, _)>::new();
        for (entry, tasks) in &self.waiting {
            match (entry.id, tasks) {
                (Some(id), Some(tasks)) => {
                    let longest = arrays.entry(id).or_insert((tasks, entry.at));
                    if tasks.count() > longest.0.count() {
                        *longest = (tasks, entry.at);
                    }
                }
                (id, _) if id.is_none_or(|it| counted.insert(it.whole())) => {
                    notes.add(NEVER_RAN, entry.at);
                }
                _ => {}
            }
        }
        for (id, (tasks, at)) in arrays {
            let others = counted.range(id..=JobId { task: Some(u32::MAX), ..id });
            let others = others.filter(|it| it.task.is_some_and(|it| tasks.contains(it)));
            notes.add_many(NEVER_RAN, tasks.count().saturating_sub(others.count() as u64), at);
        }
    }

    /// Gives one number to all runs and components of each job.
    fn number_jobs(&self, trace: &mut Trace) {
        let mut numbers = HashMap::default();
        for (run, number) in self.runs.iter().zip(1..) {
            let (Some(id), row) = (run.entry.id, trace.rows[run.row]) else { continue };
            let Some(details) = trace.details.get_mut(row.details as usize) else { continue };
            // Slurm uses an ID again once its numbers wrap around. Only components may differ in their account.
            let owner = (details.user, id.component.is_none().then_some(row.queue));
            details.job_number =
                NonZeroU32::new(*numbers.entry((id.whole(), owner)).or_insert(number));
        }
    }

    /// Makes one run of the components of a heterogeneous job, since they start together. A bill keeps their rows.
    fn join_components(
        &mut self,
        trace: &mut Trace,
        demands: &mut Demands,
        is_dropped: &mut [bool],
    ) {
        let is_component = |it: &Run| it.entry.id.is_some_and(|it| it.component.is_some());
        let mut components: Vec<_> = self.runs.extract_if(.., |it| is_component(it)).collect();
        let job = |it: &Run| (it.entry.id.map(JobId::whole), it.earlier);
        components.sort_by_key(job);
        for components in components.chunk_by(|a, b| job(a) == job(b)) {
            let mut whole = components[0];
            if !self.is_for_bill {
                let rows: Vec<_> = components.iter().map(|it| trace.rows[it.row]).collect();
                trace.rows[whole.row] = gang(&rows, demands);
                rename(trace, whole.row, |name| name.strip_suffix("+0").unwrap_or(name).into());
                components[1..].iter().for_each(|it| is_dropped[it.row] = true);
            }
            for Run { entry, .. } in components {
                whole.entry.is_running |= entry.is_running;
                whole.entry.has_model |= entry.has_model;
                whole.entry.lacks_gpus &= entry.lacks_gpus;
                whole.entry.part = whole.entry.part.or(entry.part);
            }
            self.runs.push(whole);
        }
    }
}

fn rename(trace: &mut Trace, row: usize, new: impl FnOnce(&str) -> String) {
    let name = new(&trace.name(&trace.rows[row]));
    trace.rows[row].name = trace.add_name(&name).unwrap_or(trace.rows[row].name);
}
