//! Explaining a row of a job log.

use quotum_input::{Scenario, Trace};
use quotum_simulator::{Fate, JobName, JobOutcome, Millis, SimulatedCluster};
use quotum_views::Explanation;
use quotum_views::text::duration;

use super::complete;
use super::subject::Subject;
use crate::job_status::JobStatus;
use crate::jobs::job_row;
use crate::{Error, When};

/// The indexes of the rows with this name, in the order of submission.
pub fn rows_named(trace: &Trace, name: &str) -> Vec<usize> {
    (0..trace.rows.len()).filter(|it| trace.name(&trace.rows[*it]) == name).collect()
}

/// Explains a row at `until`, or else at its submission. The answer also says what the rest of the log does to it.
pub fn explain_row(scenario: Scenario, when: When, index: usize) -> Result<Explanation, Error> {
    let (name, submitted) = (JobName::Row(index), Millis(scenario.trace.rows[index].submit_ms));
    let mut cluster =
        When { until: when.until.or(Some(submitted.into())), ..when }.reach(scenario)?;
    let job = cluster.name(&name);
    if cluster.clock().now < submitted {
        let after = duration(submitted.seconds());
        return Err(Error::Unanswerable(format!(
            "{job} is submitted only after {after}; leave --until out to ask about it then"
        )));
    }
    let Some(so_far) = outcome(&mut cluster, &name) else {
        return Err(Error::Unanswerable(format!(
            "{job} is in no queue, because its namespace is not managed"
        )));
    };
    let mut whole = cluster.clone();
    whole.stop_reporting();
    whole.run(None)?;
    let answer = Explanation {
        job,
        kind: "Row".into(),
        queue: so_far.queue.map(|it| cluster.control().capacity().name_of(it).into()),
        outcome: outcome(&mut whole, &name).map(|it| job_row(it, &whole)),
        ..Explanation::default()
    };
    let subject = Subject::row(&cluster, index);
    let status = match (so_far.fate, so_far.why) {
        // A row whose priority class is missing has no workload to ask about.
        (Fate::Waiting, Some(why)) if !subject.exists(&cluster) => JobStatus::Waiting(why),
        _ => subject.status(&mut cluster),
    };
    complete(cluster, &subject, status, answer)
}

fn outcome(cluster: &mut SimulatedCluster, name: &JobName) -> Option<JobOutcome> {
    let mut found = None;
    cluster.for_each_outcome(|it| {
        if it.name == *name {
            found = Some(it);
        }
    });
    found
}
