//! Loads input as the command line does, and checks what is read and what is said about it.

mod files;
mod log_files;
mod log_times;
mod logs;
mod manifests;
mod sacct;
mod swf;
mod syntax;
mod traces;

use quotum_input::{Loaded, Scenario, load_text};

const QUEUES: &str = "\
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research}
spec: {namespaceSelector: {}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: training, namespace: vision}
spec: {clusterQueue: research}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: urgent}
value: 100
";

fn manifests(text: &str) -> Loaded {
    load_text(&[("in.yaml", text)], &[])
}

/// The scenario of input that must give no message at all.
#[track_caller]
fn clean(loaded: Loaded) -> Scenario {
    assert_eq!(loaded.diagnostics.render(false), "");
    loaded.scenario
}

/// The messages without their excerpts.
fn brief(loaded: &Loaded) -> String {
    let rendered = loaded.diagnostics.render(false);
    let is_gutter = |character: char| character == ' ' || character.is_ascii_digit();
    let is_excerpt = |line: &&str| line.trim_start_matches(is_gutter).starts_with('|');
    let lines: Vec<_> =
        rendered.lines().filter(|line| !line.is_empty() && !is_excerpt(line)).collect();
    lines.join("\n")
}

fn names(scenario: &Scenario) -> Vec<&str> {
    scenario
        .manifests
        .iter()
        .filter_map(|manifest| manifest.value["metadata"]["name"].as_str())
        .collect()
}

fn namespace(name: &str) -> String {
    format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: {name}}}\n")
}
