//! The ledger's series for Prometheus.

use std::collections::BTreeMap;
use std::sync::Arc;

use quotum_reconcile::Gauge;

use crate::{Counters, GpuTime, Millis, Page, UsedTime};

/// The figures as of the latest head. Counters start at zero with each term of a leader.
#[derive(Clone, Default)]
pub(super) struct Metrics {
    used: Counters,
    pub hardware: BTreeMap<Arc<str>, crate::Gpus>,
    /// How much of the open period lies in a gap.
    gap: Millis,
    pub counted_until: Option<Millis>,
}

impl Metrics {
    pub fn update(&mut self, counters: &Counters, open: &Page) {
        for (names, new) in counters {
            // A pod whose end is heard of late takes time back, and Prometheus would take a fall for a restart.
            let old = self.used.entry(names.clone()).or_default();
            *old = UsedTime {
                held: old.held.max(new.held),
                borrowed: old.borrowed.max(new.borrowed),
                lost: old.lost.max(new.lost),
            };
        }
        self.gap = crate::length_within(open.gaps.iter().cloned(), &open.time);
    }

    pub fn gauges(&self, damaged: usize, is_newer: bool) -> Vec<Gauge> {
        let plain = |name, value| Gauge { name, labels: Vec::new(), value };
        let mut all = vec![
            plain("quotum_ledger_damaged_objects", damaged as f64),
            plain("quotum_ledger_newer_format", is_newer.into()),
            plain("quotum_ledger_gap_seconds", self.gap.seconds()),
        ];
        let until = self.counted_until.map(Millis::seconds);
        all.extend(until.map(|it| plain("quotum_ledger_counted_until_seconds", it)));
        all.extend(self.hardware.iter().map(|(model, gpus)| Gauge {
            labels: vec![("model", model.to_string())],
            ..plain("quotum_hardware_gpus", gpus.to_f64())
        }));
        for (names, used) in &self.used {
            let keys = ["cluster_queue", "cohort", "namespace", "model"];
            let counter = |name, time: GpuTime| Gauge {
                labels: keys.into_iter().zip(names.iter().map(|it| it.to_string())).collect(),
                ..plain(name, i64::from(time) as f64 / 1000.0)
            };
            all.extend([
                counter("quotum_gpu_seconds_total", used.held),
                counter("quotum_borrowed_gpu_seconds_total", used.borrowed),
                counter("quotum_lost_gpu_seconds_total", used.lost),
            ]);
        }
        all
    }
}
