use quotum_answers::{When, plan};
use quotum_views::Plan;
use serde_json::{Value, json};

use crate::scenario::*;

#[test]
fn a_plan_foretells_what_applying_the_change_does() {
    let (mut starts, mut evicts) = (0, 0);
    for seed in 0..50 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let objects = random(&mut rng);
        let change = [
            random_queue("a", &mut rng),
            at_priority(job("new", "a", 1, rng.u32(1..6)), rng.i64(0..4)),
        ];
        let plan = plan(load(&objects, &change), at(MOMENT)).unwrap().view;

        let applied: Vec<_> =
            objects.iter().cloned().chain(change.map(|it| timed(it, "at", MOMENT))).collect();
        let [before, after] = [&objects, &applied].map(|it| simulated(it, MOMENT).running());
        let started: Vec<_> =
            after.keys().filter(|it| !before.contains_key(*it)).cloned().collect();
        let stopped: Vec<_> = before
            .iter()
            .filter(|(name, run)| after.get(*name) != Some(run))
            .map(|it| it.0.clone())
            .collect();
        assert_eq!((&plan.starts, &plan.evicts), (&started, &stopped), "seed {seed}");
        (starts, evicts) = (starts + started.len(), evicts + stopped.len());
    }
    assert!(starts > 10 && evicts > 5, "{starts} and {evicts}");
}

fn racks(count: u32) -> Value {
    let metadata = json!({"name": "lab", "annotations": {"quotum.dev/virtual-nodes": "true"}});
    let groups = json!([{"id": "a", "count": count, "profileRef": {"name": "builtin-h100"}}]);
    json!({"apiVersion": "mokka.nvidia.com/v1alpha1", "kind": "SGPUInventory", "metadata": metadata, "spec": {"rackGroups": groups}})
}

#[test]
fn losing_a_rack_or_buying_one_is_a_change_like_any_other() {
    let topology =
        kueue("Topology", "hosts", json!({"levels": [{"nodeLabel": "kubernetes.io/hostname"}]}));
    let flavor = kueue(
        "ResourceFlavor",
        "h100",
        json!({"topologyName": "hosts", "nodeLabels": {"mokka.nvidia.com/sgpu-assigned": "true"}}),
    );
    let jobs = ["first", "second", "third"].map(|it| timed(job(it, "a", 4, 8), "stops-in", 30));
    let objects =
        [&[racks(2), topology, flavor, queue("a", json!({"nominalQuota": 128}))], &jobs[..]]
            .concat();
    let [fewer, more] = [1, 3].map(|it| plan(load(&objects, &[racks(it)]), at(10)).unwrap().view);
    assert_eq!(
        (fewer.evicts, fewer.quotas[0].to.as_deref()),
        (vec!["default/second".into()], Some("32"))
    );
    assert_eq!((more.starts, more.evicts), (vec!["default/third".into()], Vec::new()));
}

#[test]
fn it_says_who_is_stranded_and_a_deleted_job_is_not_evicted() {
    let objects = [
        queue("a", json!({"nominalQuota": 4})),
        job("running", "a", 1, 2),
        timed(job("waiting", "a", 1, 4), "at", 1),
    ];
    let smaller =
        plan(load(&objects, &[queue("a", json!({"nominalQuota": 3}))]), at(1)).unwrap().view;
    assert_eq!((smaller.strands, smaller.evicts), (vec!["default/waiting".into()], Vec::new()));
    let deletion =
        plan(load(&objects, &[timed(objects[1].clone(), "delete-at", 0)]), at(1)).unwrap().view;
    assert_eq!((deletion.starts, deletion.evicts), (vec!["default/waiting".into()], Vec::new()));
}

#[test]
fn another_configuration_takes_effect_as_at_a_restart() {
    let queues = ["a", "b"].map(|it| queue(it, json!({"nominalQuota": 0})));
    let jobs = [job("a1", "a", 1, 2), job("a2", "a", 1, 2), timed(job("b1", "b", 1, 2), "at", 1)];
    let pool =
        kueue("Cohort", "all", json!({"resourceGroups": groups(json!({"nominalQuota": 4}))}));
    let mut scenario = load(&[&queues[..], &jobs, &[pool]].concat(), &[]);
    let fair = json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}});
    scenario.changed_configuration = read(&[fair]).scenario.configuration;
    let plan = plan(scenario, at(5)).unwrap();
    assert!(plan.unknown.concat().contains("grace period"), "{:?}", plan.unknown);
    let plan = plan.view;
    assert_eq!((plan.starts, plan.evicts), (vec!["default/b1".into()], vec!["default/a2".into()]));
}

fn planned(objects: &[Value], change: &[Value]) -> Plan {
    plan(load(objects, change), at(0)).expect("a plan").view
}

#[test]
fn quota_beyond_the_hardware_is_reported_only_if_it_grows() {
    let quota = |gpus: u32| queue("a", json!({"nominalQuota": gpus}));
    let objects = [node("n0", 8), node("n1", 8), quota(20)];
    let overcommits = |change| {
        planned(&objects, &[change]).overcommits.iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    assert_eq!(
        overcommits(quota(21)),
        ["the quotas in h100 add up to 21 nvidia.com/gpu, and the Nodes have 16"]
    );
    assert_eq!(overcommits(quota(18)), [""; 0]);
    assert_eq!(overcommits(timed(node("n1", 8), "delete-at", 0)).len(), 1);
    assert_eq!(planned(&objects, &[node("n2", 8)]).beyond_quota[0].allocatable, "24");
}

#[test]
fn flavors_that_share_nodes_are_overcommitted_together() {
    let mut spot = queue("b", json!({"nominalQuota": 8}));
    spot["spec"]["resourceGroups"][0]["flavors"][0]["name"] = "spot".into();
    let objects = [
        node("n0", 8),
        queue("a", json!({"nominalQuota": 8})),
        kueue("ResourceFlavor", "spot", json!({})),
    ];
    let overcommits = planned(&objects, &[spot]).overcommits;
    assert_eq!(
        overcommits.iter().map(|it| (it.flavors.join(" "), &*it.quota)).collect::<Vec<_>>(),
        [("h100 spot".into(), "16")]
    );
}

#[test]
fn a_team_that_can_no_longer_run_is_named_even_if_it_has_no_job() {
    let objects = [queue("a", json!({"nominalQuota": 4})), queue("b", json!({"nominalQuota": 4}))];
    let lost = |change| {
        let plan = planned(&objects, &[change]);
        (plan.deactivates.join(" "), plan.locks_out.join(" "))
    };
    assert_eq!(lost(queue("a", json!({"nominalQuota": 0}))), ("".into(), "".into()));
    assert_eq!(
        lost(queue("a", json!({"nominalQuota": 0, "borrowingLimit": 0}))),
        ("a".into(), "default/a".into())
    );
    let selector = json!({"spec": {"namespaceSelector": {"matchLabels": {"team": "b"}}}});
    assert_eq!(lost(with(objects[1].clone(), selector)), ("".into(), "default/b".into()));
}

#[test]
fn pruning_deletes_what_the_change_omits_of_its_own_kinds() {
    let queues = [queue("a", json!({"nominalQuota": 4})), queue("b", json!({"nominalQuota": 4}))];
    let objects = [&queues[..], &[job("runs", "b", 1, 8), job("waits", "b", 1, 8)]].concat();
    let mut scenario = load(&objects, &queues[..1]);
    let unknown = quotum_answers::prune(&mut scenario);
    let plan = plan(scenario, at(0)).unwrap().view;
    assert_eq!(
        [plan.deletes, plan.deactivates, plan.strands].map(|it| it.join(" ")),
        ["ClusterQueue b", "b", "default/waits"]
    );
    assert!(unknown[0].ends_with("ResourceFlavor, WorkloadPriorityClass."), "{unknown:?}");
}

#[test]
fn each_part_of_a_change_applies_at_its_own_time() {
    let quota =
        |name, gpus: u32, second| timed(queue(name, json!({"nominalQuota": gpus})), "at", second);
    let change = [quota("a", 0, 100), quota("b", 4, 100), quota("a", 4, 200), quota("b", 0, 200)];
    let csv = "name,queue,submit,duration,gpus\nlong,a,0,1000,4\npaper,b,50,50,4\n";
    let plan = plan(with_log(&[quota("a", 4, 0), quota("b", 0, 0)], &change, csv), When::default())
        .unwrap()
        .view;
    assert_eq!(
        (plan.later_at.len(), plan.starts, plan.evicts),
        (2, vec!["paper".into()], vec!["long".into()])
    );
    assert_eq!(
        [&plan.teams[1].before, &plan.teams[1].after].map(|it| it.delays.max_delay_seconds),
        [Some(950.0), Some(50.0)]
    );
}

#[test]
fn a_deletion_waits_for_its_time_and_needs_an_object() {
    let objects = [
        node("n0", 4),
        queue("a", json!({"nominalQuota": 4})),
        timed(job("j", "a", 1, 4), "runs-for", 100),
    ];
    let loss = |name, second| [timed(node(name, 4), "delete-at", second)];
    assert_eq!(planned(&objects, &loss("n0", 50)).interrupts, ["default/j"]);
    assert_eq!(planned(&objects, &loss("n0", 150)).evicts, [""; 0]);
    assert!(plan(load(&objects, &loss("typo", 50)), at(0)).is_err());
}

#[test]
fn a_changed_configuration_counts_over_a_log() {
    let pool =
        kueue("Cohort", "all", json!({"resourceGroups": groups(json!({"nominalQuota": 4}))}));
    let objects =
        [pool, queue("a", json!({"nominalQuota": 0})), queue("b", json!({"nominalQuota": 0}))];
    let mut scenario =
        with_log(&objects, &[], "queue,submit,duration,gpus\na,0,100,2\na,0,100,2\nb,10,10,2\n");
    let fair = json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}});
    scenario.changed_configuration = read(&[fair]).scenario.configuration;
    let team = &plan(scenario, When::default()).unwrap().view.teams[1];
    assert_eq!(
        [&team.before, &team.after].map(|it| it.delays.mean_delay_seconds),
        [Some(90.0), Some(0.0)]
    );
}

#[test]
fn a_job_that_is_stuck_either_way_waits_no_longer_because_the_run_does() {
    let held =
        with(queue("held", json!({"nominalQuota": 0})), json!({"spec": {"stopPolicy": "Hold"}}));
    let csv = "queue,submit,duration,gpus\nheld,0,10,1\na,0,100,4\na,0,100,4\n";
    let scenario = with_log(
        &[held, queue("a", json!({"nominalQuota": 8}))],
        &[queue("a", json!({"nominalQuota": 4}))],
        csv,
    );
    let team = &plan(scenario, When::default()).unwrap().view.teams[1];
    assert_eq!((&*team.name, &team.before.delays), ("held", &team.after.delays));
}

#[test]
fn a_team_is_locked_out_by_whatever_stops_a_plain_job() {
    let objects = [node("n0", 8), queue("a", json!({"nominalQuota": 4}))];
    let taints = json!([{"key": "new", "effect": "NoSchedule"}]);
    let [_, flavor] = topology();
    let changes = [
        vec![
            kueue("Topology", "hosts", json!({"levels": [{"nodeLabel": "example.com/absent"}]})),
            flavor,
        ],
        vec![
            json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "r"}, "spec": {"hard": {"requests.nvidia.com/gpu": 0}}}),
        ],
        vec![kueue("ResourceFlavor", "h100", json!({"nodeTaints": taints}))],
        vec![with(node("n0", 8), json!({"spec": {"taints": taints}}))],
    ];
    for change in changes {
        assert_eq!(planned(&objects, &change).locks_out, ["default/a"], "{change:?}");
    }
    assert_eq!(planned(&objects, &objects).locks_out, [""; 0]);
}

#[test]
fn a_hold_that_the_change_lifts_again_strands_nobody() {
    let open = queue("a", json!({"nominalQuota": 4}));
    let held = timed(with(open.clone(), json!({"spec": {"stopPolicy": "Hold"}})), "at", 10);
    let objects = [open.clone(), job("runs", "a", 1, 4), job("waits", "a", 1, 4)];
    assert_eq!(planned(&objects, std::slice::from_ref(&held)).strands, ["default/waits"]);
    let plan = planned(&objects, &[held, timed(open, "at", 20)]);
    assert_eq!([plan.strands, plan.deactivates, plan.locks_out].concat(), [""; 0]);
}

#[test]
fn a_flavor_in_use_outlasts_its_deletion_over_a_log_too() {
    let deletion = timed(kueue("ResourceFlavor", "h100", json!({})), "delete-at", 0);
    let scenario = with_log(
        &[queue("a", json!({"nominalQuota": 4}))],
        &[deletion],
        "queue,submit,duration,gpus\na,0,10,1\n",
    );
    assert_eq!(plan(scenario, When::default()).unwrap().view.teams[0].after.finished, 1);
}

#[test]
fn the_pods_of_a_deleted_server_are_not_evicted() {
    let server = with(
        job("s", "a", 1, 1),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 2}}),
    );
    let plan = planned(
        &[queue("a", json!({"nominalQuota": 4})), server.clone()],
        &[timed(server, "delete-at", 0)],
    );
    assert_eq!([plan.deletes, plan.evicts].concat(), ["Deployment default/s"]);
}

#[test]
fn a_node_that_its_inventory_restores_is_named() {
    let objects = [racks(1), queue("a", json!({"nominalQuota": 4}))];
    let cluster = simulated(&objects, 0);
    let name = &cluster.objects_of(quotum_api::Kind::Node).next().unwrap().0.name.name;
    let unknown =
        plan(load(&objects, &[timed(node(name, 8), "delete-at", 0)]), at(0)).unwrap().unknown;
    assert!(unknown[0].starts_with("An SGPUInventory simulates Node"), "{unknown:?}");
}

#[test]
fn a_kind_that_is_no_longer_queued_is_named_and_strands_nobody_anew() {
    let mut scenario = load(&[queue("a", json!({"nominalQuota": 4})), job("huge", "a", 1, 8)], &[]);
    let pods_only = json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "integrations": {"frameworks": ["pod"]}});
    scenario.changed_configuration = read(&[pods_only]).scenario.configuration;
    let plan = plan(scenario, at(0)).unwrap();
    assert_eq!(plan.view.strands, [""; 0]);
    assert!(plan.unknown[0].contains("no longer queues Job"), "{:?}", plan.unknown);
}
