//! `explain` and `plan` against what the real scheduler does with a job's pods.

use std::process::Command;

use anyhow::{Result, ensure};
use quotum_cluster::wait_for;
use serde_json::{Value, json};

use crate::fixture::PATIENCE;
use crate::objects::{job, merged, name, queue};
use crate::sandbox::{Sandbox, gb300_racks};

fn ask(sandbox: &Sandbox, arguments: &[&str]) -> Result<Value> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_quotum"));
    let output =
        command.args(arguments).arg("-ojson").env("KUBECONFIG", sandbox.kubeconfig()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn expect_pods(sandbox: &Sandbox, phase: &str, count: usize) -> Result<Vec<Value>> {
    let (selector, mut pods) = (format!("--field-selector=status.phase={phase}"), Vec::new());
    wait_for(&format!("{count} pods to be {phase}"), PATIENCE, || {
        pods = sandbox.items(&["pods", &selector])?;
        Ok(pods.len() == count)
    })?;
    Ok(pods)
}

#[test]
fn a_job_waits_while_its_pod_is_pending_and_the_remedy_starts_it() -> Result<()> {
    let sandbox = Sandbox::start(&[gb300_racks(1), queue("main", 144, json!({}))].join("\n"))?;
    let nodes = sandbox.items(&["nodes"])?;
    let drained = name(&nodes[0]);
    sandbox.kubectl.run(&["cordon", drained])?;
    let on_every_node = json!({"spec": {"parallelism": nodes.len(), "completions": nodes.len()}});
    sandbox.kubectl.apply(&merged(job("wide", "main", 4), on_every_node).to_string())?;
    let running = expect_pods(&sandbox, "Running", nodes.len() - 1)?;
    let pending = expect_pods(&sandbox, "Pending", 1)?;

    for subject in ["wide", name(&pending[0])] {
        let answer = ask(&sandbox, &["explain", subject])?;
        assert_eq!(answer["state"], "Waiting", "{answer}");
        assert!(
            answer["reasons"].to_string().contains(&format!("Node {drained} is cordoned")),
            "{answer}"
        );
        assert_eq!(answer["changes"][0]["description"], format!("uncordon Node {drained}"));
    }
    assert_eq!(ask(&sandbox, &["explain", name(&running[0])])?["state"], "Running");

    sandbox.kubectl.run(&["uncordon", drained])?;
    expect_pods(&sandbox, "Running", nodes.len())?;
    assert_eq!(ask(&sandbox, &["explain", "wide"])?["state"], "Running");

    let change = tempfile::NamedTempFile::new()?;
    std::fs::write(
        &change,
        crate::sandbox::fault(json!({"rackIndexes": [0], "nodeIndexes": [3], "gpuIndexes": [0]})),
    )?;
    let plan = ask(&sandbox, &["plan", "--change", &change.path().to_string_lossy()])?;
    assert_eq!(plan["interrupts"], json!(["default/wide"]), "{plan}");
    sandbox.stop()
}
