//! Answers that depend on the room on Nodes.

use quotum_answers::{UsageQuestion, When};
use quotum_input::Scenario;
use quotum_reconcile::Name;
use quotum_simulator::SimulatedCluster;
use quotum_views::JobState;
use serde_json::{Value, json};

use crate::scenario::*;

/// The objects once without a topology, and once with one.
fn both_ways(objects: &[Value]) -> [Vec<Value>; 2] {
    [objects.to_vec(), [&topology()[..], objects].concat()]
}

#[test]
fn a_lost_node_or_a_failed_gpu_restarts_the_job_on_it() {
    let not_ready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    let tainted = json!({"spec": {"taints": [{"key": "broken", "effect": "NoExecute"}]}});
    let losses = [
        with_working_gpus(node("a", 4), 3),
        with(node("a", 4), not_ready),
        with(node("a", 4), tainted),
        timed(node("a", 4), "delete-at", 30),
    ];
    for loss in losses {
        let spare = timed(node("b", 4), "at", 10);
        let objects = [
            node("a", 4),
            spare,
            timed(loss, "at", 30),
            queue("q", json!({"nominalQuota": 4})),
            timed(job("j", "q", 1, 4), "runs-for", 100),
        ];
        for (objects, evictions) in both_ways(&objects).into_iter().zip([1, 0]) {
            let mut cluster = SimulatedCluster::new(load(&objects, &[]), None).with_ledger();
            cluster.run(None).unwrap();
            let summary = quotum_answers::summary(&mut cluster);
            assert_eq!(
                (summary.duration_seconds, summary.total.interruptions, summary.total.evictions),
                (130.0, 1, evictions),
                "{objects:?}"
            );
            let lost = quotum_answers::usage(&cluster, &UsageQuestion::default())
                .view
                .total
                .lost_gpu_hours;
            assert_eq!(
                [lost, summary.total.lost_gpu_hours].map(|it| (it * 3600.0).round()),
                [120.0; 2]
            );
        }
    }
}

#[test]
fn a_cordon_stops_no_job_and_a_failed_gpu_only_the_youngest() {
    let jobs = [job("old", "q", 1, 2), timed(job("young", "q", 1, 2), "at", 1)];
    for (change, running) in [(cordoned(node("a", 4)), 2), (with_working_gpus(node("a", 4), 3), 1)]
    {
        let objects = [
            &[node("a", 4), timed(change, "at", 30), queue("q", json!({"nominalQuota": 4}))],
            &jobs[..],
        ]
        .concat();
        for objects in both_ways(&objects) {
            assert!(
                simulated(&objects, 30)
                    .running()
                    .into_keys()
                    .eq(["default/old", "default/young"].into_iter().take(running))
            );
        }
    }
}

#[test]
fn the_pods_of_a_server_start_again_on_another_node() {
    let server = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": {"replicas": 1}});
    let nodes = [timed(node("a", 4), "delete-at", 30), timed(node("b", 4), "at", 60)];
    let objects =
        [&nodes[..], &[queue("q", json!({"nominalQuota": 4})), with(job("s", "q", 1, 4), server)]]
            .concat();
    for objects in both_ways(&objects) {
        let states =
            [29, 30, 60].map(|second| explained(&objects, second, "s").state == JobState::Running);
        assert_eq!(states, [true, false, true]);
    }
}

#[test]
fn fragmentation_is_named_and_more_quota_is_no_remedy() {
    let small = ["s1", "s2"].map(|it| job(it, "q", 1, 3));
    for quota in [8, 10] {
        let objects = [
            &[node("a", 5), node("b", 5), queue("q", json!({"nominalQuota": quota}))],
            &small[..],
            &[timed(job("big", "q", 1, 4), "at", 1)],
        ]
        .concat();
        for objects in both_ways(&objects) {
            let answer = explained(&objects, 1, "big");
            assert_eq!(answer.state, JobState::Waiting);
            assert!(
                answer
                    .reasons
                    .iter()
                    .any(|it| it.contains("fragmented: 4 nvidia.com/gpu are spread over 2 nodes")),
                "{answer}"
            );
            assert!(answer.changes.iter().all(|it| it.edits[0].kind == "Job"), "{answer}");
        }
    }
}

#[test]
fn a_drained_node_and_a_failed_gpu_are_named_and_are_not_for_ever() {
    let nodes =
        [cordoned(node("a", 4)), with_working_gpus(node("b", 4), 3), cordoned(node("c", 1))];
    for objects in both_ways(
        &[&nodes[..], &[queue("q", json!({"nominalQuota": 8})), job("j", "q", 2, 4)]].concat(),
    ) {
        let answer = explained(&objects, 0, "j");
        assert_eq!(answer.state, JobState::Waiting, "{answer}");
        assert!(
            answer
                .reasons
                .iter()
                .any(|it| it.starts_with("Node a is cordoned, Node b has 1 failed GPU")),
            "{answer}"
        );
        assert_eq!(
            answer.changes[0].description,
            "uncordon Node a, and mend the 1 failed GPU of Node b"
        );
    }
}

#[test]
fn a_job_that_fits_no_node_never_fits_even_while_it_waits_for_quota() {
    let objects = [
        node("a", 4),
        node("b", 4),
        queue("q", json!({"nominalQuota": 8})),
        job("holder", "q", 1, 4),
        job("wide", "q", 1, 8),
    ];
    assert_eq!(explained(&objects, 0, "wide").state, JobState::NeverFits);
    assert_eq!(quotum_answers::summary(&mut simulated(&objects, 10)).total.delays.never_fit, 1);
}

#[test]
fn what_takes_room_and_is_not_modelled_is_said() {
    let outside = with(job("outside", "q", 1, 4), json!({"metadata": {"labels": null}}));
    let term = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST}]}});
    let apart =
        with(job("apart", "q", 1, 1), json!({"spec": {"template": {"spec": {"affinity": term}}}}));
    let plain = [node("a", 4), queue("q", json!({"nominalQuota": 8})), job("j", "q", 1, 1)];
    assert_eq!(quotum_answers::caveats(&simulated(&plain, 0)), [""; 0]);
    let caveats = quotum_answers::caveats(&simulated(&[&plain[..], &[outside, apart]].concat(), 0));
    assert!(
        caveats[0].contains("1 job outside every queue") && caveats[1].starts_with("Pod affinity"),
        "{caveats:?}"
    );
}

#[test]
fn a_job_set_in_a_snapshot_follows_the_pods_of_its_child_jobs() {
    let child = json!({"name": "workers", "template": {"spec": job("", "", 2, 4)["spec"]}});
    let set = json!({"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": job("set", "q", 1, 1)["metadata"], "spec": {"replicatedJobs": [child]}});
    let dump =
        simulated(&[node("a", 4), node("b", 4), queue("q", json!({"nominalQuota": 8})), set], 10)
            .objects();
    let real = dump["items"].to_string().replace("00000000-0000-4000", "10000000-0000-4000");
    let objects: Vec<Value> = serde_json::from_str(&real).unwrap();
    let parent = latest(&objects, "JobSet", "set");
    let below = |owner: &Value, name: &str| {
        let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"], "controller": true});
        json!({"name": name, "uid": name, "resourceVersion": "1", "ownerReferences": [reference]})
    };
    let spec = &parent["spec"]["replicatedJobs"][0]["template"]["spec"];
    let child = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": below(parent, "set-workers-0"), "spec": spec});
    let pod = |name, node: Option<&str>| {
        let status = json!({"phase": if node.is_some() { "Running" } else { "Pending" }});
        let rest = json!({"apiVersion": "v1", "kind": "Pod", "metadata": below(&child, name), "spec": {"nodeName": node}, "status": status});
        with(spec["template"].clone(), rest)
    };
    let load = |second_node, last: Value| {
        read(
            &[&objects[..], &[child.clone(), pod("p0", Some("a")), pod("p1", second_node), last]]
                .concat(),
        )
        .scenario
    };
    let ask = |scenario| {
        quotum_answers::explain(
            When::default().reach(scenario).unwrap(),
            &Name::new("default", "set"),
        )
        .unwrap()
    };
    let spare = latest(&objects, "Node", "b").clone();
    assert_eq!(ask(load(Some("b"), spare.clone())).state, JobState::Running);
    let half = load(None, cordoned(spare));
    assert_eq!(ask(half.clone()).changes[0].description, "uncordon Node b");

    let held =
        quotum_answers::summary(&mut at(900).reach(half.clone()).unwrap()).total.owned_gpu_hours;
    assert_eq!(held, 1.0, "only the pod that has a node uses GPUs");
    let drain = with(
        queue("q", json!({"nominalQuota": 8})),
        json!({"spec": {"stopPolicy": "HoldAndDrain"}}),
    );
    for change in [drain, timed(node("a", 4), "delete-at", 0)] {
        let scenario = Scenario { change: read(&[change]).scenario.manifests, ..half.clone() };
        assert_eq!(
            quotum_answers::plan(scenario, When::default()).unwrap().view.evicts,
            ["default/set"]
        );
    }
}

#[test]
fn a_taint_of_one_node_is_maintenance_and_one_of_all_is_meant() {
    let tainted = |name| {
        with(
            node(name, 4),
            json!({"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}}),
        )
    };
    let ask = |other| {
        both_ways(&[
            tainted("a"),
            other,
            queue("q", json!({"nominalQuota": 8})),
            job("j", "q", 2, 4),
        ])
        .map(|it| explained(&it, 0, "j"))
    };
    for answer in ask(node("b", 4)) {
        assert_eq!(
            (answer.state, &*answer.changes[0].description),
            (JobState::Waiting, "remove the taint repair:NoSchedule from Node a")
        );
    }
    for answer in ask(tainted("b")) {
        assert_eq!(answer.state, JobState::NeverFits);
        assert!(
            answer
                .reasons
                .iter()
                .any(|it| it.starts_with("every node of h100 has the taint repair")),
            "{answer}"
        );
    }
}

#[test]
fn a_dump_of_an_interrupted_job_goes_on_as_the_run_does() {
    let objects = [
        timed(node("a", 4), "delete-at", 30),
        queue("q", json!({"nominalQuota": 4})),
        node("small", 1),
        timed(job("j", "q", 1, 4), "runs-for", 100),
    ];
    let later = timed(node("b", 4), "at", 10);
    let mut resumed =
        SimulatedCluster::new(read(&[simulated(&objects, 50).objects(), later]).scenario, None);
    resumed.run(None).unwrap();
    assert_eq!(quotum_answers::summary(&mut resumed).duration_seconds, 110.0);
}
