//! The rows of namespaces whose jobs are not queued. Like such a Job, each starts at once.

use std::collections::BTreeSet;

use quotum_control::Control;
use quotum_input::{QueueRef, Trace};
use quotum_usage::Millis;

#[derive(Clone, Default)]
pub struct UnmanagedRows {
    /// The end and the index of each row that runs.
    running: BTreeSet<(Millis, usize)>,
    /// The namespace of every row that has run outside the queues.
    namespaces: BTreeSet<String>,
    /// Settings have changed since the namespaces of the running rows were last checked.
    has_new_settings: bool,
}

/// The namespace of a row, if the jobs in it are not queued.
fn unmanaged_namespace<'a>(trace: &'a Trace, index: usize, control: &Control) -> Option<&'a str> {
    match &trace.queues[trace.rows[index].queue as usize] {
        QueueRef::Local { namespace, .. } if !control.catalog().manages_jobs_in(namespace) => {
            Some(namespace)
        }
        _ => None,
    }
}

pub fn is_unmanaged(trace: &Trace, index: usize, control: &Control) -> bool {
    unmanaged_namespace(trace, index, control).is_some()
}

impl UnmanagedRows {
    /// Starts a row if its namespace is not managed, and returns whether it did.
    pub fn start(&mut self, trace: &Trace, index: usize, control: &Control, now: Millis) -> bool {
        let Some(namespace) = unmanaged_namespace(trace, index, control) else { return false };
        self.running.insert((now + Millis(trace.rows[index].duration_ms), index));
        self.namespaces.insert(namespace.into());
        true
    }

    pub fn next_ending(&self) -> Option<Millis> {
        self.running.first().map(|(at, _)| *at)
    }

    pub fn finish_due(&mut self, now: Millis) {
        while self.next_ending().is_some_and(|at| at <= now) {
            self.running.pop_first();
        }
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

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.namespaces.iter().map(String::as_str)
    }
}
