//! Sums and percentiles over the outcomes of jobs.

use quotum_simulator::{Fate, JobOutcome, Millis};
use quotum_views::{Delays, Figures, RecordedWaits};

/// Lengths of time, in no order.
#[derive(Default)]
pub struct Sample(pub Vec<Millis>);

impl Sample {
    fn mean(&self) -> f64 {
        let millis: i128 = self.0.iter().map(|it| i128::from(it.0)).sum();
        millis as f64 / self.0.len().max(1) as f64 / 1000.0
    }

    /// The least time that this share of the sample does not exceed. It is 0 for an empty sample.
    pub fn percentile(&mut self, percent: usize) -> f64 {
        match self.0.len() {
            0 => 0.0,
            len => self.0.select_nth_unstable((len * percent).div_ceil(100).max(1) - 1).1.seconds(),
        }
    }
}

#[derive(Default)]
pub struct DelayTally {
    jobs: u64,
    started: u64,
    waiting: u64,
    delays: Sample,
}

impl DelayTally {
    #[inline]
    pub fn add(&mut self, job: &JobOutcome, end: Millis) {
        let delay = job.delay(end);
        self.jobs += 1;
        self.started += u64::from(job.history.first_start.is_some());
        self.waiting += u64::from(delay.is_some() && matches!(job.fate, Fate::Waiting));
        self.delays.0.extend(delay);
    }

    pub fn view(mut self) -> Delays {
        let worst = self.delays.percentile(100);
        // A delay of zero would make jobs that got nothing look well served.
        let is_known = self.jobs == 0 || self.started > 0 || worst > 0.0;
        Delays {
            jobs: self.jobs,
            waiting: self.waiting,
            never_fit: self.jobs - self.delays.0.len() as u64,
            mean_delay_seconds: is_known.then(|| self.delays.mean()),
            p95_delay_seconds: is_known.then(|| self.delays.percentile(95)),
            max_delay_seconds: is_known.then_some(worst),
        }
    }
}

/// The jobs of one queue, or of all.
#[derive(Default)]
pub struct Tally {
    delays: DelayTally,
    finished: u64,
    evictions: u64,
    interruptions: u64,
    waits: Sample,
    recorded: Sample,
    /// The simulated waits of the jobs that have a recorded one.
    simulated: Sample,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, job: &JobOutcome, recorded_wait: Option<Millis>, end: Millis) {
        self.delays.add(job, end);
        self.finished += u64::from(matches!(job.fate, Fate::Finished));
        self.evictions += u64::from(job.history.evictions);
        self.interruptions += u64::from(job.history.interruptions);
        self.waits.0.extend(job.wait());
        // A job that has not started has waited at least until the end.
        if let Some((recorded, simulated)) = recorded_wait.zip(job.wait().or(job.delay(end))) {
            self.recorded.0.push(recorded);
            self.simulated.0.push(simulated);
        }
    }

    /// The figures about jobs. Those about GPU time are left at zero.
    pub fn view(self) -> Figures {
        let Self {
            delays,
            finished,
            evictions,
            interruptions,
            mut waits,
            mut recorded,
            mut simulated,
        } = self;
        Figures {
            finished,
            unfinished: delays.jobs - finished,
            started: delays.started,
            evictions,
            interruptions,
            mean_wait_seconds: waits.mean(),
            median_wait_seconds: waits.percentile(50),
            p95_wait_seconds: waits.percentile(95),
            recorded: (!recorded.0.is_empty()).then(|| RecordedWaits {
                jobs: recorded.0.len() as u64,
                mean_wait_seconds: recorded.mean(),
                median_wait_seconds: recorded.percentile(50),
                p95_wait_seconds: recorded.percentile(95),
                simulated_mean_wait_seconds: simulated.mean(),
                simulated_median_wait_seconds: simulated.percentile(50),
                simulated_p95_wait_seconds: simulated.percentile(95),
            }),
            delays: delays.view(),
            ..Figures::default()
        }
    }
}
