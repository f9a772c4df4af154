use jiff::SignedDuration;
use quotum_input::limits::MAX_COHORT_DEPTH;

use crate::{QUEUES, brief, clean, manifests, names, namespace};

fn job(name: &str, labels: &str) -> String {
    format!(
        "---
apiVersion: batch/v1
kind: Job
metadata:
  name: {name}
  namespace: vision
  labels: {{{labels}}}
spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: train}}]}}}}}}
"
    )
}

fn kueue(kind: &str, metadata: &str, rest: &str) -> String {
    format!(
        "---\napiVersion: kueue.x-k8s.io/v1beta2\nkind: {kind}\nmetadata: {{{metadata}}}\n{rest}\n"
    )
}

fn cohort(name: &str, parent: &str) -> String {
    kueue("Cohort", &format!("name: {name}"), &format!("spec: {{parentName: {parent}}}"))
}

#[test]
fn a_message_shows_the_object_the_field_the_line_and_a_hint() {
    let loaded = manifests(&QUEUES.replace("namespaceSelector", "namespaceSelecter"));
    insta::assert_snapshot!(loaded.diagnostics.render(false), @"
    error: ClusterQueue research: spec.namespaceSelecter: unknown field `namespaceSelecter`
     --> in.yaml:4:8
      |
    4 | spec: {namespaceSelecter: {}}
      |        ^^^^^^^^^^^^^^^^^^^^
      |
      = help: did you mean `namespaceSelector`?
    ");
}

#[test]
fn only_namespaced_kinds_have_a_namespace() {
    let text = QUEUES
        .replace(", namespace: vision", "")
        .replace("{name: research}", "{name: research, namespace: x}");
    let scenario = clean(manifests(&text));
    assert_eq!(scenario.manifests[0].value["metadata"].get("namespace"), None);
    assert_eq!(scenario.manifests[1].value["metadata"]["namespace"], "default");
}

#[test]
fn annotations_place_an_object_in_time() {
    let annotations = "quotum.dev/at: 90m, quotum.dev/delete-at: 1d, quotum.dev/runs-for: 1h, quotum.dev/stops-in: 30s";
    let manifest =
        &clean(manifests(&namespace(&format!("a, annotations: {{{annotations}}}")))).manifests[0];
    assert_eq!(manifest.at, SignedDuration::from_mins(90));
    assert_eq!(manifest.delete_at, Some(SignedDuration::from_hours(24)));
    assert_eq!(manifest.runs_for, Some(SignedDuration::from_hours(1)));
    assert_eq!(manifest.stops_in, SignedDuration::from_secs(30));
}

#[test]
fn bad_time_annotations_are_errors() {
    let documents = [
        "quotum.dev/at: 90",
        "quotum.dev/at: -5m",
        "quotum.dev/runs-for: 6000w",
        "quotum.dev/at: 2h, quotum.dev/delete-at: 1h",
        "quotum.dev/run-for: 1h",
        "quotum.io/at: 1h",
        "quotum.dev/length: 1h",
        "quotum.dev/snapshot-taken-at: yesterday",
    ]
    .map(|annotations| namespace(&format!("a, annotations: {{{annotations}}}")));
    insta::assert_snapshot!(brief(&manifests(&documents.join("---\n"))), @"
    error: Namespace a: metadata.annotations[quotum.dev/at]: `90` is not a duration
     --> in.yaml:3:35
      = help: write a number and a unit, such as `90s`, `1h30m` or `2d`
    error: Namespace a: metadata.annotations[quotum.dev/at]: `-5m` is negative
     --> in.yaml:7:35
      = help: times count from zero
    error: Namespace a: metadata.annotations[quotum.dev/runs-for]: `6000w` is more than 100 years
      --> in.yaml:11:35
       = help: check the unit; a number of milliseconds is written `1500ms`
    error: Namespace a: metadata.annotations[quotum.dev/delete-at]: the object is deleted before it is applied
      --> in.yaml:15:54
       = help: `quotum.dev/at` and `quotum.dev/delete-at` both count from the start of the run
    error: Namespace a: metadata.annotations[quotum.dev/run-for]: unknown annotation
      --> in.yaml:19:35
       = help: did you mean `quotum.dev/runs-for`?
    error: Namespace a: metadata.annotations[quotum.io/at]: unknown annotation
      --> in.yaml:23:35
       = help: did you mean `quotum.dev/at`?
    warning: Namespace a: metadata.annotations[quotum.dev/length]: unknown annotation
      --> in.yaml:27:35
       = help: those under `quotum.dev/` are: at, delete-at, runs-for, stops-in, snapshot-taken-at, virtual-nodes
    error: Namespace a: metadata.annotations[quotum.dev/snapshot-taken-at]: `yesterday` is not a date
      --> in.yaml:31:35
       = help: write dates with the year first, such as `2026-01-31T09:00:00Z` or `2026-01-31 09:00`
    ");
}

#[test]
fn a_misspelt_reference_is_an_error_and_a_dangling_one_a_warning() {
    let flavor = "spec: {resourceGroups: [{coveredResources: [cpu], flavors: [{name: h100, resources: [{name: cpu, nominalQuota: 1}]}]}]}";
    let text = [
        QUEUES.to_owned(),
        job("a", "kueue.x-k8s.io/queue-name: trainnig"),
        job("b", "kueue.x-k8s.io/queue-name: other, kueue.x-k8s.io/priority-class: urgnet"),
        kueue("LocalQueue", "name: other", "spec: {clusterQueue: production}"),
        kueue("ClusterQueue", "name: serving", flavor),
    ];
    insta::assert_snapshot!(brief(&manifests(&text.concat())), @"
    error: Job vision/a: metadata.labels[kueue.x-k8s.io/queue-name]: there is no LocalQueue `trainnig` in namespace `vision`
      --> in.yaml:21:12
       = help: did you mean `training`?
    warning: Job vision/b: metadata.labels[kueue.x-k8s.io/queue-name]: there is no LocalQueue `other` in namespace `vision`
      --> in.yaml:29:12
       = help: there is one of that name in namespace `default`
    error: Job vision/b: metadata.labels[kueue.x-k8s.io/priority-class]: there is no WorkloadPriorityClass `urgnet`
      --> in.yaml:29:46
       = help: did you mean `urgent`?
    warning: LocalQueue default/other: spec.clusterQueue: there is no ClusterQueue `production`
      --> in.yaml:35:8
       = help: declare it, or use one of: research, serving
    warning: ClusterQueue serving: spec.resourceGroups[0].flavors[0].name: there is no ResourceFlavor `h100`
      --> in.yaml:40:62
       = help: declare it, or add the file that does
    ");
}

#[test]
fn configurations_must_agree() {
    let configuration = |rest| {
        format!("---\napiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n{rest}\n")
    };
    let scenario = clean(manifests(&configuration("").repeat(2)));
    assert!(scenario.configuration.is_some() && scenario.manifests.is_empty());
    let differing = configuration("") + &configuration("manageJobsWithoutQueueName: true");
    insta::assert_snapshot!(brief(&manifests(&differing)), @"
    error: Configuration: it differs from the one at in.yaml:2
     --> in.yaml:6:1
      = help: a run has one Configuration; keep one of the two
    ");
}

#[test]
fn cohort_trees_have_a_greatest_depth_and_cycles_are_warnings() {
    let chain = |depth| {
        (2..=depth).map(|n| cohort(&format!("c{n}"), &format!("c{}", n - 1))).collect::<String>()
    };
    clean(manifests(&chain(MAX_COHORT_DEPTH)));
    let cycle = cohort("a", "b") + &cohort("b", "d") + &cohort("d", "b");
    insta::assert_snapshot!(brief(&manifests(&(cycle + &chain(MAX_COHORT_DEPTH + 9)))), @"
    warning: Cohort b: spec.parentName: cohorts form a cycle: b -> d -> b
      --> in.yaml:10:8
       = help: queues under these cohorts admit nothing until one of them gets another parent
    error: Cohort c65: spec.parentName: the cohort tree is more than 64 levels deep here
       --> in.yaml:335:8
        = help: give this cohort a parent nearer the root
    ");
}

#[test]
fn an_invalid_object_from_a_cluster_is_set_aside_unless_it_holds_quota() {
    let workload = |name: &str, status: &str| {
        let pod_set =
            "{name: main, count: 1, minCount: 2, template: {spec: {containers: [{name: main}]}}}";
        let metadata = format!("name: {name}, resourceVersion: '7'");
        kueue(
            "Workload",
            &metadata,
            &format!("spec: {{podSets: [{pod_set}]}}\nstatus: {{{status}}}"),
        )
    };
    let admission = "admission: {clusterQueue: research, podSetAssignments: [{name: main}]}";
    let loaded = manifests(&(workload("waiting", "") + &workload("running", admission)));
    assert_eq!(names(&loaded.scenario), ["running"]);
    insta::assert_snapshot!(brief(&loaded), @"
    warning: Workload default/waiting: spec.podSets[0].minCount: must be between 0 and the count
     --> in.yaml:5:41
      = note: the object comes from a cluster, and is set aside
    warning: Workload default/running: spec.podSets[0].minCount: must be between 0 and the count
      --> in.yaml:11:41
       = note: the Workload holds quota, so it is kept
    ");
}

#[test]
fn a_snapshot_was_taken_when_it_says_or_else_at_its_last_change() {
    let time = |text: &str| clean(manifests(text)).snapshot_time.map(|time| time.to_string());
    let written = namespace("a, creationTimestamp: 2026-03-01T00:00:00Z");
    assert_eq!(time(&written), None);

    let dumped = written.replace("name: a", "name: a, resourceVersion: '1'")
        + "status: {conditions: [{type: A, status: 'True', lastTransitionTime: 2026-03-02T00:00:00Z}]}\n";
    assert_eq!(time(&dumped).unwrap(), "2026-03-02T00:00:00Z");

    let list = "kind: List\nmetadata: {annotations: {quotum.dev/snapshot-taken-at: 2026-03-01T12:00:00Z}}\nitems: []";
    assert_eq!(time(&format!("{dumped}---\n{list}")).unwrap(), "2026-03-01T12:00:00Z");
}

#[test]
fn a_job_that_seems_meant_for_a_queue_and_names_none_gets_a_warning() {
    let annotated = |name, annotations: &str| {
        job(name, "").replace("labels: {}", &format!("annotations: {{{annotations}}}"))
    };
    let jobs = [
        job("a", "kueue.x-k8s.io/queuename: training"),
        annotated("b", "kueue.x-k8s.io/queue-name: training"),
        annotated("c", "quotum.dev/runs-for: 1h"),
        job("unrelated", "queue: mail"),
    ]
    .concat();
    let mistyped = job("d", "").replace("kind: Job", "kind: job");
    let other = job("e", "").replace("kind: Job", "kind: CronJob");
    let all = [&*jobs, &mistyped, &other].concat();
    insta::assert_snapshot!(brief(&manifests(&all)), @"
    warning: Job vision/a: metadata.labels[kueue.x-k8s.io/queuename]: the Job is in no queue, and is left out of the results
     --> in.yaml:7:12
      = help: did you mean `kueue.x-k8s.io/queue-name`?
    warning: Job vision/b: metadata.annotations[kueue.x-k8s.io/queue-name]: the Job is in no queue, and is left out of the results
      --> in.yaml:15:17
       = help: `kueue.x-k8s.io/queue-name` belongs under the Job's `metadata.labels`
    warning: Job vision/c: the Job is in no queue, and is left out of the results
      --> in.yaml:18:1
       = help: give it the label `kueue.x-k8s.io/queue-name`, naming a LocalQueue
    warning: job d: kind: unknown kind, passed over
      --> in.yaml:35:1
       = help: did you mean `Job`?
    ");

    clean(manifests(&all.replace("  namespace:", "  resourceVersion: '7'\n  namespace:")));
    let managing = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nmanageJobsWithoutQueueName: true";
    clean(manifests(&format!("{jobs}---\n{managing}")));
}

#[test]
fn an_undeclared_cohort_gets_a_warning_only_beside_a_similar_one() {
    let text = [
        cohort("company", "world"),
        cohort("rack-1", "rack-2"),
        cohort("research", "compan"),
        kueue("ClusterQueue", "name: serving", "spec: {cohortName: compnay}"),
    ];
    insta::assert_snapshot!(brief(&manifests(&text.concat())), @"
    warning: Cohort research: spec.parentName: there is no Cohort `compan`, so this makes a separate one
      --> in.yaml:15:8
       = help: did you mean `company`?
    warning: ClusterQueue serving: spec.cohortName: there is no Cohort `compnay`, so this makes a separate one
      --> in.yaml:20:8
       = help: did you mean `company`?
    ");
}

#[test]
fn a_hint_quotes_a_value_as_it_was_typed() {
    for typed in ["y", "1.10", "0644"] {
        let messages = brief(&manifests(&cohort("x", typed)));
        assert!(messages.contains(&format!("put it in quotes: \"{typed}\"")), "{messages}");
    }
}

#[test]
fn two_documents_for_one_object_at_one_instant_get_a_warning() {
    let twice =
        |first, second| manifests(&format!("{}---\n{}", namespace(first), namespace(second)));
    clean(twice("a", "a, annotations: {quotum.dev/at: 1h}"));
    clean(twice("a, resourceVersion: '7'", "a"));
    insta::assert_snapshot!(brief(&twice("a", "a, labels: {team: b}")), @"
    warning: Namespace a: this replaces the one at in.yaml:1
     --> in.yaml:5:1
      = help: remove or rename one of the two, or apply one later with `quotum.dev/at`
    ");
}

#[test]
fn a_faulty_inventory_is_kept_with_a_warning() {
    let inventory = "apiVersion: mokka.nvidia.com/v1alpha1
kind: SGPUInventory
metadata: {name: lab, annotations: {quotum.dev/virtual-nodes: 'true'}}
spec: {rackGroups: [{id: Big, count: 1, profileRef: {name: builtin-t4}}]}";
    let loaded = quotum_input::load_text(&[("lab.yaml", inventory)], &[]);
    let said = loaded.diagnostics.render(false);
    assert_eq!((loaded.scenario.manifests.len(), said.matches("warning: ").count()), (1, 1));
    assert!(said.contains("spec.rackGroups[0].id: `Big` is not a valid name"), "{said}");
}

#[test]
fn a_queue_label_that_has_no_effect_is_named() {
    let label = "kueue.x-k8s.io/queue-name: training";
    let only_pods = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nintegrations: {frameworks: [pod]}\n";
    let nightly = job("nightly", label).replace("kind: Job", "kind: CronJob");
    let said =
        brief(&manifests(&[only_pods, &job("a", label), &job("b", label), &nightly].concat()));
    assert_eq!(
        said.matches("batch/job is not in quotum's integrations.frameworks").count(),
        1,
        "{said}"
    );
    assert!(said.contains("put it in spec.jobTemplate.metadata.labels"), "{said}");
}
