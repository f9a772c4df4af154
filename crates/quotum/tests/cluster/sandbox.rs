//! `quotum sandbox`, from its start to Ctrl-C.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use quotum_cluster::{Kubectl, Process, Tools, wait_for};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::bootstrap::{MANAGED, component, gpu_quota, unlabelled_job};
use crate::fixture::PATIENCE;
use crate::objects::{GPU, is_true, job, queue};
use crate::webhooks::kueue;

const CLIQUE: &str = "nvidia.com/gpu.clique";

pub struct Sandbox {
    process: Process,
    pub kubectl: Kubectl,
    folder: PathBuf,
    kubeconfig: PathBuf,
    _input: TempDir,
}

impl Sandbox {
    /// Starts a sandbox, and returns once it has printed how to reach it.
    pub fn start(manifests: &str) -> Result<Self> {
        let (tools, input) = (Tools::find_or_install()?, TempDir::new()?);
        let (file, log) = (input.path().join("input.json"), input.path().join("output"));
        fs::write(&file, manifests)?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_quotum"));
        let mut process = Process::spawn(command.arg("sandbox").arg(file), &log)?;
        let is_ready = || Ok(fs::read_to_string(&log)?.contains("Ctrl-C"));
        process.wait_until("the sandbox", PATIENCE * 3, is_ready)?;
        let output = process.log();
        assert!(!output.contains("warning"), "{output}");
        let (_, rest) = output.split_once("export KUBECONFIG='").context("no KUBECONFIG")?;
        let kubeconfig = PathBuf::from(rest.split('\'').next().context("no path")?);
        let folder = kubeconfig.with_file_name("");
        Ok(Self {
            process,
            kubectl: Kubectl::new(&tools, kubeconfig.clone()),
            folder,
            kubeconfig,
            _input: input,
        })
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn items(&self, args: &[&str]) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.kubectl.get_json(args)?["items"].take())?)
    }

    /// Stops the sandbox as Ctrl-C does, and checks that nothing is left.
    pub fn stop(mut self) -> Result<()> {
        signal("-INT", &self.process.id().to_string())?;
        assert!(self.process.wait(PATIENCE)?.success(), "{}", self.process.log());
        assert!(!self.folder.exists() && self.kubectl.run(&["get", "nodes"]).is_err());
        Ok(())
    }

    fn expect_gpus(&self, gpus: u32) -> Result<()> {
        let of = |node: &Value| node["status"]["allocatable"][GPU].as_str()?.parse::<u32>().ok();
        wait_for(&format!("{gpus} GPUs"), PATIENCE, || {
            Ok(self.items(&["nodes"])?.iter().filter_map(of).sum::<u32>() == gpus)
        })
    }

    /// The Nodes that run a pod, once there are `count` of them and `avoided` is not among them.
    fn expect_busy_nodes(&self, count: usize, avoided: &Value) -> Result<Vec<Value>> {
        let mut busy = Vec::new();
        wait_for("the pods to run", PATIENCE, || {
            let pods = self.items(&["pods", "--field-selector=status.phase=Running"])?;
            busy = self.items(&["nodes"])?;
            busy.retain(|it| {
                pods.iter().any(|pod| pod["spec"]["nodeName"] == it["metadata"]["name"])
            });
            Ok(busy.len() == count && busy.iter().all(|it| it["metadata"]["name"] != *avoided))
        })?;
        Ok(busy)
    }
}

fn signal(name: &str, process: &str) -> Result<()> {
    assert!(Command::new("sh").args(["-c", "kill $0 $1", name, process]).status()?.success());
    Ok(())
}

fn cliques(nodes: &[Value]) -> BTreeSet<&str> {
    nodes.iter().filter_map(|it| it["metadata"]["labels"][CLIQUE].as_str()).collect()
}

pub fn gb300_racks(count: u32) -> String {
    let groups =
        json!([{"id": "a", "count": count, "profileRef": {"name": "builtin-gb300-nvl72"}}]);
    let metadata = json!({"name": "lab", "annotations": {"quotum.dev/virtual-nodes": "true"}});
    let spec = json!({"rackGroups": groups});
    json!({"apiVersion": "mokka.nvidia.com/v1alpha1", "kind": "SGPUInventory", "metadata": metadata, "spec": spec}).to_string()
}

/// A policy that fails the GPUs of `lab` at these indexes.
pub fn fault(mut target: Value) -> String {
    let lab = json!({"group": "mokka.nvidia.com", "kind": "SGPUInventory", "name": "lab"});
    json_patch::merge(&mut target, &lab);
    let spec = json!({"targetRef": target, "runtime": {"deviceState": "Failed"}});
    json!({"apiVersion": "mokka.nvidia.com/v1alpha1", "kind": "SGPURuntimePolicy", "metadata": {"name": "broken"}, "spec": spec}).to_string()
}

#[test]
fn a_job_runs_in_one_rack_and_outlives_a_failed_gpu_and_the_controller() -> Result<()> {
    let levels =
        json!({"levels": [{"nodeLabel": CLIQUE}, {"nodeLabel": "kubernetes.io/hostname"}]});
    let flavor =
        json!({"topologyName": "nvlink", "nodeLabels": {"mokka.nvidia.com/sgpu-assigned": "true"}});
    let manifests = [
        gb300_racks(2),
        kueue("v1beta2", "Topology", "nvlink", levels),
        queue("main", 144, flavor),
    ];
    let sandbox = Sandbox::start(&manifests.join("\n"))?;
    assert_eq!(sandbox.items(&["nodes"])?.len(), 36);
    sandbox.expect_gpus(144)?;

    let mut train = job("train", "main", 4);
    let required = json!({"annotations": {"kueue.x-k8s.io/podset-required-topology": CLIQUE}});
    let spec = json!({"completions": 12, "parallelism": 12, "template": {"metadata": required}});
    json_patch::merge(&mut train["spec"], &spec);
    sandbox.kubectl.apply(&train.to_string())?;
    let before = sandbox.expect_busy_nodes(12, &Value::Null)?;
    assert_eq!(cliques(&before).len(), 1);

    let Value::Object(hit) = &before[0]["metadata"] else { panic!("a Node has metadata") };
    let index = |text: Option<&str>| text.and_then(|it| it.rsplit('-').next()?.parse::<u32>().ok());
    let rack = index(hit["labels"]["mokka.nvidia.com/rack-index"].as_str());
    let target = json!({"rackIndexes": [rack], "nodeIndexes": [index(hit["name"].as_str())], "gpuIndexes": [1]});
    sandbox.kubectl.apply(&fault(target))?;
    sandbox.expect_gpus(143)?;
    let after = sandbox.expect_busy_nodes(12, &hit["name"])?;
    assert_eq!(cliques(&after), cliques(&before));

    let bindings = || {
        anyhow::Ok(
            sandbox.items(&["sgpuracks"])?.iter().map(|it| it["spec"].clone()).collect::<Vec<_>>(),
        )
    };
    let bound = bindings()?;
    signal("-KILL", &fs::read_to_string(sandbox.folder.join("quotum.pid"))?)?;
    sandbox.kubectl.run(&["delete", "sgpuruntimepolicy", "broken"])?;
    sandbox.expect_gpus(144)?;
    assert_eq!(bindings()?, bound);
    assert!(sandbox.process.log().contains("started again"));
    default_queues_run_a_job_and_follow_the_racks(&sandbox)?;
    sandbox.stop()
}

fn default_queues_run_a_job_and_follow_the_racks(sandbox: &Sandbox) -> Result<()> {
    let kubectl = &sandbox.kubectl;
    let expect_quota = |gpus: &str| {
        wait_for(&format!("a quota of {gpus} GPUs"), PATIENCE, || {
            Ok(gpu_quota(&kubectl.get_json(&["clusterqueue", "default"])?) == gpus)
        })
    };
    kubectl.apply(&component("Managed"))?;
    kubectl.run(&["create", "namespace", "ml"])?;
    kubectl.run(&["label", "namespace", "ml", MANAGED])?;
    wait_for("a LocalQueue", PATIENCE, || {
        Ok(is_true(&kubectl.get_json(&["localqueue", "default", "-nml"])?, "Active"))
    })?;
    kubectl.run_with_input(&["create", "-nml", "-f-"], &unlabelled_job("plain", 4))?;
    wait_for("its pod to run", PATIENCE, || {
        Ok(sandbox.items(&["pods", "-nml", "--field-selector=status.phase=Running"])?.len() == 1)
    })?;
    expect_quota("144")?;
    kubectl.apply(&gb300_racks(3))?;
    expect_quota("216")?;
    kubectl.apply(&fault(json!({"rackIndexes": [2]})))?;
    expect_quota("144")?;
    let workloads = sandbox.items(&["workloads", "-nml"])?;
    assert!(is_true(&workloads[0], "Admitted") && !is_true(&workloads[0], "Evicted"));
    Ok(())
}
