//! Every job's fate.

use quotum_simulator::{Fate, JobName, JobOutcome, Millis, SimulatedCluster};
use quotum_views::{JobFate, JobRow};

/// A row for each job of a run so far, in the order of submission.
pub fn job_rows(cluster: &mut SimulatedCluster) -> impl Iterator<Item = JobRow> {
    let mut all = Vec::new();
    cluster.for_each_outcome(|it| all.push(it));
    all.sort_by(|a, b| (a.submitted, &a.name).cmp(&(b.submitted, &b.name)));
    all.into_iter().map(|it| job_row(it, cluster))
}

pub(crate) fn job_row(job: JobOutcome, cluster: &SimulatedCluster) -> JobRow {
    let (now, trace) = (cluster.clock().now, cluster.trace());
    let row = match job.name {
        JobName::Row(index) => Some(&trace.rows[index]),
        JobName::Object(_) => None,
    };
    let seconds = |millis: Option<i64>| millis.map(|it| Millis(it).seconds());
    JobRow {
        name: cluster.name(&job.name),
        queue: job.queue.map(|it| cluster.control().capacity().name_of(it).into()),
        user: row.and_then(|it| trace.user(it)).map(Into::into),
        gpus: job.gpus.to_f64(),
        submit: job.submitted.seconds(),
        start: job.history.first_start.map(Millis::seconds),
        end: job.end.map(Millis::seconds),
        run_time: job.run_time(now).seconds(),
        delay: job.delay(now).map(Millis::seconds),
        evictions: job.history.evictions,
        interruptions: job.history.interruptions,
        state: match job.fate {
            _ if job.never_fits() => JobFate::NeverFits,
            Fate::Finished => JobFate::Finished,
            Fate::Running => JobFate::Running,
            Fate::Waiting => JobFate::Waiting,
            Fate::Deleted => JobFate::Deleted,
            Fate::TimedOut => JobFate::TimedOut,
        },
        recorded_wait: seconds(row.and_then(|it| trace.recorded_wait_ms(it))),
        time_limit: seconds(row.and_then(|it| trace.time_limit_ms(it))),
        reason: job.why.map(|it| it.message),
    }
}
