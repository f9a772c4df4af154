//! The Helm chart and the Dockerfile, kept in step with `quotum manifests`.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use quotum_cluster::{Tool, Tools};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::install::manifests;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/quotum");

/// Configurations that between them take every branch of the chart's templates.
const CONFIGURATIONS: [&str; 3] = [
    "# Comments are kept.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: queues
manageJobsWithoutQueueName: true
managedJobsNamespaceSelector: {matchLabels: {queued: 'yes'}}
webhook: {port: 10250, certDir: /certs}
internalCertManagement: {enable: false}
health: {healthProbeBindAddress: '[::]:9000', livenessEndpointName: /live, readinessEndpointName: /ready}
metrics: {bindAddress: '0'}
leaderElection: {resourceName: admission, resourceNamespace: leases}
quotum:
  jobKinds:
  - {apiVersion: example.com/v1, kind: Study, plural: studies, suspend: spec.paused,
     podSets: [{at: spec, template: template}], finished: {}, active: {}}
",
    "apiVersion: config.kueue.x-k8s.io/v1beta1
kind: Configuration
integrations:
  frameworks: [jobset.x-k8s.io/jobset,
    kubeflow.org/pytorchjob,
    kubeflow.org/tfjob,
    kubeflow.org/xgboostjob,
    kubeflow.org/paddlejob,
    kubeflow.org/jaxjob,
    kubeflow.org/mpijob,
    ray.io/raycluster,
    ray.io/rayjob,
    deployment,
    statefulset,
    leaderworkerset.x-k8s.io/leaderworkerset,
    trainer.kubeflow.org/trainjob,
    ray.io/rayservice,
    workload.codeflare.dev/appwrapper,
    sparkoperator.k8s.io/sparkapplication]
objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: 1h}}
quotum:
  jobKinds:
  - {apiVersion: example.com/v1, kind: Sweep, plural: sweeps, suspend: spec.paused,
     podSets: [{at: spec, template: template}], finished: {}, active: {}}
internalCertManagement: {enable: false}
metrics: {bindAddress: ':8080'}",
    "{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, integrations: {frameworks: [batch/job]}}",
];

fn helm_template(args: &[&str]) -> Result<String> {
    let mut helm = Command::new(Tools::find_or_install()?.path(Tool::Helm));
    let output =
        helm.args(["template", "quotum", CHART, "--kube-version=1.34.0"]).args(args).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn by_name(yaml: &str) -> Result<BTreeMap<String, Value>> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    Ok(objects
        .into_iter()
        .map(|it| (format!("{} {}", it["kind"], it["metadata"]["name"]), it))
        .collect())
}

fn assert_same(helm_args: &[&str], quotum_args: &[&str]) -> Result<()> {
    let (chart, mut expected) =
        (by_name(&helm_template(helm_args)?)?, by_name(&manifests(quotum_args)?)?);
    expected.retain(|_, it| it["kind"] != "CustomResourceDefinition" && it["kind"] != "Namespace");
    assert_eq!(chart.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>());
    for (name, object) in &chart {
        assert_eq!(object.to_string(), expected[name].to_string(), "{name}");
    }
    Ok(())
}

#[test]
fn the_defaults_agree() -> Result<()> {
    assert_same(&["--namespace=kueue-system"], &[])
}

#[test]
fn both_register_the_visibility_api_when_asked() -> Result<()> {
    assert!(!manifests(&[])?.contains("kind: APIService"));
    assert_same(&["--namespace=queues", "--set=visibility=true"], &["-nqueues", "--visibility"])
}

#[test]
fn both_run_the_agent_when_asked() -> Result<()> {
    assert!(!manifests(&[])?.contains("quotum-agent"));
    assert_same(&["--namespace=queues", "--set=agent=true"], &["-nqueues", "--agent"])
}

#[test]
fn both_install_only_the_parts_that_are_named() -> Result<()> {
    let file = NamedTempFile::new()?;
    fs::write(&file, CONFIGURATIONS[1])?;
    let file = file.path().display();
    let (value, flag) = (format!("--set-file=config={file}"), format!("--config={file}"));
    for parts in [
        "ledger",
        "admission",
        "fleet,rightsizing",
        "ledger,gpu-quota,admission",
        "admission,bootstrap",
    ] {
        let (chosen, named) = (format!("--set=parts={{{parts}}}"), format!("--parts={parts}"));
        assert_same(&["-nqueues", &chosen], &["-nqueues", &named])?;
        assert_same(&["-nqueues", &chosen, &value], &["-nqueues", &named, &flag])?;
    }
    assert_same(&["-nqueues", "--set=parts=ledger"], &["-nqueues", "--parts=ledger"])?;
    for (values, reason) in [
        ("parts=leger", "`leger` is not a part"),
        ("parts=", "name at least one part"),
        ("parts=bootstrap", "the part bootstrap needs the part admission"),
        ("parts=ledger,visibility=true", "visibility needs the part admission"),
    ] {
        let refusal = format!("{:?}", helm_template(&["--set", values]));
        assert!(refusal.contains(reason), "{refusal}");
    }
    Ok(())
}

#[test]
fn both_follow_the_configuration() -> Result<()> {
    for configuration in CONFIGURATIONS {
        let file = NamedTempFile::new()?;
        fs::write(&file, configuration)?;
        let file = file.path().display();
        assert_same(
            &["-nqueues", "--set=image=example/quotum:1", &format!("--set-file=config={file}")],
            &["-nqueues", "--image=example/quotum:1", &format!("--config={file}")],
        )?;
    }
    Ok(())
}

#[test]
fn the_chart_places_pods_and_refuses_what_is_no_configuration() -> Result<()> {
    let chart = by_name(&helm_template(&["--set=nodeSelector.pool=system,replicas=3"])?)?;
    let spec = &chart[r#""Deployment" "quotum""#]["spec"];
    assert_eq!(spec["replicas"], 3);
    assert_eq!(spec["template"]["spec"]["nodeSelector"]["pool"], "system");
    let refusal = format!("{:?}", helm_template(&["--set=config=kind: Job"]));
    assert!(refusal.contains("config is not a Configuration"), "{refusal}");
    Ok(())
}

#[test]
fn versions_and_the_user_agree() -> Result<()> {
    let chart: Value = serde_saphyr::from_str(&fs::read_to_string(format!("{CHART}/Chart.yaml"))?)?;
    assert_eq!(chart["version"], env!("CARGO_PKG_VERSION"));
    let objects = by_name(&manifests(&["--agent"])?)?;
    let deployment = &objects[r#""Deployment" "quotum""#];
    let agent = &objects[r#""DaemonSet" "quotum-agent""#]["spec"]["template"]["spec"];
    let mut arguments = agent["containers"][0]["args"].as_array().into_iter().flatten();
    let library = arguments.find_map(|it| it.as_str()?.strip_prefix("--library="));
    let user = &deployment["spec"]["template"]["spec"]["securityContext"]["runAsUser"];
    let dockerfile = fs::read_to_string(format!("{CHART}/../../Dockerfile"))?;
    for line in [
        format!("--tag {} ", quotum_install::DEFAULT_IMAGE),
        format!("FROM rust:{}-", env!("CARGO_PKG_RUST_VERSION")),
        format!("USER {user}:{user}"),
        format!("libnvidia_ml.so {}\n", library.unwrap_or_default()),
    ] {
        assert!(dockerfile.contains(&line), "the Dockerfile lacks `{line}`");
    }
    Ok(())
}
