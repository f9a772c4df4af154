//! The one gang as which the components of a heterogeneous job are replayed.

use std::collections::BTreeSet;

use quotum_api::MILLI_PER_GPU;

use crate::limits::{MAX_GPUS, MAX_PODS};
use crate::trace::demands::Demands;
use crate::trace::{Demand, Row};

/// The row of a job with the GPUs of all its components. A gang frees its GPUs all at once, so its duration is set to
/// keep their recorded GPU time. Its queue is that of the component which used the most.
pub(super) fn gang(components: &[Row], demands: &mut Demands) -> Row {
    let demand_of = |row: &Row| &demands.all[row.demand as usize];
    let gpus = |row: &Row| i128::from(demand_of(row).milli_gpus);
    let gpu_time = |row: &Row| gpus(row) * i128::from(row.duration_ms);
    let first = components[0];
    let duration_ms = match components.iter().map(gpus).sum::<i128>() {
        0 => components.iter().map(|it| it.duration_ms).max().unwrap_or_default(),
        all => ((components.iter().map(gpu_time).sum::<i128>() + all / 2) / all) as i64,
    };
    let queue = components.iter().rev().max_by_key(|it| gpu_time(it)).unwrap_or(&first).queue;
    let demand = sum(&components.iter().map(demand_of).collect::<Vec<_>>());
    Row { demand: demands.index(demand), duration_ms, queue, ..first }
}

/// The GPUs of several demands, in the largest identical pods into which each of theirs can be cut.
fn sum(parts: &[&Demand]) -> Demand {
    let with_gpus = || parts.iter().filter(|it| it.milli_gpus > 0);
    let milli_gpus = with_gpus().fold(0, |sum: i64, it| sum.saturating_add(it.milli_gpus));
    let each =
        with_gpus().map(|it| it.milli_gpus / i64::from(it.pods)).fold(0, greatest_common_divisor);
    let pods = milli_gpus.checked_div(each).filter(|it| *it <= MAX_PODS).map_or(1, |it| it as u32);
    let models: Option<Vec<_>> = with_gpus().map(|it| it.gpu_model.as_deref()).collect();
    let models: BTreeSet<_> = models.into_iter().flatten().flat_map(|it| it.split('|')).collect();
    let gpu_model = (!models.is_empty()).then(|| Vec::from_iter(models).join("|"));
    Demand {
        pods,
        milli_gpus: milli_gpus.min(MAX_GPUS * MILLI_PER_GPU),
        gpu_model,
        recorded_gpus: with_gpus().flat_map(|it| it.gpus_by_model()).collect(),
        ..parts[0].clone()
    }
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
