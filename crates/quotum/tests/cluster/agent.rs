//! `quotum agent` on a real control plane, under its shipped permissions.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::Result;
use quotum_cluster::{Cluster, Options, Process, free_port};
use quotum_fleet::{Machine, state_file};
use serde_json::json;

use crate::fixture::{Fixture, NAMESPACE, PATIENCE};
use crate::fleet::{expect_programmed, inventory, mokka};
use crate::objects::is_true;
use crate::service::get;

const MANUAL: &str = include_str!("../../../../docs/agent.md");

struct Agent {
    process: Process,
    port: u16,
}

impl Agent {
    fn start(cluster: &Cluster, arguments: &[&str]) -> Result<Self> {
        let (port, mut command) = (free_port()?, Command::new(env!("CARGO_BIN_EXE_quotum")));
        command.args(["agent", &format!("--metrics-address=127.0.0.1:{port}"), "--kubeconfig"]);
        command.arg(cluster.kubeconfig_for(NAMESPACE, "quotum-agent")?).args(arguments);
        let log = cluster.folder().join(format!("agent-{port}.log"));
        let mut process = Process::spawn(command.current_dir(cluster.folder()), &log)?;
        process.wait_until("the agent", PATIENCE, || Ok(get(port, "/readyz")?.0 == 200))?;
        Ok(Self { process, port })
    }

    /// Waits for a metric to have this value on so many GPUs, of so many Nodes.
    fn expect(&mut self, metric: &str, value: u32, gpus: usize, nodes: usize) -> Result<()> {
        let (start, end, port) =
            (format!("DCGM_FI_DEV_{metric}{{"), format!("}} {value}"), self.port);
        self.process.wait_until(&format!("{metric} {value} on {gpus} GPUs"), PATIENCE, || {
            let page = get(port, "/metrics")?.1;
            let series = page.lines().filter(|it| it.starts_with(&start) && it.ends_with(&end));
            let hosts: Vec<_> =
                series.map(|it| it.split(',').find(|it| it.starts_with("Hostname="))).collect();
            Ok(hosts.len() == gpus && BTreeSet::from_iter(hosts).len() == nodes)
        })
    }
}

fn in_folder(cluster: &Cluster) -> Option<Machine> {
    let bytes = fs::read(cluster.folder().join("driver").join(state_file::NAME)).ok()?;
    Some(state_file::decode(&bytes).expect("a whole file"))
}

fn policy(name: &str, inventory: &str, runtime: serde_json::Value) -> String {
    let target = json!({"group": "mokka.nvidia.com", "kind": "SGPUInventory", "name": inventory, "gpuIndexes": [1]});
    mokka("SGPURuntimePolicy", name, json!({"targetRef": target, "runtime": runtime})).to_string()
}

#[test]
fn agents_follow_bindings_and_policies() -> Result<()> {
    const FOR_ONE: &[&str] = &["--node=real", "--folder=driver"];
    let cluster =
        Fixture::install_on(Cluster::start(Options::default())?, json!({}), &["--agent"])?;
    let _replica = cluster.start_replica()?;
    let mut one = Agent::start(&cluster, FOR_ONE)?;
    let mut of_virtual = Agent::start(&cluster, &["--virtual-nodes"])?;
    let mut of_all = Agent::start(&cluster, &[])?;
    assert_eq!(in_folder(&cluster), None);

    let metadata = json!({"name": "real", "labels": {"mokka.nvidia.com/sgpu-node": "true"}});
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}).to_string())?;
    cluster.apply(&inventory("borrowed", 1, "builtin-h100", false))?;
    cluster.apply(&inventory("lab", 1, "builtin-t4", true))?;
    expect_programmed(&cluster, "borrowed", 1)?;
    of_all.expect("XID_ERRORS", 0, 8 + 16, 5)?;
    of_virtual.expect("XID_ERRORS", 0, 16, 4)?;
    one.expect("XID_ERRORS", 0, 8, 1)?;
    let rack = cluster.get_json(&["sgpur", "-lmokka.nvidia.com/inventory=borrowed"])?;
    let identities: Vec<_> =
        in_folder(&cluster).unwrap().gpus.into_iter().map(|it| it.identity).collect();
    assert_eq!(json!(identities), rack["items"][0]["spec"]["nodes"][0]["gpus"]);

    let hot = json!({"telemetry": {"temperature": {"gpuCelsius": 88}}});
    cluster.apply(&policy("hot", "borrowed", hot))?;
    cluster.apply(&policy("broken", "lab", json!({"deviceState": "Failed"})))?;
    one.expect("GPU_TEMP", 88, 1, 1)?;
    of_virtual.expect("XID_ERRORS", 79, 4, 4)?;
    of_virtual.expect("GPU_TEMP", 30, 12, 4)?;
    cluster.kubectl(&["delete", "srpol", "broken"])?;
    of_virtual.expect("GPU_TEMP", 30, 16, 4)?;

    // Even a new agent keeps the GPUs of a Node whose profile has gone missing.
    let before = in_folder(&cluster);
    cluster.apply(&inventory("borrowed", 1, "missing", false))?;
    one.process.wait_until("the verdict", PATIENCE, || {
        Ok(!is_true(&cluster.get_json(&["sinv", "borrowed"])?, "ResolvedRefs"))
    })?;
    assert!(one.process.terminate(PATIENCE)?.success());
    let mut one = Agent::start(&cluster, FOR_ONE)?;
    one.expect("GPU_TEMP", 88, 1, 1)?;
    assert_eq!(in_folder(&cluster), before);

    cluster.kubectl(&["delete", "sinv", "borrowed"])?;
    one.expect("XID_ERRORS", 0, 0, 0)?;
    assert_eq!(in_folder(&cluster), None);
    assert!(!of_all.process.log().contains("WARN"), "{}", of_all.process.log());

    let example = MANUAL.split("```yaml\n").find(|it| it.contains("kind: Pod")).unwrap();
    cluster.kubectl(&["create", "namespace", "example"])?;
    cluster.kubectl(&["create", "serviceaccount", "default", "-nexample"])?;
    let create = ["create", "--dry-run=server", "-nexample", "-f-"];
    cluster.admin().run_with_input(&create, example.split("```").next().unwrap())?;
    Ok(())
}
