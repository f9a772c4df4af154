//! A cluster with `quotum manifests` applied, and replicas of `quotum run` under its ServiceAccount.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use quotum_api::annotations::CREATED_BY;
use quotum_cluster::{Cluster, Options, Process, Proxy, free_port, wait_for};
use serde_json::{Value, json};

use crate::install::manifests;
use crate::service::{Ports, Service, get};

pub const NAMESPACE: &str = "kueue-system";
pub const PATIENCE: Duration = Duration::from_secs(90);

pub struct Fixture {
    pub cluster: Cluster,
    service: Service,
    settings: Value,
    /// The flag `--parts`, if it was given.
    parts: Option<String>,
    kubeconfig: PathBuf,
}

impl Deref for Fixture {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Fixture {
    /// Starts a cluster, and installs quotum on it. `settings` are fields of the Configuration. No replica runs yet.
    pub fn install(options: Options, settings: Value) -> Result<Self> {
        Self::install_with(options, settings, &[])
    }

    /// Like [`install`](Self::install), on a cluster where `usage` counts Workloads, which then need no pods.
    pub fn install_without_ledger(options: Options, settings: Value) -> Result<Self> {
        Self::install_with(
            options,
            settings,
            &["--parts=admission,gpu-quota,bootstrap,rightsizing,fleet"],
        )
    }

    fn install_with(options: Options, settings: Value, flags: &[&str]) -> Result<Self> {
        let cluster = Cluster::start(Options { controller_manager: false, ..options })?;
        let mut fixture = Self::install_on(cluster, settings, flags)?;
        if options.controller_manager {
            fixture.cluster.start_controller_manager()?;
        }
        Ok(fixture)
    }

    /// Installs quotum on a cluster. `flags` go to `quotum manifests`, and `--parts=` to the replicas too.
    pub fn install_on(cluster: Cluster, settings: Value, flags: &[&str]) -> Result<Self> {
        let service = Service::start()?;
        let file = cluster.folder().join("installed.json");
        write_configuration(&file, &settings)?;
        let url = format!("--webhook-url=https://127.0.0.1:{}", service.port);
        let config = format!("--config={}", file.display());
        cluster.apply(&manifests(&[flags, &[&url, &config]].concat())?)?;
        let parts = flags.iter().find(|it| it.starts_with("--parts=")).map(ToString::to_string);
        if has_admission(parts.as_deref()) {
            wait_for("the kinds to be discovered", PATIENCE, || {
                let kinds = cluster.kubectl(&["get", "--raw=/apis/kueue.x-k8s.io/v1beta2"])?;
                Ok(kinds.contains("\"workloads\""))
            })?;
        }
        let kubeconfig = cluster.kubeconfig_for(NAMESPACE, "quotum")?;
        Ok(Self { cluster, service, settings, parts, kubeconfig })
    }

    /// Starts a replica, and returns once it is ready and the API server calls the webhooks.
    pub fn start_replica(&self) -> Result<Replica> {
        self.wait_until_called(self.spawn_replica()?)
    }

    /// A proxy to the API server that has the rights of quotum's ServiceAccount.
    pub fn proxy(&self) -> Result<Proxy> {
        Proxy::start(self, &self.kubeconfig)
    }

    /// Like [`start_replica`](Self::start_replica), with all of its requests sent to the proxy.
    pub fn start_replica_behind(&self, proxy: &Proxy, env: &[(&str, &str)]) -> Result<Replica> {
        self.wait_until_called(self.spawn_with(env, proxy.kubeconfig())?)
    }

    fn wait_until_called(&self, mut replica: Replica) -> Result<Replica> {
        replica.wait_until_ready()?;
        if !has_admission(self.parts.as_deref()) {
            replica.process.wait_until("the webhooks to be called", PATIENCE, || {
                let trial = ["run", "trial", "--image=none", "--dry-run=server", "-ojson"];
                Ok(self.kubectl(&trial)?.contains(CREATED_BY))
            })?;
            return Ok(replica);
        }
        // An API server takes a moment to see a new caBundle.
        let cohort = json!({"apiVersion": "kueue.x-k8s.io/v1alpha1", "kind": "Cohort", "metadata": {"name": "trial"}});
        let flavor = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ResourceFlavor", "metadata": {"name": "trial"}});
        replica.process.wait_until("the webhooks to be called", PATIENCE, || {
            let trial = ["create", "--dry-run=server", "--validate=false", "-f-"];
            self.admin().run_with_input(&trial, &format!("{cohort}\n{flavor}")).map(|_| true)
        })?;
        Ok(replica)
    }

    /// Like [`start_replica`](Self::start_replica), without the wait.
    pub fn spawn_replica(&self) -> Result<Replica> {
        self.spawn_with(&[], &self.kubeconfig)
    }

    fn spawn_with(&self, env: &[(&str, &str)], kubeconfig: &Path) -> Result<Replica> {
        let parts = self.parts.as_deref();
        let replica = Replica::spawn_in(env, parts, self.folder(), kubeconfig, &self.settings)?;
        self.put_in_service(&replica);
        Ok(replica)
    }

    /// Sends no more webhook calls to a replica, as is needed before it is frozen.
    pub fn take_out_of_service(&self, replica: &Replica) {
        self.service.remove(replica.ports);
    }

    pub fn put_in_service(&self, replica: &Replica) {
        self.service.add(replica.ports);
    }
}

/// A running `quotum run`. Dropping it kills the process.
pub struct Replica {
    pub process: Process,
    pub ports: Ports,
}

impl Replica {
    /// `quotum run` on loopback ports of its own, with its log in `folder`.
    pub fn spawn(folder: &Path, kubeconfig: &Path, settings: &Value) -> Result<Self> {
        Self::spawn_in(&[], None, folder, kubeconfig, settings)
    }

    fn spawn_in(
        env: &[(&str, &str)],
        parts: Option<&str>,
        folder: &Path,
        kubeconfig: &Path,
        settings: &Value,
    ) -> Result<Self> {
        let ports = Ports { webhook: free_port()?, health: free_port()?, metrics: free_port()? };
        let mut own = json!({
            "webhook": {"host": "127.0.0.1", "port": ports.webhook},
            "health": {"healthProbeBindAddress": format!("127.0.0.1:{}", ports.health)},
            "metrics": {"bindAddress": format!("127.0.0.1:{}", ports.metrics)},
        });
        json_patch::merge(&mut own, settings);
        let file = folder.join(format!("quotum-{}.json", ports.health));
        write_configuration(&file, &own)?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_quotum"));
        command.envs(env.iter().copied());
        command
            .args(["run", "--config"])
            .arg(&file)
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .args(parts);
        Ok(Self { process: Process::spawn(&mut command, &file.with_extension("log"))?, ports })
    }

    pub fn wait_until_ready(&mut self) -> Result<()> {
        let port = self.ports.health;
        self.process.wait_until("quotum", PATIENCE, || Ok(get(port, "/readyz")?.0 == 200))
    }

    /// Waits for a piece of text to have been logged `times` times.
    pub fn wait_for_log(&self, text: &str, times: usize) -> Result<()> {
        wait_for(text, PATIENCE, || Ok(self.process.log().matches(text).count() >= times))
            .map_err(|error| error.context(self.process.log()))
    }
}

fn has_admission(parts: Option<&str>) -> bool {
    parts.is_none_or(|it| it.contains("admission"))
}

fn write_configuration(file: &Path, settings: &Value) -> Result<()> {
    let mut configuration =
        json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"});
    json_patch::merge(&mut configuration, settings);
    Ok(fs::write(file, configuration.to_string())?)
}
