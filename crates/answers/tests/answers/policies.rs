//! The answers on clusters with scheduling policies and grants.

use jiff::SignedDuration;
use quotum_reconcile::Name;
use serde_json::{Value, json};

use crate::scenario::*;

pub fn policy(object: Value, name: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {format!("quotum.dev/{name}"): value}}}))
}

pub fn limited(job: Value, seconds: i64) -> Value {
    with(job, json!({"spec": {"activeDeadlineSeconds": seconds}}))
}

/// A grant from `a` to `b` for the fourth minute.
fn grant(name: &str, gpus: u32) -> Value {
    let spec = json!({
        "clusterQueue": "b", "from": {"kind": "ClusterQueue", "name": "a"},
        "start": "2026-01-01T00:03:00Z", "end": "2026-01-01T00:04:00Z",
        "resources": [{"flavor": "h100", "name": GPU, "quantity": gpus}],
    });
    json!({"apiVersion": "quotum.dev/v1alpha1", "kind": "QuotaGrant", "metadata": {"name": name}, "spec": spec})
}

fn two_queues() -> Vec<Value> {
    vec![queue("a", json!({"nominalQuota": 8})), queue("b", json!({"nominalQuota": 0}))]
}

fn behind_large() -> [Value; 4] {
    [
        policy(queue("a", json!({"nominalQuota": 8})), "reserve-after", "10s"),
        limited(job("first", "a", 1, 4), 100),
        timed(limited(job("large", "a", 1, 8), 50), "at", 1),
        timed(limited(job("long", "a", 1, 4), 500), "at", 20),
    ]
}

#[test]
fn explain_gives_the_reserved_start_and_why_a_job_is_not_backfilled() {
    let large = explained(&behind_large(), 25, "large");
    assert_eq!(large.reserved_start.as_deref(), Some("2026-01-01T00:01:40Z"));
    assert_eq!(large.starts_in_seconds, Some(75.0));
    assert_eq!(
        explained(&behind_large(), 25, "long").reasons,
        [
            "it is not backfilled: the room is reserved for default/large from 2026-01-01T00:01:40Z, and its time limit of 8m20s would end after that",
            "only a job that is evictable, or has a time limit of at most 1m15s, can use that room",
        ]
    );
}

#[test]
fn explain_says_that_a_grant_waits_for_the_victims_of_another_tree() {
    let [a, b] = [("a", 8), ("b", 0)].map(|(name, gpus)| {
        with(queue(name, json!({"nominalQuota": gpus})), json!({"spec": {"cohortName": name}}))
    });
    let objects = [
        a,
        b,
        timed(grant("g", 8), "at", 10),
        timed(job("old", "a", 1, 8), "stops-in", 20),
        job("paper", "b", 1, 8),
    ];
    for (second, is_pending) in [(170, false), (190, true)] {
        let answer = explained(&objects, second, "paper");
        let says_so = answer.reasons.iter().any(|it| it.contains("in the other cohort tree"));
        assert_eq!(says_so, is_pending, "{:?}", answer.reasons);
    }
}

#[test]
fn status_lists_policies_reserved_starts_and_grants() {
    let objects = [&behind_large()[..], &two_queues()[1..], &[grant("g", 2)]].concat();
    let status = json!(quotum_answers::status(&simulated(&objects, 25), None));
    assert_eq!(status["policies"], json!({"a": {"reserve-after": "10s"}}));
    assert_eq!(status["reservedStarts"][0]["job"], "default/large");
    assert_eq!(status["reservedStarts"][0]["startsBy"], "2026-01-01T00:01:40Z");
    assert_eq!(status["grants"][0]["phase"], "Scheduled");
}

#[test]
fn a_plan_lists_the_jobs_that_a_grant_will_evict() {
    let objects =
        [two_queues(), vec![job("kept", "a", 1, 4), timed(job("newer", "a", 1, 4), "at", 1)]]
            .concat();
    let plan = quotum_answers::plan(load(&objects, &[grant("g", 4)]), at(10)).unwrap().view;
    assert_eq!(plan.evicts, ["default/newer"]);
}

#[test]
fn a_plan_gives_the_time_of_each_start_and_eviction() {
    let queues = [
        queue("a", json!({"nominalQuota": 8})),
        queue("b", json!({"nominalQuota": 0, "borrowingLimit": 0})),
    ];
    let jobs = [timed(job("old", "a", 1, 8), "stops-in", 20), job("paper", "b", 1, 8)];
    let plan = quotum_answers::plan(load(&[queues, jobs].concat(), &[grant("g", 8)]), at(10))
        .unwrap()
        .view;
    let (start, end) = ("2026-01-01T00:03:00Z", "2026-01-01T00:04:00Z");
    assert_eq!(
        json!(plan.timeline),
        json!([
            {"at": start, "starts": ["default/paper"], "evicts": ["default/old"]},
            {"at": end, "starts": ["default/old"], "evicts": ["default/paper"]},
        ])
    );
    let text = plan.to_string();
    let starts = format!("Would start:\n  default/old at {end}\n  default/paper at {start}\n");
    let evicts = format!("Would be evicted:\n  default/old at {start}\n  default/paper at {end}\n");
    assert!(text.contains(&starts) && text.contains(&evicts), "{text}");
}

#[test]
fn a_plan_names_the_grants_that_the_change_gets_rejected() {
    let with_grant = |gpus| [two_queues(), vec![grant("g", gpus)]].concat();
    let lowered = queue("a", json!({"nominalQuota": 4}));
    for (objects, change, figures) in [
        (two_queues(), grant("g", 80), Some((8, 80))),
        (with_grant(80), grant("g", 70), Some((8, 70))),
        (with_grant(8), lowered.clone(), Some((4, 8))),
        (with_grant(80), lowered, None),
    ] {
        let plan = quotum_answers::plan(load(&objects, &[change]), at(10)).unwrap();
        let expected = figures.map(|(has, needs)| {
            let message = format!("ClusterQueue a has {has} of {GPU} in flavor h100 to give in that period, and the grant needs {needs}");
            json!({"name": "g", "reason": "InsufficientQuota", "message": message})
        });
        assert_eq!(json!(plan.view.rejects), json!(Vec::from_iter(expected)));
        assert_eq!(
            plan.view.headline().ends_with("QuotaGrant g would be rejected."),
            figures.is_some()
        );
        assert_eq!(plan.unknown.iter().any(|it| it.contains("is rejected")), figures.is_none());
    }
}

#[test]
fn a_plan_plays_a_rejected_grant_for_which_the_change_makes_room() {
    let objects = [two_queues(), vec![grant("g", 12), job("old", "a", 1, 8)]].concat();
    let raised = queue("a", json!({"nominalQuota": 12}));
    let plan = quotum_answers::plan(load(&objects, &[raised]), at(10)).unwrap().view;
    assert_eq!(
        json!(plan.timeline[0]),
        json!({"at": "2026-01-01T00:03:00Z", "starts": [], "evicts": ["default/old"]})
    );
}

#[test]
fn check_warns_of_a_mistyped_policy_an_unbounded_order_and_a_rejected_grant() {
    let a = || queue("a", json!({"nominalQuota": 8}));
    let cases = [
        (policy(a(), "reserve-after", "soon"), "reserve-after"),
        (policy(a(), "order", "shortest-first"), "a long job can be passed for ever"),
        (grant("g", 9), "it is rejected"),
    ];
    for (object, expected) in cases {
        let mut objects = two_queues();
        objects.retain(|it| it["metadata"]["name"] != object["metadata"]["name"]);
        objects.push(object);
        let findings = quotum_answers::check(read(&complete(&objects))).unwrap().findings;
        let messages: Vec<_> = findings.iter().map(|it| &it.message).collect();
        assert!(matches!(&messages[..], [one] if one.contains(expected)), "{messages:?}");
    }
}

#[test]
fn check_compares_a_scheduled_grant_of_new_hardware_with_the_nodes() {
    let new = |name, gpus, [start, end]: [u32; 2]| {
        let [start, end] = [start, end].map(|it| format!("2026-01-01T00:0{it}:00Z"));
        with(grant(name, gpus), json!({"spec": {"from": null, "start": start, "end": end}}))
    };
    let nodes = || vec![node("n1", 8), node("n2", 8)];
    let warning = "QuotaGrant h: it counts on hardware that is not there yet: at 2026-01-01T00:04:00Z \
        the quotas in h100 add up to 17 nvidia.com/gpu, and the Nodes have 16";
    let third_at = |second| [nodes(), vec![timed(node("n3", 8), "at", second)]].concat();
    let third_until = |second| [nodes(), vec![timed(node("n3", 8), "delete-at", second)]].concat();
    let deleted_at = |grant, second| timed(grant, "delete-at", second);
    for (nodes, grants, expected) in [
        (third_until(240), vec![new("h", 9, [4, 6])], Some(warning)),
        (third_until(400), vec![new("h", 9, [4, 6])], None),
        (nodes(), vec![deleted_at(new("h", 9, [4, 6]), 100)], None),
        (nodes(), vec![deleted_at(new("h", 9, [4, 6]), 300)], Some(warning)),
        (nodes(), vec![deleted_at(new("g", 5, [3, 5]), 200), new("h", 4, [4, 6])], None),
        (third_at(100), vec![new("h", 9, [4, 6])], None),
        (third_at(240), vec![new("h", 9, [4, 6])], None),
        (third_at(241), vec![new("h", 9, [4, 6])], Some(warning)),
        (third_at(900), vec![new("h", 9, [4, 6])], Some(warning)),
        (nodes(), vec![new("h", 8, [4, 6])], None),
        (nodes(), vec![new("h", 9, [4, 6])], Some(warning)),
        (vec![], vec![new("h", 9, [4, 6])], None),
        (nodes(), vec![new("g", 5, [3, 5]), new("h", 4, [4, 6])], Some(warning)),
        (nodes(), vec![new("g", 8, [0, 4]), new("h", 8, [4, 6])], None),
    ] {
        let objects = [two_queues(), nodes, grants].concat();
        let findings = quotum_answers::check(read(&complete(&objects))).unwrap().findings;
        let messages: Vec<_> = findings.iter().map(|it| &*it.message).collect();
        assert_eq!(messages, Vec::from_iter(expected));
    }
}

/// A [`random`] cluster with policies and time limits. Odd seeds have a grant.
fn random_with_policies(seed: u64) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let policies = [
        ("reserve-after", "20s"),
        ("order", "shortest-first"),
        ("min-run-time", "70s"),
        ("max-priority", "1"),
    ];
    let mut objects = random(&mut rng);
    for object in &mut objects {
        let (old, is_job) = (object.clone(), object["kind"] == "Job");
        *object = match rng.u8(..6) {
            0 if is_job => policy(old, "evictable", "true"),
            _ if is_job => limited(old, 10 * rng.i64(1..60)),
            _ => policies
                .iter()
                .filter(|_| rng.bool())
                .fold(old, |it, (name, value)| policy(it, name, value)),
        };
    }
    let has_grant = seed % 2 == 1 && objects[1]["kind"] == "ClusterQueue";
    objects.extend(has_grant.then(|| grant("g", 2)));
    objects
}

#[test]
fn the_start_that_is_foretold_under_policies_is_the_one_that_is_reached() {
    let mut reserved = 0;
    for seed in seeds() {
        let (objects, name) = (random_with_policies(seed), format!("j{}", seed % 12));
        let answer =
            quotum_answers::explain(simulated(&objects, MOMENT), &Name::new("default", &name))
                .unwrap();
        if answer.position.is_none() {
            continue;
        }
        let (mut cluster, mut started) = (simulated(&objects, MOMENT), None);
        while let Some(now) =
            cluster.next_event().map(SignedDuration::from).filter(|_| started.is_none())
        {
            cluster.run(Some(now)).unwrap();
            let is_running = cluster.running().contains_key(&format!("default/{name}"));
            started = is_running.then(|| (now.as_secs() - MOMENT) as f64);
        }
        assert_eq!(answer.starts_in_seconds, started, "seed {seed}");
        reserved += usize::from(answer.reserved_start.is_some());
    }
    assert!(reserved > 0);
}

#[test]
fn explain_names_the_grants_of_a_queue_and_the_starts_that_come_first() {
    let says = |objects: &[Value], second, name, words: &str| {
        let reasons = explained(objects, second, name).reasons;
        assert!(reasons.iter().any(|it| it.contains(words)), "{reasons:?}");
    };
    says(&behind_large(), 40, "long", "of which default/large is the next");
    let jobs = vec![
        grant("g", 8),
        limited(job("from", "a", 1, 8), 900),
        limited(job("to", "b", 1, 8), 900),
    ];
    let mut objects = [two_queues(), jobs].concat();
    objects[1] = queue("b", json!({"nominalQuota": 0, "borrowingLimit": 0}));
    says(&objects, 1, "from", "QuotaGrant g takes 8 nvidia.com/gpu in h100 from ClusterQueue a");
    says(&objects, 1, "to", "until 2026-01-01T00:04:00Z, which is less than its time limit of 15m");
}

#[test]
fn explain_does_not_say_never_of_a_quota_that_a_grant_will_raise() {
    let apart = |it| with(it, json!({"spec": {"cohortName": null}}));
    let grant = |name, gpus| with(grant(name, gpus), json!({"spec": {"leadTime": "0s"}}));
    let explained_with = |grants: Vec<Value>, second| {
        let jobs = vec![timed(job("victim", "a", 1, 8), "stops-in", 30), job("to", "b", 1, 8)];
        let queues = two_queues().into_iter().map(apart).collect();
        explained(&[queues, grants, jobs].concat(), second, "to")
    };
    let limit = |words| format!("it asks for 8 {GPU}, and ClusterQueue b {words} in h100");
    let for_now = limit("cannot at present have more than 0");

    let scheduled = explained_with(vec![grant("g", 8)], 100);
    let begins =
        "its queue gets enough quota for it at 2026-01-01T00:03:00Z, when QuotaGrant g starts";
    assert_eq!(scheduled.reasons[..2], [&for_now, begins]);

    let withheld = explained_with(vec![grant("g", 8)], 190);
    let stops = "its queue gets enough quota for it when the jobs that were evicted for QuotaGrant g have stopped";
    assert_eq!(withheld.reasons[..2], [&for_now, stops]);
    assert_eq!(withheld.starts_in_seconds, Some(20.0));
    // A higher quota would start it now.
    assert!(!withheld.to_string().contains("no change"), "{withheld}");

    assert_eq!(explained_with(vec![grant("g", 4)], 100).reasons[0], for_now);
    for (grants, second) in [(vec![], 100), (vec![grant("g", 80)], 100), (vec![grant("g", 4)], 300)]
    {
        assert_eq!(explained_with(grants, second).reasons[0], limit("can never have more than 0"));
    }
}
