//! How much of each GPU model the teams of a job log need.

use std::collections::BTreeMap;

use quotum_api::Quantity;
use quotum_input::Trace;

/// The share of a team's busy time during which its usual need covers what it asks for.
const USUAL: f64 = 0.8;
/// The steps in which GPUs, CPU and memory are counted, per step of a quota.
const STEPS: [u128; 3] = [1000, 1000, 1 << 30];

/// Whole GPUs, cores and bytes.
pub type Amounts = [i128; 3];

pub struct Needs<'t> {
    /// The models that need a flavor. `None` stands for the rows that name none, and comes first.
    pub models: Vec<Option<&'t str>>,
    /// The quotas, by the trace's index of the queue and then by the index of the model.
    pub quotas: BTreeMap<u32, BTreeMap<usize, Amounts>>,
}

/// What one team asks for of one resource over time, if no job waits.
#[derive(Default)]
struct Load {
    changes: Vec<(i64, i64)>,
    largest: i64,
}

impl<'t> Needs<'t> {
    pub fn of(trace: &'t Trace) -> Self {
        let mut loads = BTreeMap::<_, [Load; 3]>::new();
        let keys: Vec<_> =
            trace.demands.iter().map(|it| it.first_model().map(str::to_ascii_lowercase)).collect();
        let mut spellings = BTreeMap::new();
        for row in &trace.rows {
            let (demand, key) = (&trace.demands[row.demand as usize], &keys[row.demand as usize]);
            let spelling = spellings.entry(key).or_insert(demand.first_model());
            *spelling = demand.first_model().min(*spelling);
            // Each pod's share is rounded up.
            let rounded = |total: i64| total.saturating_add(i64::from(demand.pods) - 1);
            let amounts = [
                demand.milli_gpus,
                demand.cpu.map(Quantity::ceil_milli).filter(|it| *it > 0).map_or(0, rounded),
                demand.memory.map(Quantity::ceil_units).filter(|it| *it > 0).map_or(0, rounded),
            ];
            let loads = loads.entry((row.queue, key)).or_default();
            for (load, amount) in loads.iter_mut().zip(amounts).filter(|it| it.1 > 0) {
                load.changes.extend([
                    (row.submit_ms, amount),
                    (row.submit_ms + row.duration_ms.max(1), -amount),
                ]);
                load.largest = load.largest.max(amount);
            }
        }
        let indexes: BTreeMap<_, _> = spellings.keys().zip(0..).collect();
        let mut quotas = BTreeMap::<_, BTreeMap<_, _>>::new();
        for ((queue, key), loads) in loads {
            let needs = loads.map(|it| it.need().unsigned_abs());
            let [gpus, cores, gibibytes] =
                [0, 1, 2].map(|at| needs[at].div_ceil(STEPS[at]) as i128);
            quotas.entry(queue).or_default().insert(indexes[&key], [gpus, cores, gibibytes << 30]);
        }
        let mut models: Vec<_> = spellings.values().copied().collect();
        models.extend(models.is_empty().then_some(None));
        Self { models, quotas }
    }
}

impl Load {
    fn need(mut self) -> i128 {
        self.changes.sort_unstable();
        let (mut level, mut time_at) = (0, BTreeMap::<i128, i64>::new());
        for pair in self.changes.windows(2) {
            level += i128::from(pair[0].1);
            *time_at.entry(level).or_default() += pair[1].0 - pair[0].0;
        }
        time_at.retain(|level, _| *level > 0);
        let mut left = time_at.values().sum::<i64>() as f64 * USUAL;
        let reached = time_at.into_iter().find(|(_, time)| {
            left -= *time as f64;
            left <= 0.0
        });
        reached.map_or(0, |(level, _)| level).max(self.largest.into())
    }
}
