use jiff::SignedDuration;
use quotum_views::{Edit, JobState};
use serde_json::{Value, json};

use crate::scenario::*;

fn waiting_jobs(seeds: u64) -> impl Iterator<Item = (u64, Vec<Value>, String)> {
    (0..seeds).filter_map(|seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let objects = random(&mut rng);
        let mut names: Vec<_> = (0..12).map(|it| format!("j{it}")).collect();
        rng.shuffle(&mut names);
        let cluster = simulated(&objects, MOMENT);
        let control = cluster.control();
        let waiting: Vec<_> = control
            .catalog()
            .quotas()
            .queue_ids()
            .flat_map(|it| control.capacity().pending(it))
            .filter_map(|it| control.workloads().job_name_of(it))
            .collect();
        let name = names.into_iter().find(|it| waiting.iter().any(|name| *name.name == **it))?;
        Some((seed, objects, name))
    })
}

#[test]
fn the_start_that_is_foretold_is_the_one_that_a_simulation_reaches() {
    let mut starts = 0;
    for (seed, objects, name) in waiting_jobs(40) {
        let (mut cluster, mut started) = (simulated(&objects, MOMENT), None);
        while let Some(now) =
            cluster.next_event().map(SignedDuration::from).filter(|_| started.is_none())
        {
            cluster.run(Some(now)).unwrap();
            started = cluster
                .running()
                .contains_key(&format!("default/{name}"))
                .then_some(now - SignedDuration::from_secs(MOMENT));
        }
        assert_eq!(
            explained(&objects, MOMENT, &name).starts_in_seconds,
            started.map(|it| it.as_secs_f64()),
            "seed {seed}"
        );
        starts += usize::from(started.is_some());
    }
    assert!(starts > 10, "{starts}");
}

/// The object as it is with the edit made.
fn edited(objects: &[Value], edit: &Edit) -> Value {
    let name = edit.name.trim_start_matches("default/");
    let old = objects
        .iter()
        .find(|it| it["kind"] == edit.kind && it["metadata"]["name"] == name)
        .expect("it exists")
        .clone();
    let to: i64 = edit.to.as_deref().and_then(|it| it.parse().ok()).expect("a number");
    match &*edit.field {
        "priority" => at_priority(old, to),
        "pods" => with(old, json!({"spec": {"parallelism": to}})),
        field => {
            let quota = old["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0].clone();
            with(old, json!({"spec": {"resourceGroups": groups(with(quota, json!({field: to})))}}))
        }
    }
}

#[test]
fn each_change_that_is_suggested_starts_the_job_and_less_quota_does_not() {
    let mut fields = std::collections::BTreeSet::new();
    for (seed, objects, name) in waiting_jobs(40) {
        let starts = |edit: &Edit| {
            let changed =
                [objects.clone(), vec![timed(edited(&objects, edit), "at", MOMENT)]].concat();
            simulated(&changed, MOMENT).running().contains_key(&format!("default/{name}"))
        };
        let changes = explained(&objects, MOMENT, &name).changes;
        assert!(!changes.is_empty(), "seed {seed}");
        for edit in changes.iter().map(|it| &it.edits[0]) {
            assert!(starts(edit), "seed {seed}: {edit:?}");
            let less = edit.to.as_ref().map(|it| (it.parse::<i64>().unwrap() - 1).to_string());
            assert!(
                edit.kind == "Job" || !starts(&Edit { to: less, ..edit.clone() }),
                "seed {seed}: {edit:?}"
            );
            fields.insert(edit.field.clone());
        }
    }
    assert_eq!(Vec::from_iter(fields), ["borrowingLimit", "nominalQuota", "pods", "priority"]);
}

#[test]
fn it_names_the_limit_and_the_holders() {
    let objects = [
        queue("a", json!({"nominalQuota": 4, "borrowingLimit": 2})),
        queue("b", json!({"nominalQuota": 4})),
        timed(job("holder", "a", 1, 5), "runs-for", 600),
        job("next", "a", 1, 2),
        job("wide", "b", 1, 6),
        job("huge", "a", 1, 7),
    ];
    let limit = |name| {
        explained(&objects, 0, name)
            .limits
            .into_iter()
            .map(|it| format!("{} {} {}", it.kind, it.name, it.short_by.unwrap()))
            .collect::<Vec<_>>()
    };
    let objects_in_order =
        [&objects[..4], &objects[5..], &[timed(objects[4].clone(), "at", 1)]].concat();
    assert_eq!(explained(&objects_in_order, 1, "wide").limits[0].kind, "Cohort");
    let next = explained(&objects_in_order, 1, "next");
    assert_eq!((&*next.limits[0].name, next.limits[0].short_by.as_deref()), ("a", Some("1")));
    assert_eq!(
        (&*next.holders[0].job, next.holders[0].is_borrowing, next.position),
        ("default/holder", true, Some(1))
    );
    assert_eq!(
        (explained(&objects, 0, "huge").state, limit("huge")),
        (JobState::NeverFits, vec!["ClusterQueue a 1".into()])
    );
}

#[test]
fn a_start_rests_on_run_times_then_limits_then_history_or_is_unknown() {
    let start = |holder: Value, earlier: &[Value]| {
        let jobs = [
            queue("a", json!({"nominalQuota": 1})),
            timed(holder, "at", 100),
            timed(job("next", "a", 1, 1), "at", 101),
        ];
        let it = explained(&[&jobs[..], earlier].concat(), 110, "next");
        (it.starts_in_seconds, it.assumption.unwrap_or_default())
    };
    let (holder, finished) =
        (job("holder", "a", 1, 1), [timed(job("earlier", "a", 1, 1), "runs-for", 50)]);
    let limited = with(holder.clone(), json!({"spec": {"activeDeadlineSeconds": 70}}));
    assert_eq!(
        start(timed(limited.clone(), "runs-for", 30), &finished),
        (Some(20.0), "DeclaredRunTimes".into())
    );
    assert_eq!(start(limited, &finished), (Some(60.0), "ExecutionLimits".into()));
    assert_eq!(start(holder.clone(), &finished), (Some(40.0), "QueueHistory".into()));
    assert_eq!(start(holder, &[]), (None, String::new()));
}

#[test]
fn a_new_job_says_whom_it_would_evict_and_waits_for_them_to_stop() {
    let objects =
        [queue("a", json!({"nominalQuota": 4})), timed(job("low", "a", 1, 4), "stops-in", 30)];
    let scenario = load(&objects, &[at_priority(job("new", "a", 1, 2), 1)]);
    let answer = quotum_answers::explain_new(at(60).reach(scenario).unwrap()).unwrap();
    assert_eq!(
        (answer.evicts, answer.starts_in_seconds, answer.changes),
        (vec!["default/low".into()], Some(30.0), Vec::new())
    );
}

#[test]
fn a_pod_at_the_gate_and_a_job_under_a_full_namespace_are_explained() {
    let quota = json!({"apiVersion": "tensor-fusion.ai/v1", "kind": "GPUResourceQuota", "metadata": {"name": "gpus"}, "spec": {"total": {"maxWorkers": 1}}});
    let pod = |name| {
        with(
            job("", "", 1, 1)["spec"]["template"].take(),
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}),
        )
    };
    let objects = [
        quota,
        queue("a", json!({"nominalQuota": 4})),
        timed(pod("first"), "runs-for", 10),
        timed(pod("second"), "runs-for", 10),
        job("train", "a", 1, 1),
    ];
    let [first, second, train] = ["first", "second", "train"].map(|it| explained(&objects, 1, it));
    assert_eq!([first.state, second.state], [JobState::Running, JobState::Waiting]);
    assert_eq!([second.starts_in_seconds, train.starts_in_seconds], [Some(9.0), Some(19.0)]);
    assert_eq!(
        (&*train.limits[0].kind, &*train.changes[0].edits[0].field),
        ("GPUResourceQuota", "workers")
    );
    assert_eq!(explained(&objects, 10, "first").state, JobState::Finished);
}

#[test]
fn the_head_for_which_room_is_held_is_named() {
    let strict = json!({"spec": {"queueingStrategy": "StrictFIFO", "preemption": null}});
    let objects = [
        queue("a", json!({"nominalQuota": 0})),
        with(queue("b", json!({"nominalQuota": 8})), strict),
        job("guest", "a", 1, 6),
        timed(job("stuck", "b", 1, 8), "at", 10),
        timed(job("late", "a", 1, 1), "at", 20),
    ];
    let reasons = explained(&objects, 60, "late").reasons;
    assert!(reasons[0].starts_with("the room is held for default/stuck,"), "{reasons:?}");
}

#[test]
fn a_server_that_was_scaled_to_zero_is_said_to_have_no_replicas() {
    let server = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": {"replicas": 0}});
    let objects = [queue("a", json!({"nominalQuota": 1})), with(job("idle", "a", 1, 1), server)];
    assert_eq!(explained(&objects, 60, "idle").reasons, ["it has no replicas"]);
}
