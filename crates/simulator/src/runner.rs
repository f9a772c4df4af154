//! The clock of a run, and the loop that takes clusters from one event to the next.

use jiff::SignedDuration;
use quotum_ledger::Millis;

use crate::{Error, SimulatedCluster};

/// Runs clusters that share one clock. It can own them in a `Vec`, or borrow a slice of them.
#[derive(Clone)]
pub struct Runner<Clusters = Vec<SimulatedCluster>> {
    now: Millis,
    clusters: Clusters,
}

impl<Clusters: AsMut<[SimulatedCluster]>> Runner<Clusters> {
    /// # Panics
    ///
    /// If the clusters do not all start at the same date.
    pub fn new(mut clusters: Clusters) -> Self {
        let all = clusters.as_mut();
        let is_one_run = all.windows(2).all(|it| it[0].clock().start == it[1].clock().start);
        assert!(is_one_run, "clusters that share a clock must start together");
        Self { now: all.iter().map(|it| it.clock().now).max().unwrap_or_default(), clusters }
    }

    /// How far the run has come.
    pub fn now(&self) -> Millis {
        self.now
    }

    pub fn clusters(&mut self) -> &mut [SimulatedCluster] {
        self.clusters.as_mut()
    }

    /// Runs up to and including `until`. Without it, each cluster stops when nothing more can happen in it.
    pub fn run(&mut self, until: Option<SignedDuration>) -> Result<(), Error> {
        let (clusters, until) = (self.clusters.as_mut(), until.map(Millis::from));
        let next_of = |cluster: &SimulatedCluster| match until {
            Some(end) => cluster.next_wake_up().filter(|at| *at <= end),
            None => cluster.next_event(),
        };
        let mut next: Vec<_> = clusters.iter().map(next_of).collect();

        while let Some(&now) = next.iter().flatten().min() {
            self.now = self.now.max(now);
            for (cluster, next) in clusters.iter_mut().zip(&mut next) {
                if *next == Some(now) {
                    cluster.step(now)?;
                    *next = next_of(cluster);
                }
            }
        }
        self.now = self.now.max(until.unwrap_or_default());
        clusters.iter_mut().try_for_each(|it| it.pause(until))
    }
}

impl SimulatedCluster {
    /// Runs this cluster alone. See [`Runner::run`].
    pub fn run(&mut self, until: Option<SignedDuration>) -> Result<(), Error> {
        Runner::new(std::slice::from_mut(self)).run(until)
    }
}
