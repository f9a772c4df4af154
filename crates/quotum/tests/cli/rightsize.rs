use insta_cmd::assert_cmd_snapshot;

use crate::Folder;
use crate::simulate::QUEUE;

const HOARDER: &str = "\
apiVersion: v1
kind: ResourceQuota
metadata: {name: compute, namespace: lab, annotations: {quotum.dev/rightsizing: enabled}}
spec: {hard: {requests.cpu: 100, requests.nvidia.com/gpu: 16, pods: 50}}
status: {used: {requests.cpu: 30, requests.nvidia.com/gpu: 3, pods: 3}}
---
apiVersion: quotamanagement.usagemetricscollector.sigs.k8s.io/v1alpha1
kind: ResourceQuotaDescriptor
metadata: {name: compute, namespace: lab}
spec:
  allocationStrategy: {allocationStrategyType: Constant, constant: {constantAllocated: true}}
  targetAllocationsPolicy: {requestsTargetPercent: {cpu: 70, nvidia.com/gpu: 80}}
";
/// A trace whose busiest day is the first.
const TRACE: &str = "queue,submit,duration,gpus\nresearch,0,2h,4\nresearch,0,2h,4\nresearch,2d,1h,4\nresearch,3d,1h,2\n";

fn folder() -> Folder {
    Folder::with(&[("hoarder.yaml", HOARDER), ("queue.yaml", QUEUE), ("jobs.csv", TRACE)])
}

/// Leaves out the lines of progress, which come only if the machine is slow.
fn without_progress() -> impl Drop {
    let mut settings = insta::Settings::clone_current();
    settings.add_filter(r"Simulating for .*\n", "");
    settings.bind_to_scope()
}

#[test]
fn a_proposal() {
    let _settings = without_progress();
    assert_cmd_snapshot!(folder().quotum("rightsize hoarder.yaml --until 31d"));
}

#[test]
fn a_proposal_as_json() {
    let _settings = without_progress();
    assert_cmd_snapshot!(folder().quotum("rightsize hoarder.yaml --until 31d -o json"));
}

#[test]
fn a_window_that_has_not_passed() {
    assert_cmd_snapshot!(folder().quotum("rightsize hoarder.yaml"));
}

#[test]
fn a_proposal_that_would_delay_the_logs_jobs_is_not_made() {
    assert_cmd_snapshot!(folder().quotum("rightsize queue.yaml --trace jobs.csv --window 2d"));
}

#[test]
fn patches_cut_and_revert() {
    let folder = folder();
    let patch = |hard| {
        format!(
            "---\napiVersion: v1\nkind: ResourceQuota\nmetadata:\n  name: compute\n  namespace: lab\nspec:\n  hard:\n{hard}"
        )
    };
    let cut = folder.stdout("rightsize hoarder.yaml --until 31d -o yaml");
    assert_eq!(cut, patch("    requests.cpu: 42900m\n    requests.nvidia.com/gpu: \"4\"\n"));
    let dump = folder.stdout("simulate hoarder.yaml --until 38d --objects");
    let revert =
        Folder::with(&[("dump.yaml", &dump)]).stdout("rightsize dump.yaml --revert -o yaml");
    assert_eq!(revert, patch("    requests.cpu: \"100\"\n    requests.nvidia.com/gpu: \"16\"\n"));
}

#[test]
fn an_unknown_quota_is_bad_input() {
    assert_cmd_snapshot!(folder().quotum("rightsize hoarder.yaml --revert --quota other"));
}
