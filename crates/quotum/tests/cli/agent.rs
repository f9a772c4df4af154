//! `quotum agent` on manifests.
//! `tests/e2e/nvml_clients.py` has real clients read what it writes and serves.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use quotum_cluster::Process;
use quotum_fleet::state_file;

use crate::Folder;

const PATIENCE: Duration = Duration::from_secs(60);
const INVENTORY: &str = "apiVersion: mokka.nvidia.com/v1alpha1
kind: SGPUInventory
metadata: {name: lab}
spec: {rackGroups: [{id: train, count: 2, profileRef: {name: builtin-t4}}]}
";

fn heat(name: &str, celsius: &str) -> String {
    format!(
        "---
apiVersion: mokka.nvidia.com/v1alpha1
kind: SGPURuntimePolicy
metadata: {{name: {name}}}
spec:
  targetRef: {{group: mokka.nvidia.com, kind: SGPUInventory, name: lab, rackIndexes: [1], gpuIndexes: [2]}}
  runtime: {{telemetry: {{temperature: {{gpuCelsius: {celsius}}}}}}}
"
    )
}

#[test]
fn the_folder_follows_the_files_and_outlasts_a_mistake() -> Result<()> {
    let folder = Folder::with(&[("lab.yaml", INVENTORY), ("built.so", "a library")]);
    let (root, policies) = (folder.0.path(), folder.0.path().join("policies.yaml"));
    let mut command = folder.quotum(
        "agent . --slot lab/train/1/3 --folder .driver --library built.so --metrics-address 0",
    );
    let mut agent = Process::spawn(&mut command, &root.join("log"))?;
    let temperatures = || {
        let bytes = fs::read(root.join(".driver").join(state_file::NAME)).ok()?;
        let gpus = state_file::decode(&bytes).expect("a whole file").gpus;
        Some(gpus.iter().map(|gpu| gpu.runtime.gpu_celsius).collect::<Vec<_>>())
    };
    let expect = |agent: &mut Process, celsius, logged: &str| {
        agent.wait_until(&format!("{celsius} degrees and `{logged}`"), PATIENCE, || {
            let has_logged = fs::read_to_string(root.join("log"))?.contains(logged);
            Ok(has_logged && temperatures() == Some(vec![30, 30, celsius, 30]))
        })
    };
    expect(&mut agent, 30, "up to date")?;
    assert_eq!(fs::read(root.join(".driver/libnvidia-ml.so.1"))?, b"a library");

    let save = |text: String| {
        fs::write(root.join(".draft"), text)
            .and_then(|()| fs::rename(root.join(".draft"), &policies))
    };
    save(heat("older", "71"))?;
    expect(&mut agent, 71, "")?;
    save(heat("older", "warm"))?;
    expect(&mut agent, 71, "the GPUs stay as they were")?;
    // Age decides a conflict, and not the order in the file.
    save(heat("newer", "99") + &heat("older", "72"))?;
    expect(&mut agent, 72, "policy=\"newer\" reason=\"Conflicted\"")?;
    fs::remove_file(&policies)?;
    expect(&mut agent, 30, "")?;

    assert!(agent.terminate(PATIENCE)?.success());
    assert!(temperatures().is_some());
    Ok(())
}

#[test]
fn what_cannot_be_shown_is_refused_with_the_reason() {
    let folder = Folder::with(&[
        ("lab.yaml", INVENTORY),
        ("typo.yaml", &INVENTORY.replace("builtin-t4", "t4")),
        ("vast.yaml", &INVENTORY.replace("count: 2", "count: 99999")),
        ("none.yaml", &heat("alone", "50")),
    ]);
    let mut transcript = String::new();
    for arguments in [
        "missing.yaml",
        "none.yaml",
        "typo.yaml",
        "vast.yaml",
        "lab.yaml --slot lab/train/1",
        "lab.yaml --slot other/train/0/0",
        "lab.yaml --slot lab/serve/0/0",
        "lab.yaml --slot lab/train/2/0",
        "lab.yaml --folder driver --library missing.so",
        "--folder driver --kubeconfig none",
    ] {
        let command = format!("agent --metrics-address 0 --log-level error {arguments}");
        let output = folder.quotum(&command).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{arguments}");
        transcript += &format!("$ {arguments}\n{}", String::from_utf8_lossy(&output.stderr));
    }
    insta::assert_snapshot!(transcript);
}
