use jiff::SignedDuration;
use quotum_answers::{Unlisted, When};
use quotum_reconcile::Name;
use quotum_views::{Edit, Explanation, JobState};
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

#[test]
fn each_change_that_is_suggested_starts_the_job_and_less_quota_does_not() {
    let mut fields = std::collections::BTreeSet::new();
    for (seed, objects, name) in waiting_jobs(40) {
        let starts = |edit: &Edit| {
            let changed = with_edits(&objects, std::slice::from_ref(edit), MOMENT);
            simulated(&changed, MOMENT).running().contains_key(&format!("default/{name}"))
        };
        let changes = explained(&objects, MOMENT, &name).changes;
        assert!(!changes.is_empty(), "seed {seed}");
        for edit in changes.iter().map(|it| &it.edits[0]) {
            assert!(starts(edit), "seed {seed}: {edit:?}");
            if edit.resource.is_some() {
                let less = edit.to.as_ref().map(|it| (it.parse::<i64>().unwrap() - 1).to_string());
                assert!(!starts(&Edit { to: less, ..edit.clone() }), "seed {seed}: {edit:?}");
            }
            fields.insert(edit.field.clone());
        }
    }
    fields.remove("preemption.reclaimWithinCohort");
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
        (&*train.limits[0].kind, &*train.changes[0].description),
        ("GPUResourceQuota", "raise workers on GPUResourceQuota default/gpus from 1 to 3")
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

fn remedies(answer: &Explanation) -> Vec<&str> {
    answer.changes.iter().map(|it| &*it.description).collect()
}

#[test]
fn a_priority_remedy_names_a_class_that_exists_and_its_victims() {
    let objects = |priority| {
        [
            queue("a", json!({"nominalQuota": 4})),
            at_priority(job("holder", "a", 1, 4), priority),
            timed(job("next", "a", 1, 4), "at", 1),
        ]
    };
    let answer = explained(&objects(1), 1, "next");
    let remedy = &answer.changes[1];
    assert_eq!(
        (remedy.edits[0].priority_class.as_deref(), &remedy.victims[..]),
        (Some("p2"), &["default/holder".into()][..])
    );
    assert!(answer.to_string().contains("default/holder (4 nvidia.com/gpu in a)"), "{answer}");
    assert_eq!(explained(&objects(3), 1, "next").changes.len(), 1, "no class is above p3");
}

#[test]
fn a_hold_is_named_and_so_is_its_end() {
    let held =
        with(queue("a", json!({"nominalQuota": 4})), json!({"spec": {"stopPolicy": "Hold"}}));
    let answer = explained(&[held, job("j", "a", 1, 1)], 0, "j");
    assert_eq!(
        answer.reasons,
        ["ClusterQueue a admits nothing: it is on hold, with stopPolicy Hold"]
    );
    assert_eq!(remedies(&answer), ["set stopPolicy of ClusterQueue a to None"]);
}

#[test]
fn an_admission_check_is_named_and_its_start_is_unknown() {
    let strategy =
        json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}}});
    let check = kueue("AdmissionCheck", "budget", json!({"controllerName": "example.com/budget"}));
    let condition = json!({"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let active = with(check.clone(), json!({"status": {"conditions": [condition]}}));
    let ask = |check| {
        explained(
            &[
                check,
                with(queue("a", json!({"nominalQuota": 4})), strategy.clone()),
                job("j", "a", 1, 1),
            ],
            0,
            "j",
        )
    };
    let answer = ask(active);
    assert_eq!(answer.reasons, ["it has its quota, and waits for AdmissionCheck budget to pass"]);
    assert_eq!(
        (answer.state, answer.assumption.as_deref()),
        (JobState::Waiting, Some("NotModelled"))
    );
    assert_eq!(
        ask(check).reasons,
        ["ClusterQueue a admits nothing: its AdmissionCheck budget is inactive"]
    );
}

#[test]
fn an_owner_that_may_not_reclaim_is_told_so() {
    let owner = with(queue("a", json!({"nominalQuota": 4})), json!({"spec": {"preemption": null}}));
    let objects = [
        owner,
        queue("b", json!({"nominalQuota": 0})),
        job("guest", "b", 1, 4),
        timed(job("j", "a", 1, 4), "at", 1),
    ];
    let answer = explained(&objects, 1, "j");
    assert!(answer.reasons[1].ends_with("its reclaimWithinCohort is Never"), "{answer}");
    assert_eq!(answer.changes[1].victims, ["default/guest"]);
}

#[test]
fn a_row_is_explained_at_its_submission_and_followed_through_the_log() {
    let csv = "name,queue,submit,duration,gpus,pods,priority\nfirst,a,0,100,4,1,0\nbig,a,10,50,4,2,0\nurgent,a,20,1000,4,1,3\n";
    let scenario = || with_log(&[queue("a", json!({"nominalQuota": 6}))], &[], csv);
    let index = quotum_answers::rows_named(&scenario().trace, "big")[0];
    let answer = quotum_answers::explain_row(scenario(), When::default(), index).unwrap();
    assert_eq!(
        (answer.state, &*answer.holders[0].job, answer.starts_in_seconds),
        (JobState::Waiting, "first", Some(90.0))
    );
    assert_eq!(
        remedies(&answer)[1..],
        ["give it the priority class p1, to go from priority 0 to 1", "cut its pods from 2 to 1"]
    );
    assert_eq!(answer.outcome.map(|it| it.delay), Some(Some(1110.0)));
    assert_eq!(
        quotum_answers::explain_row(scenario(), at(1130), index).unwrap().state,
        JobState::Running
    );
    assert!(quotum_answers::explain_row(scenario(), at(5), index).is_err());
}

#[test]
fn what_could_not_be_listed_never_makes_a_job_hopeless() {
    let mut scenario = load(&[queue("a", json!({"nominalQuota": 4})), job("j", "a", 1, 8)], &[]);
    scenario.unlisted = vec!["Node".into()];
    let unlisted = Unlisted::of(&scenario);
    let answer =
        quotum_answers::explain(at(0).reach(scenario).unwrap(), &Name::new("default", "j"))
            .unwrap();
    assert_eq!((answer.state, answer.changes.len()), (JobState::NeverFits, 1));
    let answer = unlisted.without_guesses(answer);
    assert_eq!((answer.state, answer.changes.len()), (JobState::Waiting, 0));
    assert!(answer.to_string().contains("Starts   unknown"), "{answer}");
}

#[test]
fn a_resource_quota_that_would_refuse_the_pods_is_named() {
    let core = |kind, spec| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "r"}, "spec": spec});
    let objects = [
        queue("a", json!({"nominalQuota": 4})),
        core("ResourceQuota", json!({"hard": {"requests.cpu": 9}})),
        job("j", "a", 1, 1),
    ];
    let answer = explained(&objects, 0, "j");
    assert_eq!(answer.state, JobState::Waiting);
    assert!(answer.reasons[0].starts_with("ResourceQuota default/r refuses its pods"), "{answer}");
    assert_eq!(quotum_answers::caveats(&simulated(&objects, 0)).len(), 1);
    assert_eq!(quotum_answers::check(read(&complete(&objects))).unwrap().warnings, 1);

    let range = core(
        "LimitRange",
        json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": 1}}]}),
    );
    let mut covering = objects.clone();
    covering[0]["spec"]["resourceGroups"][0]["coveredResources"] = json!([GPU, "cpu"]);
    covering[0]["spec"]["resourceGroups"][0]["flavors"][0]["resources"] =
        json!([{"name": GPU, "nominalQuota": 4}, {"name": "cpu", "nominalQuota": 4}]);
    assert_eq!(explained(&[&[range], &covering[..]].concat(), 0, "j").state, JobState::Running);
}

#[test]
fn pod_sets_that_fit_two_flavors_once_those_are_free_only_wait() {
    let mut two = queue("a", json!({"nominalQuota": 3}));
    let flavors = two["spec"]["resourceGroups"][0]["flavors"].as_array_mut().unwrap();
    flavors.push(json!({"name": "small", "resources": [{"name": GPU, "nominalQuota": 1}]}));
    let set = |name, pods| json!({"name": name, "count": pods, "template": job("", "", 1, 1)["spec"]["template"]});
    let workload = |workers| {
        timed(
            kueue(
                "Workload",
                "w",
                json!({"queueName": "a", "podSets": [set("leader", 1), set("workers", workers)]}),
            ),
            "at",
            1,
        )
    };
    let ask = |workers| {
        let holder = timed(job("holder", "a", 1, 1), "runs-for", 11);
        explained(
            &[kueue("ResourceFlavor", "small", json!({})), two.clone(), holder, workload(workers)],
            1,
            "w",
        )
    };
    assert_eq!(
        (ask(3).state, ask(3).starts_in_seconds, ask(4).state),
        (JobState::Waiting, Some(10.0), JobState::NeverFits)
    );
}

#[test]
fn a_partial_admission_is_said_not_to_lengthen_the_run() {
    let shrinks = with(
        job("j", "a", 4, 1),
        json!({"metadata": {"annotations": {"kueue.x-k8s.io/job-min-parallelism": "1"}}}),
    );
    let caveats = |gpus| {
        quotum_answers::caveats(&simulated(
            &[queue("a", json!({"nominalQuota": gpus})), shrinks.clone()],
            0,
        ))
    };
    assert_eq!([caveats(2).len(), caveats(4).len()], [1, 0]);
}

#[test]
fn a_priority_class_is_advised_with_the_boost_that_the_workload_keeps() {
    let settings = json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "featureGates": {"PriorityBoost": true}});
    let pod_sets = json!([{"template": job("w", "a", 1, 4)["spec"]["template"]}]);
    let boosted = with(
        kueue("Workload", "w", json!({"queueName": "a", "podSets": pod_sets})),
        json!({"metadata": {"annotations": {"kueue.x-k8s.io/priority-boost": "2"}}}),
    );
    let holder = at_priority(job("holder", "a", 1, 4), 3);
    let objects = [settings, queue("a", json!({"nominalQuota": 4})), holder, boosted];
    let answer =
        quotum_answers::explain(simulated(&objects, 0), &Name::new("default", "w")).unwrap();
    assert!(
        remedies(&answer).contains(&"give it the priority class p2, to go from priority 2 to 4"),
        "{answer}"
    );
}
