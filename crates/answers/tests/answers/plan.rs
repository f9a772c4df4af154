use quotum_answers::plan;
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
        let plan = plan(load(&objects, &change), at(MOMENT)).unwrap();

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
    let [fewer, more] = [1, 3].map(|it| plan(load(&objects, &[racks(it)]), at(10)).unwrap());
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
    let smaller = plan(load(&objects, &[queue("a", json!({"nominalQuota": 3}))]), at(1)).unwrap();
    assert_eq!((smaller.strands, smaller.evicts), (vec!["default/waiting".into()], Vec::new()));
    let deletion =
        plan(load(&objects, &[timed(objects[1].clone(), "delete-at", 0)]), at(1)).unwrap();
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
    assert_eq!((plan.starts, plan.evicts), (vec!["default/b1".into()], vec!["default/a2".into()]));
}
