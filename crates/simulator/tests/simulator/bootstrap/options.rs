//! Teams, topology and tolerations.

use super::*;

const CLIQUE: &str = "nvidia.com/gpu.clique";
const ZONE: &str = "topology.kubernetes.io/zone";

fn in_clique(name: &str, clique: &str) -> Doc {
    labelled(of_model(name, "GB200", 4), json!({CLIQUE: clique}))
}

#[test]
fn teams_share_whole_gpus_and_borrow_what_is_idle() {
    let mut cluster = bare([
        with_option("teams", "research=3,prod=5,dev=1"),
        node("a", 16),
        labelled(ml(), json!({"quotum.dev/team": "dev"})),
        namespace("prod", json!({MANAGED: "true"})),
        namespace("stray", json!({MANAGED: "true"})),
        plain_job("borrower", 16),
        within("prod", plain_job("owner", 9)).at(10),
    ]);
    assert_eq!(cluster.at(0).running(), ["borrower"]);
    let shares = ["research", "prod", "dev"].map(|it| quota_in(&cluster, it, GPU));
    assert_eq!(shares, [5, 9, 2].map(|it| format!("nvidia-gpu-flavor={it}")));
    assert_eq!(names(&cluster, "Cohort"), ["default"]);
    assert_said(&cluster, "NamespacesServed", "False NoTeam No LocalQueue in stray.");
    assert_eq!(cluster.at(10).running(), ["owner"]);
}

#[test]
fn a_gang_is_placed_in_one_clique() {
    let required =
        json!({"metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": CLIQUE}}});
    let gang = plain_job("gang", 0).requests(json!({GPU: 4, "cpu": 8}));
    let mut cluster = bare([
        with_option("topology", "true"),
        ml(),
        node("cpu", 0),
        in_clique("a", "one"),
        in_clique("b", "two"),
        labelled(in_clique("c", "two"), json!({ZONE: "only-here"})),
        gang.spec(json!({"parallelism": 2, "template": required})),
    ]);
    assert_eq!(names(cluster.at(0), "Topology"), ["clique-hostname", "hostname"]);
    assert_eq!(cpus(&cluster), "32 gb200=96");
    let workload = cluster.get("Workload", "gang");
    let placed = domains(&workload["status"]["admission"]["podSetAssignments"][0]);
    assert_eq!(placed, [("b".into(), 1), ("c".into(), 1)]);
}

#[test]
fn a_flavor_whose_levels_change_is_replaced_and_its_jobs_run_on() {
    let mut cluster = bare([
        with_option("topology", "true"),
        ml(),
        in_clique("a", "one"),
        plain_job("train", 3).runs_for(100),
        labelled(in_clique("a", "one"), json!({ZONE: "east"})).at(10),
        plain_job("next", 2).at(20).runs_for(10),
    ]);
    assert_eq!(names(cluster.at(20), "Topology"), ["zone-clique-hostname"]);
    assert_eq!(
        cluster.get("ResourceFlavor", "gb200")["spec"]["topologyName"],
        "zone-clique-hostname"
    );
    assert_eq!(cluster.running(), ["train"]);
    let total = cluster.summary().total;
    assert_eq!((total.finished, total.evictions), (2, 0));
}

#[test]
fn a_tolerated_taint_lets_its_nodes_count() {
    let spot = tainted(node("a", 8), "example.com/spot");
    let mut cluster =
        bare([with_option("tolerate", "example.com/spot"), ml(), spot, plain_job("train", 8)]);
    assert_eq!(cluster.summary().total.started, 1);
}

#[test]
fn what_an_option_would_add_is_said() {
    let sliced = offering(node("a", 1), json!({"nvidia.com/mig-1g.5gb": "7"}));
    assert_said(bare([managed(), sliced]).at(0), "HardwareFound", "False MIGNotCovered");
    let mut cluster = bare([with_option("by-model", "true"), node("a", 8), of_model("b", "T4", 1)]);
    assert_said(cluster.at(0), "HardwareFound", "False UnknownModel");
    assert_eq!(gpus(&cluster), "t4=1 8");
}

#[test]
fn a_bad_option_stops_the_bootstrap_and_keeps_the_queues() {
    let stored = |doc: Doc| doc.with(json!({"metadata": {"resourceVersion": "1"}}));
    for (name, value) in
        [("teams", "a=0"), ("teams", "Not_A_Name=1"), ("mig", "yes"), ("shrink-after", "-1s")]
    {
        let bad = stored(with_option(name, value)).at(10);
        let mut cluster = bare([managed(), ml(), node("a", 8), bad, plain_job("train", 8).at(20)]);
        assert_said(cluster.at(20), "Ready", "False InvalidSettings");
        assert_eq!(cluster.running(), ["train"]);
    }
}

#[test]
fn with_topology_a_job_that_asks_for_none_runs_on_any_kind_of_node() {
    let on_cpus =
        within("ml", object("batch/v1", "Job", "cpus", json!({})).requests(json!({"cpu": 2})));
    let jobs = [plain_job("named", 4), plain_job("unnamed", 8), on_cpus];
    for more in [None, Some(node("cpu", 0))] {
        let docs = [with_option("topology", "true"), ml(), in_clique("a", "one"), node("b", 8)];
        let mut cluster = bare(docs.into_iter().chain(more).chain(jobs.clone()));
        assert_eq!(cluster.at(0).running(), ["cpus", "named", "unnamed"]);
    }
}
