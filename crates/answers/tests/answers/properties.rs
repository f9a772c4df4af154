//! What has to hold of every answer, on random clusters with Nodes that fail, with and without a topology.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use quotum_answers::{UsageQuestion, When};
use quotum_api::Kind;
use quotum_api::kueue::TopologyAssignment;
use quotum_reconcile::Name;
use quotum_simulator::SimulatedCluster;
use quotum_views::{JobFate, JobState};
use serde_json::{Value, json};

use crate::scenario::*;

fn number(value: &Value) -> i64 {
    value.as_i64().or(value.as_str().and_then(|it| it.parse().ok())).unwrap_or(0)
}

fn gpus_of_each_pod(job: &Value) -> i64 {
    number(&job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"][GPU])
}

/// The working GPUs of each Node that is ready.
fn hardware(cluster: &SimulatedCluster) -> BTreeMap<String, i64> {
    let ready = cluster
        .objects_of(Kind::Node)
        .filter(|(_, it)| it["status"]["conditions"][0]["status"] == "True");
    ready
        .map(|(key, it)| (key.name.to_string(), number(&it["status"]["allocatable"][GPU])))
        .collect()
}

/// How often each Job that has pods has been evicted or interrupted.
fn admissions(cluster: &SimulatedCluster) -> BTreeMap<String, u32> {
    let with_pods =
        cluster.objects_of(Kind::Job).filter(|(_, it)| number(&it["status"]["active"]) > 0);
    let names: BTreeSet<_> = with_pods.map(|(key, _)| key.name.to_string()).collect();
    let mut copy = cluster.clone();
    let jobs = quotum_answers::job_rows(&mut copy).filter(|it| names.contains(&it.name));
    jobs.map(|it| (it.name, it.evictions + it.interruptions)).collect()
}

/// The Jobs that have been evicted or interrupted since.
fn victims(before: &BTreeMap<String, u32>, after: &mut SimulatedCluster) -> Vec<String> {
    let jobs = quotum_answers::job_rows(after).filter(|it| {
        before.get(&it.name).is_some_and(|was| it.evictions + it.interruptions > *was)
    });
    Vec::from_iter(jobs.map(|it| it.name).collect::<BTreeSet<_>>())
}

/// The objects as a real cluster would show them. Each admitted Job has pods, of which some are not bound, or have not
/// started. Also returns whether all pods of each Job run.
fn as_a_snapshot(
    cluster: &SimulatedCluster,
    rng: &mut fastrand::Rng,
) -> (Vec<Value>, BTreeMap<String, bool>) {
    let dump = cluster.objects().to_string().replace("00000000-0000-4000", "10000000-0000-4000");
    let mut objects: Vec<Value> = serde_json::from_value(
        serde_json::from_str::<Value>(&dump).expect("a list")["items"].take(),
    )
    .expect("objects");
    let (mut free, mut runs, mut pods) = (hardware(cluster), BTreeMap::new(), Vec::new());
    for workload in objects.iter().filter(|it| it["kind"] == "Workload") {
        let name = workload["metadata"]["ownerReferences"][0]["name"].as_str().expect("an owner");
        let job = latest(&objects, "Job", name);
        if number(&job["status"]["active"]) == 0 {
            continue;
        }
        let assignment =
            workload["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"].clone();
        let domains = serde_json::from_value::<TopologyAssignment>(assignment)
            .iter()
            .flat_map(|it| it.domains())
            .collect::<Vec<_>>();
        let mut hosts = domains.iter().flat_map(|it| vec![it.values[0].clone(); it.count as usize]);
        for index in 0..number(&job["spec"]["parallelism"]) {
            let (host, each) = (hosts.next(), gpus_of_each_pod(job));
            let room = free
                .iter_mut()
                .find(|(name, free)| **free >= each && host.as_ref().is_none_or(|it| it == *name));
            let node = room.filter(|_| rng.u32(..8) > 0).map(|(name, free)| {
                *free -= each;
                name.clone()
            });
            let is_running = node.is_some() && rng.u32(..8) > 0;
            *runs.entry(name.to_owned()).or_insert(true) &= is_running;
            let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job["metadata"]["uid"], "controller": true});
            let metadata = json!({"name": format!("{name}-{index}"), "uid": format!("{name}-{index}"), "resourceVersion": "1", "ownerReferences": [owner]});
            let spec =
                json!({"nodeName": node, "nodeSelector": {HOST: host}, "schedulingGates": null});
            let status = json!({"phase": if is_running { "Running" } else { "Pending" }});
            pods.push(with(job["spec"]["template"].clone(), json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status})));
        }
    }
    objects.extend(pods);
    (objects, runs)
}

#[test]
fn a_job_is_said_to_run_exactly_when_all_its_pods_do() {
    let mut seen = BTreeSet::new();
    for seed in seeds() {
        let (objects, mut rng) = random_on_nodes(seed);
        let cluster = simulated(&objects, MOMENT);
        let is_running = |cluster: &SimulatedCluster, name: &Name| {
            quotum_answers::explain(cluster.clone(), name).unwrap().state == JobState::Running
        };
        let admitted =
            cluster.objects_of(Kind::Job).filter(|(_, it)| number(&it["status"]["active"]) > 0);
        for (key, job) in admitted {
            let are_ready = job["status"]["ready"] == job["spec"]["parallelism"];
            assert_eq!(is_running(&cluster, &key.name), are_ready, "seed {seed}: {key}");
            seen.insert(("simulated", are_ready));
        }
        let (snapshot, runs) = as_a_snapshot(&cluster, &mut rng);
        let real = When::default().reach(read(&snapshot).scenario).unwrap();
        for (name, all_run) in runs {
            assert_eq!(
                is_running(&real, &Name::new("default", &name)),
                all_run,
                "seed {seed}: {name}"
            );
            seen.insert(("recorded", all_run));
        }
    }
    assert_eq!(seen.len(), 4);
}

#[test]
fn every_remedy_starts_its_job_and_evicts_those_that_it_names() {
    let mut fields = BTreeSet::new();
    for seed in seeds() {
        let (objects, mut rng) = random_on_nodes(seed);
        let cluster = simulated(&objects, MOMENT);
        let (before, admitted) = (cluster.running(), admissions(&cluster));
        let waiting = cluster.objects_of(Kind::Job).filter(|(key, _)| {
            !cluster.has_ended(key) && !before.contains_key(&key.name.to_string())
        });
        for (key, _) in rng.choose_multiple(waiting, 3) {
            for remedy in quotum_answers::explain(cluster.clone(), &key.name).unwrap().changes {
                let mut after = simulated(&with_edits(&objects, &remedy.edits, MOMENT), MOMENT);
                assert!(
                    after.running().contains_key(&key.name.to_string()),
                    "seed {seed}: {key}: {remedy:?}"
                );
                let mut victims = victims(&admitted, &mut after);
                victims.retain(|it| *it != key.name.to_string());
                assert_eq!(victims, remedy.victims, "seed {seed}: {key}: {remedy:?}");
                fields.extend(remedy.edits.into_iter().map(|it| it.field));
            }
        }
    }
    for field in ["nominalQuota", "priority", "pods", "unschedulable", "ready", "allocatable"] {
        assert!(fields.contains(field), "{fields:?}");
    }
}

#[test]
fn a_plan_says_what_applying_its_change_does() {
    let (mut starts, mut interrupts) = (0, 0);
    for seed in seeds() {
        let (objects, mut rng) = random_on_nodes(seed);
        let (node_name, second) = (format!("n{}", rng.u32(..2)), MOMENT + 100 * rng.i64(0..2));
        let of_nodes = match rng.u32(..3) {
            0 => timed(node(&node_name, 4), "delete-at", second),
            1 => timed(
                random_outage(latest(&objects, "Node", &node_name).clone(), &mut rng),
                "at",
                second,
            ),
            _ => timed(node("new", 8), "at", second),
        };
        let change = [of_nodes, timed(random_queue("a", &mut rng), "at", second)];
        let plan = quotum_answers::plan(load(&objects, &change), at(MOMENT)).unwrap().view;

        let applied = [objects.clone(), change.map(|it| timed(it, "at", second)).into()].concat();
        let [before, mut after] = [&objects, &applied].map(|it| simulated(it, second));
        let started: Vec<_> =
            after.running().into_keys().filter(|it| !before.running().contains_key(it)).collect();
        assert_eq!(
            (&plan.starts, &plan.evicts),
            (&started, &victims(&admissions(&before), &mut after)),
            "seed {seed}"
        );
        assert!(plan.interrupts.iter().all(|it| plan.evicts.contains(it)), "seed {seed}");
        (starts, interrupts) = (starts + started.len(), interrupts + plan.interrupts.len());
    }
    assert!(starts > 5 && interrupts > 5, "{starts} and {interrupts}");
}

#[test]
fn delays_add_up_from_the_jobs_and_gpu_hours_fit_the_hardware() {
    let mut fates = BTreeSet::new();
    for seed in seeds() {
        let (objects, mut rng) = random_on_nodes(seed);
        let end = [MOMENT, 405, 5005][rng.usize(..3)];
        let mut cluster = SimulatedCluster::new(load(&objects, &[]), None).with_ledger();
        // The latest start of each job, and the GPU-seconds of the pods and of the Nodes, are observed from outside.
        let (mut starts, mut running, mut used, mut now) = (BTreeMap::new(), BTreeMap::new(), 0, 0);
        while now < end {
            cluster.run(Some(SignedDuration::from_secs(now))).unwrap();
            let before = std::mem::replace(&mut running, cluster.running());
            starts.extend(
                running
                    .iter()
                    .filter(|(name, run)| before.get(*name) != Some(run))
                    .map(|it| (it.0.clone(), now as f64)),
            );
            let gpus: i64 = cluster
                .objects_of(Kind::Job)
                .map(|(_, it)| number(&it["status"]["ready"]) * gpus_of_each_pod(it))
                .sum();
            assert!(gpus <= hardware(&cluster).values().sum(), "seed {seed} at {now}");
            let next = cluster.next_event().map_or(end, |it| it.0 / 1000).min(end);
            (used, now) = (used + gpus * (next - now), next);
        }
        cluster.run(Some(SignedDuration::from_secs(end))).unwrap();
        let (summary, jobs) = (
            quotum_answers::summary(&mut cluster),
            quotum_answers::job_rows(&mut cluster).collect::<Vec<_>>(),
        );
        let billed =
            quotum_answers::usage(&cluster, &UsageQuestion::default()).view.total.gpu_hours;
        let held = summary.total.owned_gpu_hours + summary.total.borrowed_gpu_hours;
        assert_eq!([held, billed].map(|it| (it * 3600.0).round() as i64), [used; 2], "seed {seed}");

        assert_eq!(jobs.len(), 12, "seed {seed}");
        for job in &jobs {
            let expected = match job.state {
                JobFate::NeverFits => None,
                JobFate::Waiting => Some(end as f64 - job.submit),
                _ => Some(starts[&job.name] - job.submit),
            };
            assert_eq!(job.delay, expected, "seed {seed}: {job:?}");
            fates.insert(format!("{:?}", job.state));
        }
        for (queue, figures) in summary
            .queues
            .iter()
            .map(|it| (Some(&it.name), &it.figures))
            .chain([(None, &summary.total)])
        {
            let own = || jobs.iter().filter(|it| queue.is_none() || it.queue.as_ref() == queue);
            let mut delays: Vec<_> = own().filter_map(|it| it.delay).collect();
            delays.sort_by(f64::total_cmp);
            assert_eq!(
                figures.evictions,
                own().map(|it| u64::from(it.evictions)).sum::<u64>(),
                "seed {seed}"
            );
            if let Some(worst) = delays.last() {
                let (mean, p95) = (
                    delays.iter().sum::<f64>() / delays.len() as f64,
                    delays[(delays.len() * 95).div_ceil(100) - 1],
                );
                assert!(
                    (figures.delays.mean_delay_seconds.unwrap() - mean).abs() < 1e-6,
                    "seed {seed}"
                );
                assert_eq!(
                    [figures.delays.p95_delay_seconds, figures.delays.max_delay_seconds],
                    [Some(p95), Some(*worst)],
                    "seed {seed}"
                );
            }
        }
    }
    assert_eq!(Vec::from_iter(fates), ["Finished", "NeverFits", "Running", "Waiting"]);
}
