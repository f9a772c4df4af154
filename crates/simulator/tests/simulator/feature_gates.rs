//! Each feature gate that changes what happens, at both its values.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::lost_nodes::workload;
use crate::racks::*;

/// What `look` finds at a second of a run, with the gate on and with it off. A Configuration among `docs` gets the gate.
fn on_and_off<T>(
    gate: &str,
    docs: impl IntoIterator<Item = Doc>,
    second: i64,
    look: impl Fn(&Cluster) -> T,
) -> [T; 2] {
    let (settings, docs): (Vec<_>, Vec<_>) =
        docs.into_iter().partition(|it| it.0["kind"] == "Configuration");
    let settings = settings.first().cloned().unwrap_or(configuration(json!({})));
    [true, false].map(|is_on| {
        let settings = settings.clone().with(json!({"featureGates": {gate: is_on}}));
        look(Cluster::new(docs.iter().cloned().chain([settings])).at(second))
    })
}

fn running(cluster: &Cluster) -> String {
    cluster.running().join(" ")
}

fn in_racks(docs: impl IntoIterator<Item = Doc>) -> impl Iterator<Item = Doc> {
    levels(&["rack", HOST]).into_iter().chain([queue("q", 99)]).chain(docs)
}

fn unready(node: Doc, second: i64) -> Doc {
    let time = format!("2026-01-01T00:00:{second:02}Z");
    let condition = json!({"type": "Ready", "status": "False", "lastTransitionTime": time});
    node.with(json!({"status": {"conditions": [condition]}})).at(second)
}

#[test]
fn partial_admission() {
    let shrinks = gang("j", 4, &[]).annotated("kueue.x-k8s.io/job-min-parallelism", "1");
    assert_eq!(on_and_off("PartialAdmission", [queue("q", 2), shrinks], 0, running), ["j", ""]);
}

#[test]
fn reclaimable_pods() {
    let wide = gang("a", 2, &[]);
    let half_done = wide.clone().with(json!({"status": {"succeeded": 1}})).at(10);
    let docs = [queue("q", 2), wide, half_done, job("b", "q", 1).at(1)];
    assert_eq!(on_and_off("ReclaimablePods", docs, 15, running), ["a b", "a"]);
}

#[test]
fn admission_gated_by() {
    let gated = job("j", "q", 1).annotated("kueue.x-k8s.io/admission-gated-by", "example.com/data");
    assert_eq!(on_and_off("AdmissionGatedBy", [queue("q", 1), gated], 0, running), ["", "j"]);
}

#[test]
fn quota_check_strategy() {
    let settings = configuration(json!({"resources": {"quotaCheckStrategy": "IgnoreUndeclared"}}));
    let docs = [settings, queue("q", 1), job("j", "q", 1).requests(json!({GPU: 1, "cpu": 1}))];
    assert_eq!(on_and_off("QuotaCheckStrategy", docs, 0, running), ["j", ""]);
}

#[test]
fn admission_fair_sharing() {
    let jobs = ["x1", "x2", "y1"].map(|name| job(name, &name[..1], 1));
    let docs = crate::lifecycle::by_usage("1h", 2).into_iter().chain(jobs);
    assert_eq!(on_and_off("AdmissionFairSharing", docs, 0, running), ["x1 y1", "x1 x2"]);
}

#[test]
fn priority_sorting_within_cohort() {
    let queues = [queue("owner", 1), queue("a", 0), queue("b", 0)];
    let jobs = [
        job("first", "owner", 1).runs_for(10),
        job("old", "a", 1).at(1),
        job("new", "b", 1).high().at(2),
    ];
    let docs = queues.into_iter().chain(jobs);
    assert_eq!(on_and_off("PrioritySortingWithinCohort", docs, 10, running), ["new", "old"]);
}

#[test]
fn flavor_fungibility() {
    let flavors = [("h100", 0), ("a100", 1)].map(
        |(name, gpus)| json!({"name": name, "resources": [{"name": GPU, "nominalQuota": gpus}]}),
    );
    let spec = json!({"resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}], "flavorFungibility": {"whenCanBorrow": "TryNextFlavor"}});
    let docs = [
        kueue("ResourceFlavor", "a100", json!({})),
        queue("lender", 1),
        queue("q", 0).spec(spec),
        job("j", "q", 1),
    ];
    let flavor = |it: &Cluster| {
        it.get("Workload", "j")["status"]["admission"]["podSetAssignments"][0]["flavors"][GPU]
            .clone()
    };
    assert_eq!(on_and_off("FlavorFungibility", docs, 0, flavor), ["a100", "h100"]);
}

/// A queue `q` with a GPU of its own. It borrows all the CPUs, which gives it the highest share.
fn owner_with_the_highest_share() -> [Doc; 4] {
    let quota = |name, gpus: i64, cpus: i64| {
        queue(name, 0).quota(&[(GPU, json!(gpus)), ("cpu", json!(cpus))]).reclaiming()
    };
    [
        fair_sharing(),
        quota("q", 1, 0),
        quota("other", 1, 4),
        job("cpus", "q", 0).requests(json!({"cpu": 4})),
    ]
}

#[test]
fn fair_sharing_preempt_within_nominal() {
    let jobs = [job("borrower", "other", 2), job("own", "q", 1).at(10)];
    let docs = owner_with_the_highest_share().into_iter().chain(jobs);
    assert_eq!(
        on_and_off("FairSharingPreemptWithinNominal", docs, 10, running),
        ["cpus own", "borrower cpus"]
    );
}

#[test]
fn fair_sharing_prioritize_non_borrowing() {
    let jobs = [job("borrower", "other", 2).at(10), job("own", "q", 1).at(10)];
    let never = json!({"preemption": {"reclaimWithinCohort": "Never"}});
    let [settings, q, other, cpus] = owner_with_the_highest_share();
    let docs = [settings, q.spec(never), other, cpus].into_iter().chain(jobs);
    assert_eq!(
        on_and_off("FairSharingPrioritizeNonBorrowing", docs, 10, running),
        ["cpus own", "borrower cpus"]
    );
}

#[test]
fn priority_boost() {
    let boosted = workload("late", 1).annotated("kueue.x-k8s.io/priority-boost", "5").at(10);
    let docs = [queue("q", 2).preempting(), job("early", "q", 2), boosted];
    assert_eq!(on_and_off("PriorityBoost", docs, 10, running), ["late", "early"]);
}

#[test]
fn workload_priority_class_defaulting() {
    let class =
        object("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", "default", json!({"value": 7}));
    let docs = [queue("q", 2), job("plain", "q", 1), job("urgent", "q", 1).high(), class];
    let priorities = |cluster: &Cluster| {
        ["plain", "urgent"].map(|it| cluster.get("Workload", it)["spec"]["priority"].clone())
    };
    assert_eq!(
        on_and_off("WorkloadPriorityClassDefaulting", docs, 1, priorities),
        [[7, 100], [0, 100]]
    );
}

#[test]
fn assign_queue_labels_for_pods() {
    let label = |it: &Cluster| {
        it.get("Job", "j")["spec"]["template"]["metadata"]["labels"]["kueue.x-k8s.io/local-queue-name"].clone()
    };
    assert_eq!(
        on_and_off("AssignQueueLabelsForPods", [queue("q", 1), job("j", "q", 1)], 0, label),
        [json!("q"), Value::Null]
    );
}

#[test]
fn topology_aware_scheduling() {
    let docs = in_racks([node("a", "r1", 1), node("b", "r2", 1), gang("j", 2, &[IN_RACK])]);
    assert_eq!(on_and_off("TopologyAwareScheduling", docs, 0, running), ["", "j"]);
}

#[test]
fn tas_profile_mixed() {
    let docs =
        in_racks([node("a", "r", 1), node("b", "r", 2), node("c", "r", 2), gang("j", 4, &[])]);
    assert_eq!(
        on_and_off("TASProfileMixed", docs, 0, |it| placed(it, "j")),
        ["a:1 b:2 c:1", "b:2 c:2"]
    );
}

#[test]
fn tas_failed_node_replacement() {
    let docs = in_racks([node("a", "r", 2).deleted_at(10), node("b", "r", 4), workload("w", 1)]);
    assert_eq!(
        on_and_off("TASFailedNodeReplacement", docs, 11, |it| placed(it, "w")),
        ["b:1", "a:1"]
    );
}

#[test]
fn tas_failed_node_replacement_fail_fast() {
    let docs = || {
        in_racks([node("a", "r", 1).deleted_at(10), node("b", "r", 1).at(100), gang("j", 1, &[])])
    };
    let unhealthy = |it: &Cluster| it.get("Workload", "j")["status"]["unhealthyNodes"].clone();
    let gate = "TASFailedNodeReplacementFailFast";
    assert_eq!(on_and_off(gate, docs(), 99, unhealthy), [Value::Null, json!([{"name": "a"}])]);
    let outcome =
        |it: &Cluster| format!("{} {} {}", placed(it, "j"), it.evictions("j"), unhealthy(it));
    assert_eq!(on_and_off(gate, docs(), 100, outcome), ["b:1 1 null", "b:1 0 null"]);
}

#[test]
fn tas_replace_node_on_node_taints() {
    let taint = tainted(node("a", "r", 2), "NoSchedule").at(10);
    let docs = in_racks([node("a", "r", 2), taint, node("b", "r", 4), workload("w", 1)]);
    assert_eq!(
        on_and_off("TASReplaceNodeOnNodeTaints", docs, 11, |it| placed(it, "w")),
        ["b:1", "a:1"]
    );
}

#[test]
fn tas_replace_node_on_pod_termination() {
    let docs = || {
        in_racks([
            node("a", "r", 2),
            unready(node("a", "r", 2), 10),
            node("b", "r", 4),
            workload("w", 1),
        ])
    };
    let gate = "TASReplaceNodeOnPodTermination";
    assert_eq!(on_and_off(gate, docs(), 40, |it| placed(it, "w")), ["b:1", "a:1"]);
    assert_eq!(on_and_off(gate, docs(), 41, |it| placed(it, "w")), ["b:1", "b:1"]);
}

#[test]
fn unadmitted_workloads_observability() {
    let spec = json!({"nodeLabels": {"gpu": "h100"}});
    let docs = [
        kueue("ResourceFlavor", "h100", spec),
        queue("q", 2).spec(json!({"cohortName": null})).preempting(),
        queue("held", 1).spec(json!({"stopPolicy": "Hold"})),
        job("victim", "q", 2).stops_in(60),
        job("waits", "q", 1).at(1),
        job("huge", "q", 3).at(1),
        job("picky", "q", 1).pod(json!({"nodeSelector": {"gpu": "a100"}})).at(1),
        job("lost", "nowhere", 1),
        job("stopped", "held", 1),
        job("urgent", "q", 2).high().at(2),
    ];
    let jobs = ["waits", "huge", "picky", "lost", "stopped", "urgent"];
    let reasons = |cluster: &Cluster| jobs.map(|it| reason(cluster, it, "QuotaReserved"));
    let fine = [
        "WaitingForQuota",
        "ExceedsMaxQuota",
        "NoMatchingFlavor",
        "Misconfigured",
        "Suspended",
        "WaitingForPreemptedWorkloads",
    ];
    let coarse = ["Pending", "Pending", "Pending", "Inadmissible", "Inadmissible", "Pending"];
    assert_eq!(on_and_off("UnadmittedWorkloadsObservability", docs, 3, reasons), [fine, coarse]);
}

#[test]
fn unadmitted_workloads_explicit_status() {
    let settings =
        configuration(json!({"featureGates": {"UnadmittedWorkloadsObservability": true}}));
    let strict = queue("q", 1).spec(json!({"queueingStrategy": "StrictFIFO"}));
    let docs = [settings, strict, job("head", "q", 2), job("behind", "q", 1).at(1)];
    let reasons =
        |cluster: &Cluster| ["QuotaReserved", "Admitted"].map(|it| reason(cluster, "behind", it));
    let written = [json!("PendingEvaluation"), json!("NoReservation")];
    assert_eq!(
        on_and_off("UnadmittedWorkloadsExplicitStatus", docs, 1, reasons),
        [written, [Value::Null, Value::Null]]
    );
}

#[test]
fn a_job_behind_the_head_stops_saying_that_its_queue_is_inactive() {
    let strict = |policy: &str| {
        queue("q", 1).spec(json!({"queueingStrategy": "StrictFIFO", "stopPolicy": policy}))
    };
    let docs =
        [strict("Hold"), job("head", "q", 2), job("behind", "q", 1).at(1), strict("None").at(10)];
    let at = |second| {
        on_and_off("UnadmittedWorkloadsObservability", docs.clone(), second, |it| {
            reason(it, "behind", "QuotaReserved")
        })
    };
    assert_eq!(at(5), ["Suspended", "Inadmissible"]);
    assert_eq!(at(10), ["PendingEvaluation", "Pending"]);
}
