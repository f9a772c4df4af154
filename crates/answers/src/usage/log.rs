//! The ledger that a job log's own times give. Nothing is simulated, so no hour is lost or moved.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use quotum_input::{QueueRef, Row, Trace, namespace_name};
use quotum_ledger::{
    Account, Checkpoint, Gpus, Holding, JobId, Meter, Millis, Periods, Records, RunId,
};
use quotum_simulator::exact_gpus;

use crate::draft::{COHORT, DEFAULT_FLAVOR, queue_names};

/// The start or the end of one row's run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    at: Millis,
    is_end: bool,
    row: u32,
}

/// Counts the rows of a log that begins at `start`, up to `end` or else to the end of its last run.
pub(super) fn records(
    trace: &Trace,
    periods: Periods,
    start: Millis,
    end: Option<Millis>,
) -> Records {
    let (mut events, mut rows_left) = (Vec::new(), HashMap::<_, u32>::default());
    for (row, index) in trace.rows.iter().zip(0..) {
        let run = run_of(trace, row);
        let event = |(at, is_end)| Event { at: start + at, is_end, row: index };
        events.extend([(run.start, false), (run.end, true)].map(event));
        *rows_left.entry(job_of(trace, row, index)).or_default() += 1;
    }
    events.sort_unstable();
    let end = end.or(events.last().map(|it| it.at)).unwrap_or(start);

    let (mut meter, mut accounts) =
        (Meter::new(periods, Checkpoint::at(start)), Accounts::new(trace));
    for Event { at, is_end, row: index } in events.into_iter().take_while(|it| it.at <= end) {
        let row = &trace.rows[index as usize];
        let job = job_of(trace, row, index);
        meter.advance(at);
        for (account, gpus) in accounts.of(row) {
            let gpus = if is_end { Gpus::ZERO - *gpus } else { *gpus };
            meter.change(
                job,
                Holding { account: account.clone(), gpus, run: RunId::default() },
                at,
            );
        }
        // The meter forgets a finished job, and would count it again for a later run.
        if is_end && let Some(left) = rows_left.get_mut(&job) {
            *left -= 1;
            if *left == 0 {
                meter.finish(job);
            }
        }
    }
    meter.advance(end);
    let (open, mut records) = (meter.open_page(), Records::default());
    meter.take_closed().into_iter().chain([open]).for_each(|it| records.add(it));
    records
}

fn run_of(trace: &Trace, row: &Row) -> Range<Millis> {
    let start = Millis(row.submit_ms) + Millis(trace.recorded_wait_ms(row).unwrap_or(0));
    start..start + Millis(row.duration_ms)
}

/// A row's job. The ids of Slurm's jobs lie above all indexes of rows.
fn job_of(trace: &Trace, row: &Row, index: u32) -> JobId {
    JobId(trace.job_number(row).map_or(index.into(), |it| u64::from(it.get()) << u32::BITS))
}

type Holdings = Vec<(Arc<Account>, Gpus)>;

/// What rows hold, under the names that the queues drafted from their log would have.
struct Accounts<'t> {
    trace: &'t Trace,
    queues: BTreeMap<u32, String>,
    /// One spelling of each model, by its name in lower case.
    models: BTreeMap<String, String>,
    /// The holdings that have been worked out, by the trace's indexes of queue, user and demand.
    known: HashMap<(u32, Option<u32>, u32), Holdings>,
}

impl<'t> Accounts<'t> {
    fn new(trace: &'t Trace) -> Self {
        let all = trace.demands.iter().flat_map(|it| it.gpus_by_model());
        let mut models: Vec<_> = all.filter_map(|it| it.model).collect();
        models.sort_unstable();
        let models = models.into_iter().rev().map(|it| (it.to_ascii_lowercase(), it)).collect();
        Self { trace, queues: queue_names(trace), models, known: HashMap::default() }
    }

    fn of(&mut self, row: &Row) -> &Holdings {
        let Self { trace, queues, models, known } = self;
        known.entry((row.queue, trace.user_index(row), row.demand)).or_insert_with(|| {
            let namespace = match &trace.queues[row.queue as usize] {
                QueueRef::Local { namespace, .. } => namespace,
                QueueRef::Cluster(_) => "",
            };
            let all = trace.demands[row.demand as usize].gpus_by_model().into_iter().map(|gpus| {
                let model = gpus.model.as_ref().map(|it| &*models[&it.to_ascii_lowercase()]);
                let account = Account {
                    queue: queues[&row.queue].as_str().into(),
                    cohort: COHORT.into(),
                    namespace: namespace.into(),
                    user: trace.user(row).unwrap_or_default().into(),
                    flavor: model.map_or(DEFAULT_FLAVOR.into(), namespace_name).into(),
                    model: model.unwrap_or_default().into(),
                    ..Account::default()
                };
                (Arc::new(account), exact_gpus(&gpus))
            });
            all.collect()
        })
    }
}
