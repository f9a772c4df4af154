//! `quotum run` as a child process, installed as on any cluster and kept running as a pod is.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::Result;
use quotum_api::config::Configuration;
use quotum_api::installed::QUOTUM;
use quotum_cluster::{Cluster, Process, free_port};
use quotum_install::{Installation, Options};
use serde_json::json;

use crate::PATIENCE;

pub struct Controller {
    process: Process,
    command: Command,
    log: PathBuf,
}

impl Controller {
    pub fn install(
        cluster: &Cluster,
        mut settings: Configuration,
        quotum: PathBuf,
    ) -> Result<Self> {
        let port = free_port()?;
        (settings.webhook.host, settings.webhook.port) = (Some("127.0.0.1".into()), port.into());
        settings.health.health_probe_bind_address = format!("127.0.0.1:{}", free_port()?);
        settings.metrics.bind_address = format!("127.0.0.1:{}", free_port()?);
        settings.internal_cert_management.enable = true;
        settings.leader_election.leader_elect = false;
        let mut text = json!(settings);
        text["apiVersion"] = json!(quotum_api::Kind::Configuration.api_version());
        text["kind"] = json!("Configuration");
        let file = cluster.folder().join("quotum.json");
        fs::write(&file, text.to_string())?;

        let installation = Installation::new(Options {
            configuration: settings,
            webhook_url: Some(format!("https://127.0.0.1:{port}")),
            ..Options::default()
        })?;
        let objects = installation.manifests();
        cluster
            .apply(&json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())?;
        cluster.kubectl(&["wait", "crds", "--all", "--for=condition=Established"])?;

        let mut command = Command::new(quotum);
        command.args(["run", "--untainted-virtual-nodes", "--config"]).arg(file);
        command.arg("--kubeconfig").arg(cluster.kubeconfig_for(installation.namespace(), QUOTUM)?);
        let log = cluster.folder().join("quotum.log");
        Ok(Self { process: spawn(&mut command, &log)?, command, log })
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    /// Waits until the API server can call the webhooks. The first trial object needs the conversion webhook, and the
    /// second the other two.
    pub fn wait_until_called(&mut self, cluster: &Cluster) -> Result<()> {
        let trials = [("v1alpha1", "Cohort"), ("v1beta2", "ResourceFlavor")].map(|(version, kind)| {
            json!({"apiVersion": format!("kueue.x-k8s.io/{version}"), "kind": kind, "metadata": {"name": "trial"}}).to_string()
        });
        self.process.wait_until("the webhooks", PATIENCE, || {
            let create = ["create", "--dry-run=server", "--validate=false", "--filename=-"];
            cluster.admin().run_with_input(&create, &trials.join("\n")).map(|_| true)
        })
    }

    /// Starts the controller again if it has ended, and then returns its exit status.
    pub fn revive(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.process.exit_status()?;
        if status.is_some() {
            self.process = spawn(&mut self.command, &self.log)?;
        }
        Ok(status)
    }
}

fn spawn(command: &mut Command, log: &Path) -> Result<Process> {
    let process = Process::spawn(command, log)?;
    fs::write(log.with_extension("pid"), process.id().to_string())?;
    Ok(process)
}
