//! The rows of namespaces whose jobs are not queued. Like such a Job, each starts at once.

use std::collections::BTreeSet;

use quotum_control::Control;
use quotum_input::{QueueRef, Trace};
use quotum_ledger::Millis;

#[derive(Clone, Default)]
pub struct UnmanagedRows {
    /// The end and the index of each row that runs.
    running: BTreeSet<(Millis, usize)>,
    /// The namespace of every row that has finished outside the queues.
    namespaces: BTreeSet<String>,
    /// Settings have changed since the namespaces of the running rows were last checked.
    has_new_settings: bool,
}

pub fn namespace_of(trace: &Trace, index: usize) -> Option<&str> {
    match &trace.queues[trace.rows[index].queue as usize] {
        QueueRef::Local { namespace, .. } => Some(namespace),
        QueueRef::Cluster(_) => None,
    }
}

/// Whether a row is in a namespace whose jobs are not queued.
pub fn is_unmanaged(trace: &Trace, index: usize, control: &Control) -> bool {
    namespace_of(trace, index).is_some_and(|it| !control.catalog().manages_jobs_in(it))
}

impl UnmanagedRows {
    /// Starts a row if its namespace is not managed, and returns whether it did.
    pub fn start(&mut self, trace: &Trace, index: usize, control: &Control, now: Millis) -> bool {
        if !is_unmanaged(trace, index, control) {
            return false;
        }
        self.running.insert((now + super::run_length(trace, index, Millis::ZERO), index));
        true
    }

    pub fn next_ending(&self) -> Option<Millis> {
        self.running.first().map(|(at, _)| *at)
    }

    /// Ends the rows that are due, and returns how many there were.
    pub fn finish_due(&mut self, trace: &Trace, now: Millis) -> u64 {
        let mut count = 0;
        while self.next_ending().is_some_and(|at| at <= now)
            && let Some((_, index)) = self.running.pop_first()
        {
            self.namespaces.extend(namespace_of(trace, index).map(String::from));
            count += 1;
        }
        count
    }

    pub fn note_new_settings(&mut self) {
        self.has_new_settings = true;
    }

    /// Stops the rows whose namespace has come to be managed, and returns them in the trace's order.
    pub fn take_managed(&mut self, trace: &Trace, control: &Control) -> Vec<usize> {
        if !std::mem::take(&mut self.has_new_settings) {
            return Vec::new();
        }
        self.take(|index| !is_unmanaged(trace, index, control))
    }

    /// Stops the rows that `is_stopped` picks by their index, and returns them in the trace's order.
    pub fn take(&mut self, is_stopped: impl Fn(usize) -> bool) -> Vec<usize> {
        let stopped = self.running.extract_if(.., |(_, index)| is_stopped(*index));
        let mut stopped: Vec<_> = stopped.map(|(_, index)| index).collect();
        stopped.sort_unstable();
        stopped
    }

    /// The namespaces of the rows that run outside the queues, or have finished there.
    pub fn namespaces<'a>(&'a self, trace: &'a Trace) -> BTreeSet<&'a str> {
        let of_running = self.running.iter().filter_map(|(_, index)| namespace_of(trace, *index));
        self.namespaces.iter().map(String::as_str).chain(of_running).collect()
    }
}
