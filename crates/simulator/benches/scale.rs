//! How time and memory grow with the number of jobs: `cargo bench -p quotum-simulator --bench scale`.

#![expect(clippy::print_stdout, reason = "the figures are the output")]

mod peak;

use std::fmt::Write;
use std::time::Instant;

use fastrand::Rng;
use quotum_simulator::SimulatedCluster;

/// The same allocator as in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const COHORTS: usize = 10;
const QUEUES: usize = 200;
const GPUS_PER_QUEUE: u32 = 32;
const LOAD: f64 = 0.9;
const SIZES: [u32; 10] = [1, 1, 1, 1, 2, 2, 4, 8, 8, 16];
const MEAN_SECONDS: f64 = 3600.0;
const REPEATS: usize = 3;

fn manifests() -> String {
    let head = "---\napiVersion: kueue.x-k8s.io/v1beta2";
    let queues = (0..QUEUES).map(|index| {
        format!(
            "{head}
kind: ClusterQueue
metadata: {{name: q{index}}}
spec:
  cohortName: c{}
  namespaceSelector: {{}}
  preemption: {{reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors: [{{name: gpu, resources: [{{name: nvidia.com/gpu, nominalQuota: {GPUS_PER_QUEUE}}}]}}]
",
            index % COHORTS
        )
    });
    format!("{head}\nkind: ResourceFlavor\nmetadata: {{name: gpu}}\n") + &queues.collect::<String>()
}

/// A trace with Poisson arrivals and exponential run times. Half of each cohort's queues submit twice as much as the
/// others, so they borrow and are reclaimed from. One job in ten has a higher priority.
fn trace(jobs: usize) -> Result<String, std::fmt::Error> {
    let mut rng = Rng::with_seed(0);
    let mean_gpus = f64::from(SIZES.iter().sum::<u32>()) / SIZES.len() as f64;
    let mean_gap = mean_gpus * MEAN_SECONDS / (LOAD * QUEUES as f64 * f64::from(GPUS_PER_QUEUE));
    let (mut csv, mut now) = (String::from("queue,submit,duration,gpus,priority\n"), 0.0);
    for _ in 0..jobs {
        now -= mean_gap * (1.0 - rng.f64()).ln();
        let seconds = -MEAN_SECONDS * (1.0 - rng.f64()).ln();
        let (queue, gpus) = (rng.usize(..QUEUES * 3 / 2) % QUEUES, SIZES[rng.usize(..SIZES.len())]);
        writeln!(csv, "q{queue},{now:.3},{seconds:.3},{gpus},{}", u8::from(rng.u8(..10) == 0))?;
    }
    Ok(csv)
}

/// The median time from text to summary.
fn measure(jobs: usize) -> Result<f64, Box<dyn std::error::Error>> {
    let (manifests, trace) = (manifests(), trace(jobs)?);
    let mut runs = Vec::new();
    for _ in 0..REPEATS {
        let started = Instant::now();
        let loaded = quotum_input::load_text(&[("queues", &manifests)], &[("jobs", &trace)]);
        let mut cluster = SimulatedCluster::new(loaded.scenario, None);
        cluster.run(None)?;
        let total = quotum_answers::summary(&mut cluster).total;
        runs.push((started.elapsed(), total));
    }
    runs.sort_by_key(|(elapsed, _)| *elapsed);
    let (elapsed, total) = &runs[REPEATS / 2];
    assert_eq!(total.finished, jobs as u64);
    println!(
        "{jobs} jobs: {elapsed:.2?}, peak {} MiB, {} evictions, mean wait {:.0} s, utilisation {:.0}%",
        peak::mebibytes(),
        total.evictions,
        total.mean_wait_seconds,
        100.0 * total.utilisation.unwrap_or(0.0),
    );
    Ok(elapsed.as_secs_f64())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (small, large) = (measure(100_000)?, measure(1_000_000)?);
    println!("ten times the jobs take {:.1} times as long", large / small);
    Ok(())
}
