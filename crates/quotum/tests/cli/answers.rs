use std::process::Command;

use insta_cmd::assert_cmd_snapshot;

use crate::Folder;

const TEAMS: &str = include_str!("../../starter/teams.yaml");
const MANUAL: &str = concat!(
    include_str!("../../../../docs/answers.md"),
    include_str!("../../../../docs/explain.md")
);

fn job(name: &str, pods: u32) -> String {
    let metadata = format!(
        "{{name: {name}, namespace: research, labels: {{kueue.x-k8s.io/queue-name: gpus}}, annotations: {{quotum.dev/runs-for: 2h}}}}"
    );
    let pod = "{restartPolicy: Never, containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 8}}}]}";
    format!(
        "--- {{apiVersion: batch/v1, kind: Job, metadata: {metadata}, spec: {{parallelism: {pods}, template: {{spec: {pod}}}}}}}\n"
    )
}

fn starter() -> Folder {
    Folder::with(&[
        ("cluster.yaml", include_str!("../../starter/cluster.yaml")),
        ("teams.yaml", TEAMS),
        ("jobs.yaml", &(job("first", 5) + &job("second", 3))),
        ("new.txt", &job("third", 9)),
        ("more.txt", &TEAMS.replace("lendingLimit: 28", "lendingLimit: 32")),
        (
            "less.txt",
            &TEAMS
                .replace("borrowingLimit: 40", "borrowingLimit: 0")
                .replace("nominalQuota: 24", "nominalQuota: 16"),
        ),
    ])
}

#[test]
fn explain_and_status_are_as_the_manual_shows() {
    let folder = starter();
    for command in ["explain research/second .", "status ."] {
        let answer = folder.stdout(command);
        assert!(MANUAL.contains(&answer), "{answer}");
    }
    assert_cmd_snapshot!("new_job", folder.quotum("explain -f new.txt ."));
    assert_cmd_snapshot!("no_such_job", folder.quotum("explain research/secnod ."));
}

#[test]
fn a_start_that_waits_for_victims_mentions_their_grace_period() {
    let urgent =
        job("third", 3).replace("labels: {", "labels: {kueue.x-k8s.io/priority-class: urgent, ");
    let folder = Folder::with(&[
        ("cluster.yaml", include_str!("../../starter/cluster.yaml")),
        ("teams.yaml", TEAMS),
        ("jobs.yaml", &job("first", 5)),
        ("urgent.txt", &urgent),
        ("plain.txt", &job("third", 3)),
    ]);
    let answer = folder.stdout("explain -f urgent.txt .");
    assert!(answer.contains("Evicts") && answer.contains("grace period"), "{answer}");
    assert!(!folder.stdout("explain -f plain.txt .").contains("grace period"));
}

#[test]
fn a_plan_can_gate_a_pull_request() {
    let folder = starter();
    assert_cmd_snapshot!(
        "harmless",
        folder.quotum("plan . --change more.txt --fail-on evictions,stranded")
    );
    assert_cmd_snapshot!(
        "harmful",
        folder.quotum("plan . --change less.txt --fail-on evictions,stranded -o markdown")
    );
}

#[test]
fn check_fails_on_errors_and_passes_the_starter() {
    let folder = starter();
    assert_eq!(folder.stdout("check . --strict"), "Nothing is wrong.\n");
    let broken = Folder::with(&[("teams.yaml", &TEAMS.replace("lendingLimit", "lendLimit"))]);
    assert_cmd_snapshot!("findings", broken.quotum("check teams.yaml"));
    assert_eq!(broken.quotum("check nowhere").output().unwrap().status.code(), Some(2));
}

#[test]
fn check_knows_the_annotation_of_a_creator() {
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: a, annotations: {quotum.dev/created-by: ann}},
        spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}}";
    let folder = Folder::with(&[("teams.yaml", TEAMS), ("job.yaml", job)]);
    let findings = folder.stdout("check .");
    assert!(!findings.contains("created-by") && !findings.contains("job.yaml"), "{findings}");
}

#[test]
fn queues_that_are_drafted_from_a_log_run_all_of_it() {
    let log = "queue,submit,duration,gpus,cpu,memory,pods\nVision Lab,0,60,8,3,1Gi,2\nVision Lab,0,60,8,,,\nnlp/gpus,5,60,0.5,,,\n007,9,1,0,1,,";
    let folder = Folder::with(&[("log.csv", log)]);
    folder.stdout("init queues --from-trace log.csv");
    assert_eq!(folder.stdout("check queues --strict"), "Nothing is wrong.\n");
    let summary = folder.stdout("simulate queues --trace log.csv");
    assert!(summary.contains("4 of 4 jobs finished"), "{summary}");
    assert_eq!(folder.stdout("simulate --trace log.csv"), summary);
}

#[test]
fn it_works_as_a_plugin_of_kubectl_and_completes() {
    let folder = starter();
    for name in ["kubectl-quotum", "kubectl_complete-quotum"] {
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_quotum"), folder.0.path().join(name))
            .unwrap();
    }
    let tools = quotum_cluster::Tools::find_or_install().unwrap();
    let kubectl = |words: &[&str]| {
        let mut command = Command::new(tools.path(quotum_cluster::Tool::Kubectl));
        let output = command
            .env("PATH", folder.0.path())
            .env("KUBECONFIG", "/dev/null")
            .current_dir(folder.0.path())
            .args(words)
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(kubectl(&["quotum", "status", "."]), folder.stdout("status ."));
    assert!(kubectl(&["quotum", "plan", "--help"]).contains("Usage: kubectl quotum plan"));
    assert!(kubectl(&["__complete", "quotum", "plan", "--fa"]).starts_with("--fail-on\n"));
    assert!(folder.stdout("completions bash").contains("--from-trace"));
}

/// Runs a command that must fail, and returns what it printed on standard error.
fn complaint(folder: &Folder, arguments: &str) -> String {
    let output = folder.quotum(arguments).output().expect("quotum starts");
    assert!(!output.status.success(), "{arguments}");
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn a_question_that_would_mislead_is_refused() {
    let folder = starter();
    let ghost = "{apiVersion: v1, kind: Node, metadata: {name: ghost, annotations: {quotum.dev/delete-at: 1s}}}";
    for (name, text) in [
        ("empty.txt", String::new()),
        ("ghost.txt", ghost.into()),
        ("frozen.txt", TEAMS.replace("clusterQueue: research", "clusterQueue: evals")),
        ("same.txt", job("first", 1)),
        ("two.txt", job("a", 1) + &job("b", 1)),
        ("log.txt", "queue,submit,duration,gpus\nresearch,5h,60,20\n".into()),
    ] {
        std::fs::write(folder.0.path().join(name), text).unwrap();
    }
    for (arguments, words) in [
        ("plan . --change empty.txt", "no object"),
        ("plan . --change ghost.txt", "Node ghost, which does not exist"),
        ("plan . --change frozen.txt", "spec.clusterQueue: cannot be changed"),
        ("plan . --change more.txt --fail-on longer-waits", "needs a job log"),
        (
            "plan cluster.yaml teams.yaml --trace log.txt --change less.txt --fail-on stranded",
            "1 job would no longer finish",
        ),
        ("plan teams.yaml --change more.txt --fail-on overcommit", "needs Nodes"),
        ("simulate . --trace log.txt --jobs ./log.txt", "is an input"),
        ("explain -f same.txt .", "exists"),
        ("explain -f two.txt .", "2 jobs"),
    ] {
        let said = complaint(&folder, arguments);
        assert!(said.contains(words), "{arguments}: {said}");
    }
}

#[test]
fn a_new_job_takes_the_namespace_of_the_flag_and_a_plan_shows_policies() {
    let folder = starter();
    let path = |name| folder.0.path().join(name);
    std::fs::write(path("bare.txt"), job("bare", 1).replace("namespace: research, ", "")).unwrap();
    assert!(folder.stdout("explain -f bare.txt -n research .").starts_with("Job research/bare"));
    std::fs::write(path("kind.txt"), TEAMS.replace("Cohort: Any", "Cohort: Never")).unwrap();
    assert!(folder.stdout("plan . --change kind.txt").contains("preemption.reclaimWithinCohort"));
}

#[test]
fn the_nodes_of_a_bootstrapped_cluster_bind() {
    let node = |name, more| {
        format!(
            "--- {{apiVersion: v1, kind: Node, metadata: {{name: {name}{more}}}, status: {{allocatable: {{nvidia.com/gpu: 8}}}}}}\n"
        )
    };
    let cluster = "--- {apiVersion: components.platform.opendatahub.io/v1alpha1, kind: Kueue, metadata: {name: default-kueue}, spec: {managementState: Managed, defaultLocalQueueName: gpus}}
--- {apiVersion: v1, kind: Namespace, metadata: {name: research, labels: {kueue-managed: 'true'}}}\n";
    let folder = Folder::with(&[
        ("cluster.yaml", &[cluster, &node("a", ""), &node("b", "")].concat()),
        ("jobs.txt", &(job("first", 2) + &job("second", 2))),
        ("wide.txt", &job("wide", 1).replace("gpu: 8", "gpu: 16")),
        ("loss.txt", &node("b", ", annotations: {quotum.dev/delete-at: 1s}")),
    ]);
    let answer = folder.stdout("explain -f wide.txt . -ojson");
    assert!(answer.contains("NeverFits") && answer.contains("no room for a pod of 16"), "{answer}");
    let said = complaint(&folder, "plan . jobs.txt --change loss.txt --fail-on stranded");
    assert!(said.contains("2 jobs would never start"), "{said}");
}

#[test]
fn a_plan_fails_on_quota_beyond_the_hardware_and_on_a_pruned_team() {
    let folder = starter();
    let path = |name| folder.0.path().join(name);
    std::fs::write(path("typo.txt"), TEAMS.replace("nominalQuota: 24", "nominalQuota: 240"))
        .unwrap();
    let node = "{apiVersion: v1, kind: Node, metadata: {name: n0}, status: {allocatable: {nvidia.com/gpu: 8}}}";
    std::fs::write(path("node.yaml"), node).unwrap();
    assert!(
        complaint(&folder, "plan . --change typo.txt --fail-on overcommit")
            .contains("exceed the hardware")
    );
    let without_evals: Vec<_> = TEAMS.split("---").filter(|it| !it.contains("evals")).collect();
    std::fs::write(path("less.txt"), without_evals.join("---")).unwrap();
    folder.stdout("plan . --change less.txt --fail-on stranded,overcommit");
    assert!(
        complaint(&folder, "plan . --change less.txt --prune --fail-on stranded")
            .contains("unable to run jobs")
    );
}

#[test]
fn a_plan_fails_on_delay_that_comes_of_evictions() {
    let folder = starter();
    let path = |name| folder.0.path().join(name);
    std::fs::write(path("never.txt"), TEAMS.replace("Cohort: Any", "Cohort: Never")).unwrap();
    std::fs::write(
        path("log.txt"),
        "queue,submit,duration,gpus,gpu_model\nresearch,0,1h,48,h100\nproduct,5m,10d,32,h100\n",
    )
    .unwrap();
    let said = complaint(
        &folder,
        "plan cluster.yaml never.txt --change teams.yaml --trace log.txt --fail-on longer-waits,evictions",
    );
    assert!(said.contains("1 queue would wait longer, and 1 more run would be evicted"), "{said}");
}

#[test]
fn explain_names_a_row_and_keeps_quiet_about_other_jobs() {
    let folder = starter();
    let path = |name| folder.0.path().join(name);
    std::fs::write(path("log.txt"), "queue,submit,duration,gpus\nresearch,1h,60,32\n").unwrap();
    std::fs::write(
        path("other.yaml"),
        job("other", 1).replace("queue-name: gpus", "queue-name: elsewhere"),
    )
    .unwrap();
    let answer = folder.quotum("explain log.txt:2 . --trace log.txt").output().unwrap();
    let said = String::from_utf8([answer.stdout, answer.stderr].concat()).unwrap();
    assert!(said.starts_with("Row log.txt:2 is waiting") && !said.contains("elsewhere"), "{said}");
    let own = folder.quotum("explain research/other .").output().unwrap();
    assert!(String::from_utf8_lossy(&own.stderr).contains("no LocalQueue `elsewhere`"));
}
