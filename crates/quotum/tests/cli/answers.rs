use std::process::Command;

use insta_cmd::assert_cmd_snapshot;

use crate::Folder;

const TEAMS: &str = include_str!("../../starter/teams.yaml");
const MANUAL: &str = include_str!("../../../../docs/answers.md");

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
