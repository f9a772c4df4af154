//! The figures behind the report and the dashboard.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use quotum_api::{Kind, MILLI_PER_GPU};
use quotum_engine::{Amount, NodeCapacity};
use quotum_input::Scenario;
use quotum_ledger::{GpuTime, Millis};
use quotum_reconcile::Name;
use quotum_simulator::SimulatedCluster;
use quotum_views::{Moment, NodeLoad, Overview, Rack, Series, Summary, Timeline, WaitingJob};

use crate::{Error, When, status};

const STEPS: i32 = 240;
const WAITING_PER_QUEUE: usize = 25;
/// The node labels that stand in for a rack where no topology has racks. The first that a node has is used.
const RACK_LABELS: [&str; 3] =
    ["nvidia.com/gpu.clique", "topology.kubernetes.io/zone", "nvidia.com/gpu.product"];

/// Replays a run whose summary is known, to draw its overview. The moment shown is the end of a run that was cut short,
/// and otherwise the busiest.
pub fn overview(scenario: Scenario, when: When, summary: Summary) -> Result<Overview, Error> {
    let mut cluster = SimulatedCluster::new(scenario, when.start);
    let (length, mut history) =
        (SignedDuration::from_secs_f64(summary.duration_seconds), History::default());
    let (mut busiest, mut shown) = (None, Moment::default());
    for step in 0..=STEPS {
        cluster.run(Some(length * step / STEPS))?;
        let sample = Sample::of(&cluster);
        let control = cluster.control();
        let waiting: usize = control
            .catalog()
            .quotas()
            .queue_ids()
            .map(|it| control.capacity().pending_count(it))
            .sum();
        let load = Some((sample.queues.values().map(|it| it.used).sum::<f64>(), waiting));
        if when.until.map_or(load > busiest, |_| step == STEPS) {
            (busiest, shown) = (load, moment(&mut cluster));
        }
        history.0.push(sample);
    }
    Ok(Overview {
        summary: Some(summary),
        timeline: history.timeline(true),
        moment: shown,
        ..Overview::default()
    })
}

/// The GPUs of one queue at one time.
#[derive(Clone, Copy, Default)]
struct QueueSample {
    used: f64,
    quota: f64,
    /// The GPU time that the queue has used since the start of the run.
    used_time: GpuTime,
}

/// The GPUs of a cluster at one time.
struct Sample {
    at: Timestamp,
    queues: BTreeMap<String, QueueSample>,
    /// All nominal quota, that of cohorts included.
    capacity: f64,
}

impl Sample {
    fn of(cluster: &SimulatedCluster) -> Self {
        let (control, measurements) = (cluster.control(), cluster.measurements());
        let now = cluster.clock().now;
        let queues = control.catalog().quotas().queue_ids().map(|id| {
            let sample = measurements.queue(id).map(|it| QueueSample {
                used: (it.owned.level() + it.borrowed.level()).to_f64(),
                quota: it.nominal.level().to_f64(),
                used_time: it.owned.until(now) + it.borrowed.until(now),
            });
            (control.capacity().name_of(id).into(), sample.unwrap_or_default())
        });
        let capacity = measurements.nominal().level().to_f64();
        Self { at: cluster.now(), queues: queues.collect(), capacity }
    }
}

/// Samples of a cluster's GPUs at a series of times.
#[derive(Default)]
pub struct History(Vec<Sample>);

impl History {
    /// Adds a sample of a cluster, and thins the older ones out as they mount up.
    pub fn observe(&mut self, cluster: &SimulatedCluster) -> Timeline {
        self.0.push(Sample::of(cluster));
        if self.0.len() > 2 * STEPS as usize {
            self.0 = std::mem::take(&mut self.0).into_iter().step_by(2).collect();
        }
        self.timeline(false)
    }

    /// The samples as a chart. Within one run, the use between two of them is known too.
    fn timeline(&self, is_one_run: bool) -> Timeline {
        let steps = || self.0.windows(2).filter(|it| it[1].at > it[0].at);
        let names = self.0.last().into_iter().flat_map(|it| it.queues.keys());
        let teams = names.map(|name| {
            let own = |sample: &Sample| sample.queues.get(name).copied().unwrap_or_default();
            let mean = |step: &[Sample]| {
                let (from, to) = (own(&step[0]), own(&step[1]));
                let length = Millis::from(step[1].at.duration_since(step[0].at));
                if is_one_run { (to.used_time - from.used_time).mean_over(length) } else { to.used }
            };
            Series {
                name: name.clone(),
                used: steps().map(mean).collect(),
                quota: steps().map(|it| own(&it[0]).quota).collect(),
            }
        });
        let times = steps().take(1).map(|it| it[0].at).chain(steps().map(|it| it[1].at));
        Timeline {
            times: times.map(Timestamp::as_second).collect(),
            teams: teams.collect(),
            capacity: steps().map(|it| it[0].capacity).collect(),
        }
    }
}

pub fn moment(cluster: &mut SimulatedCluster) -> Moment {
    let status = status(cluster, None);
    let mut waiting = Vec::new();
    for queue in cluster.control().catalog().quotas().queue_ids().collect::<Vec<_>>() {
        let line = cluster
            .control()
            .capacity()
            .pending(queue)
            .into_iter()
            .take(WAITING_PER_QUEUE)
            .enumerate();
        let rows: Vec<_> = line
            .filter(|(_, id)| cluster.control().workloads().job_name_of(*id).is_none())
            .filter_map(|(at, id)| Some((at, cluster.name_of(id)?, id)))
            .collect();
        let control = cluster.control_mut();
        let name = control.capacity().name_of(queue).to_owned();
        let key = Name::global(&name).key(Kind::ClusterQueue);
        let pending = control.pending_in(&key, 0..WAITING_PER_QUEUE).unwrap_or_default();
        let (workloads, mut all) = (control.workloads(), rows);
        all.extend(pending.iter().filter_map(|it| {
            Some((
                it.position_in_cluster_queue,
                workloads.job_name(&it.name).to_string(),
                workloads.id_of(&it.name)?,
            ))
        }));
        all.sort_by_key(|it| it.0);
        for (at, (_, job, id)) in all.into_iter().enumerate() {
            let Some(why) = control.explain(id) else { continue };
            waiting.push(WaitingJob {
                job,
                queue: name.clone(),
                position: at + 1,
                reason: why.reason.category().name().into(),
                message: why.message,
            });
        }
    }
    Moment { status, racks: racks(cluster), waiting }
}

fn racks(cluster: &SimulatedCluster) -> Vec<Rack> {
    let engine = cluster.control().capacity();
    let topologies = engine
        .nominal_quotas()
        .filter_map(|(pair, _)| engine.flavor_spec(pair.flavor).topology.as_ref());
    let levels: BTreeSet<_> = topologies.flat_map(|it| it.levels.iter().cloned()).collect();
    let mut racks = BTreeMap::<_, Vec<_>>::new();
    for room in engine.nodes() {
        let gpus = room.node.allocatable.iter().filter(|it| engine.resource_type(it.0).is_gpu());
        let (all, free) = gpus.fold((Amount::ZERO, Amount::ZERO), |(all, free), it| {
            (all + Amount::from(it.1), free + room.free(it.0).max(Amount::ZERO))
        });
        let [all, free] = [all, free]
            .map(|it| u32::try_from(it.get() / i128::from(MILLI_PER_GPU)).unwrap_or(u32::MAX));
        let fitted = room
            .node
            .labels
            .get("nvidia.com/gpu.count")
            .and_then(|it| it.parse().ok())
            .unwrap_or(all)
            .max(all);
        let (used, free) = (all.saturating_sub(free), if room.node.is_usable { free } else { 0 });
        if fitted > 0 {
            racks.entry(rack_of(&room, &levels)).or_default().push(NodeLoad {
                name: room.name.to_string(),
                used,
                free,
                out: fitted - used - free,
            });
        }
    }
    racks.values_mut().for_each(|nodes| nodes.sort_by(|a, b| a.name.cmp(&b.name)));
    racks.into_iter().map(|(name, nodes)| Rack { name, nodes }).collect()
}

/// The name of the rack in which a node is drawn. `levels` are those of every topology.
fn rack_of(room: &NodeCapacity, levels: &BTreeSet<String>) -> String {
    let labels = &room.node.labels;
    let simulated = ["inventory", "rack-group", "rack-index"]
        .map(|it| labels.get(&format!("mokka.nvidia.com/{it}")).map(String::as_str));
    let racks = levels.iter().filter(|it| it.ends_with("rack")).map(String::as_str);
    match simulated {
        [Some(inventory), Some(group), Some(index)] => format!("{inventory} {group} {index}"),
        _ => racks
            .chain(RACK_LABELS)
            .find_map(|it| labels.get(it))
            .cloned()
            .unwrap_or("Nodes".into()),
    }
}
