//! Loads job logs from files, as the command line does.

use std::sync::Arc;

use quotum_input::{Inputs, QueueRef, Trace};

pub struct Log {
    pub trace: Arc<Trace>,
    /// Each message after its line, and then its hint.
    pub messages: String,
    pub hints: String,
    pub errors: usize,
}

/// Loads logs, and manifests if a file is YAML. `options` has rules for columns, a time zone and shards per GPU.
pub fn load<T: AsRef<[u8]>>(files: &[(&str, T)], options: &str) -> Log {
    let folder = tempfile::tempdir().expect("a folder");
    let paths = files.iter().map(|(name, bytes)| {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).expect("a writable folder");
        path
    });
    let (manifests, traces): (Vec<_>, Vec<_>) =
        paths.partition(|it| it.extension().is_some_and(|it| it == "yaml"));
    let (rules, others): (Vec<_>, Vec<_>) =
        options.split_whitespace().partition(|it| it.contains('='));
    let columns: Vec<_> = rules.iter().map(|it| it.parse().expect("a rule")).collect();
    let zone = others.iter().find_map(|it| quotum_api::calendar::time_zone(it).ok());
    let inputs = Inputs {
        manifests: &manifests,
        traces: &traces,
        columns: &columns,
        time_zone: zone.as_ref(),
        shards_per_gpu: others.iter().find_map(|it| it.parse().ok()),
        ..Inputs::default()
    };
    let loaded = inputs.load();
    let messages = (loaded.diagnostics.findings())
        .map(|it| format!("{}: {}\n", it.origin.map_or(0, |it| it.line), it.message));
    Log {
        trace: loaded.scenario.trace,
        messages: messages.collect(),
        hints: loaded.diagnostics.findings().filter_map(|it| it.hint).collect(),
        errors: loaded.diagnostics.error_count(),
    }
}

impl Log {
    /// Each row as `name queue submit duration gpus pods`, with its model if it has one. Times are in `unit`s of a
    /// millisecond.
    fn rows_in(&self, unit: i64) -> Vec<String> {
        let trace = &self.trace;
        let rows = trace.rows.iter().map(|row| {
            let (demand, name) = (&trace.demands[row.demand as usize], trace.name(row));
            let (QueueRef::Cluster(queue) | QueueRef::Local { name: queue, .. }) =
                &trace.queues[row.queue as usize];
            let name = name.rsplit('/').next().unwrap_or_default();
            let (submit, duration) = (row.submit_ms / unit, row.duration_ms / unit);
            let model = demand.gpu_model.as_deref().unwrap_or_default();
            format!(
                "{name} {queue} {submit} {duration} {} {} {model}",
                demand.milli_gpus, demand.pods
            )
        });
        rows.map(|it| it.trim_end().into()).collect()
    }

    /// The rows of a log that must have no error, with times in seconds.
    #[track_caller]
    pub fn rows(&self) -> Vec<String> {
        assert_eq!(self.errors, 0, "{}", self.messages);
        self.rows_in(1000)
    }

    pub fn first_date(&self) -> String {
        self.trace.first_date.map_or("none".into(), |it| it.to_string())
    }
}

/// One log's rows with times in milliseconds, and the messages.
pub fn read(name: &str, bytes: &[u8], options: &str) -> (Vec<String>, String) {
    let log = load(&[(name, bytes)], options);
    (log.rows_in(1), log.messages)
}

/// Each row's user, recorded wait and time limit, in seconds, and the messages.
pub fn details(name: &str, text: &str, options: &str) -> (Vec<String>, String) {
    let Log { trace, messages, .. } = load(&[(name, text)], options);
    let seconds = |it: Option<i64>| it.map_or("-".into(), |it| (it / 1000).to_string());
    let rows = trace.rows.iter().map(|row| {
        let (wait, limit) = (trace.recorded_wait_ms(row), trace.time_limit_ms(row));
        format!("{} {} {}", trace.user(row).unwrap_or("-"), seconds(wait), seconds(limit))
    });
    (rows.collect(), messages)
}
