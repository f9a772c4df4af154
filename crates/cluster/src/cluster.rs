//! The control plane's processes, from start to clean-up.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Kubectl, Process, Tool, Tools, components, credentials, free_port};

/// How long a program may take to start. It is generous, since many clusters may be starting on few cores.
const START_TIMEOUT: Duration = Duration::from_secs(180);

/// What runs beside etcd and the API server.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether to run the controller manager, which makes the pods of Jobs, collects garbage and fills aggregated
    /// roles.
    pub controller_manager: bool,
    /// Whether to run the scheduler, which binds pods to nodes.
    pub scheduler: bool,
}

/// A control plane on loopback. Dropping it ends the processes and removes the folder. A panic keeps the folder, for
/// its logs.
pub struct Cluster {
    // Fields drop in this order, so clients end before their servers and the folder goes last.
    scheduler: Option<Process>,
    controller_manager: Option<Process>,
    api_server: Option<Process>,
    etcd: Process,
    folder: TempDir,
    tools: Tools,
    admin: Kubectl,
    pub(crate) port: u16,
    etcd_port: u16,
    etcd_flags: Vec<String>,
    dials_services: bool,
}

impl Cluster {
    /// Starts a cluster, and returns once the API server is ready. It installs the programs if need be.
    pub fn start(options: Options) -> Result<Cluster> {
        Self::launch(options, false)
    }

    /// Starts a cluster whose API server follows an ExternalName Service, which others do not. It would dial a cluster
    /// IP too, so no webhook or API may be registered by any other type of Service.
    pub fn start_for_external_names(options: Options) -> Result<Cluster> {
        Self::launch(options, true)
    }

    fn launch(options: Options, dials_services: bool) -> Result<Cluster> {
        let tools = Tools::find_or_install()?;
        let folder = tempfile::Builder::new()
            .prefix("quotum-cluster-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot make a temporary folder")?;
        let (port, etcd_port) = (free_port()?, free_port()?);
        let etcd_flags = components::etcd(etcd_port, free_port()?);
        let mut cluster = Cluster {
            scheduler: None,
            controller_manager: None,
            api_server: None,
            etcd: spawn_tool(&tools, Tool::Etcd, &etcd_flags, folder.path())?,
            admin: Kubectl::new(&tools, folder.path().join(credentials::ADMIN_KUBECONFIG)),
            folder,
            tools,
            port,
            etcd_port,
            etcd_flags,
            dials_services,
        };
        credentials::create(cluster.folder(), &cluster.url())?;
        cluster.start_api_server()?;
        if options.scheduler {
            cluster.scheduler =
                Some(cluster.spawn_tool(Tool::Scheduler, &components::scheduler())?);
        }
        if options.controller_manager {
            cluster.start_controller_manager()?;
        }
        Ok(cluster)
    }

    /// Starts the controller manager of a cluster that was started without one. Its garbage collector looks for new
    /// kinds only every 30 seconds, so starting it after the CRDs are installed saves that wait.
    pub fn start_controller_manager(&mut self) -> Result<()> {
        let mut manager =
            self.spawn_tool(Tool::ControllerManager, &components::controller_manager())?;
        manager.wait_until("the default service account", START_TIMEOUT, || {
            self.kubectl(&["get", "serviceaccount", "default"]).map(|_| true)
        })?;
        self.controller_manager = Some(manager);
        Ok(())
    }

    /// The controller manager's process, for a test that pauses it.
    pub fn controller_manager(&mut self) -> Result<&mut Process> {
        self.controller_manager.as_mut().context("the controller manager has not been started")
    }

    /// Kills etcd and starts it again on the same data. The API server reconnects by itself.
    pub fn restart_etcd(&mut self) -> Result<()> {
        self.etcd.kill();
        self.etcd = self.spawn_tool(Tool::Etcd, &self.etcd_flags)?;
        Ok(())
    }

    /// Kills the API server. etcd keeps the objects.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Kills the API server if it runs, and returns once a new one is ready on the same port.
    pub fn restart_api_server(&mut self) -> Result<()> {
        self.stop_api_server();
        self.start_api_server()
    }

    fn start_api_server(&mut self) -> Result<()> {
        let flags = components::api_server(self.port, self.etcd_port, self.dials_services);
        let mut server = self.spawn_tool(Tool::ApiServer, &flags)?;
        let started = server.wait_until("the API server", START_TIMEOUT, || {
            Ok(self.kubectl(&["get", "--raw=/readyz", "--request-timeout=10s"])? == "ok")
        });
        // If etcd is gone, that is the cause.
        self.etcd.ensure_running().and(started)?;
        self.api_server = Some(server);
        Ok(())
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The folder that holds the logs and keys, and whatever the caller wants removed with the cluster.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Leaves the folder behind when the cluster is dropped, so that its logs can be read.
    pub fn keep_folder(&mut self) {
        self.folder.disable_cleanup(true);
    }

    /// The files of the API server's certificate and key, which suit any server on 127.0.0.1.
    pub fn server_certificate(&self) -> (PathBuf, PathBuf) {
        let folder = self.folder();
        (folder.join(credentials::SERVER_CERTIFICATE), folder.join(credentials::SERVER_KEY))
    }

    pub fn tools(&self) -> &Tools {
        &self.tools
    }

    /// The kubeconfig of a user who may do anything.
    pub fn kubeconfig(&self) -> &Path {
        &self.admin.kubeconfig
    }

    /// The kubeconfig of a service account that exists, with a token that lasts a year.
    pub fn kubeconfig_for(&self, namespace: &str, service_account: &str) -> Result<PathBuf> {
        let request = ["create", "token", service_account, "-n", namespace, "--duration=8760h"];
        let user = json!({"token": self.kubectl(&request)?.trim()});
        let name = format!("kubeconfig-{namespace}.{service_account}");
        credentials::write_kubeconfig(self.folder(), &name, &self.url(), namespace, user)
    }

    /// kubectl as the user of [`kubeconfig`](Self::kubeconfig), which the next three methods use.
    pub fn admin(&self) -> &Kubectl {
        &self.admin
    }

    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.admin.run(args)
    }

    pub fn apply(&self, manifests: &str) -> Result<String> {
        self.admin.apply(manifests)
    }

    pub fn get_json(&self, args: &[&str]) -> Result<Value> {
        self.admin.get_json(args)
    }

    /// The number of write requests since the API server last started, failed ones included. Leases and
    /// [patches of ConfigMaps](Self::config_map_patches) are left out, since a controller at rest goes on writing those.
    pub fn writes(&self) -> Result<u64> {
        self.count_requests(|labels| {
            let has_verb = |verb: &&str| labels.contains(&format!("verb=\"{verb}\""));
            ["POST", "PUT", "PATCH", "APPLY", "DELETE"].iter().any(has_verb)
                && !labels.contains("resource=\"leases\"")
                && !is_config_map_patch(labels)
        })
    }

    pub fn config_map_patches(&self) -> Result<u64> {
        self.count_requests(is_config_map_patch)
    }

    fn count_requests(&self, counts: impl Fn(&str) -> bool) -> Result<u64> {
        let metrics = self.kubectl(&["get", "--raw=/metrics"])?;
        metrics
            .lines()
            .filter_map(|line| line.strip_prefix("apiserver_request_total{")?.rsplit_once("} "))
            .filter(|(labels, _)| counts(labels))
            .map(|(_, count)| Ok(count.parse::<f64>()? as u64))
            .sum()
    }

    fn spawn_tool(&self, tool: Tool, flags: &[String]) -> Result<Process> {
        spawn_tool(&self.tools, tool, flags, self.folder())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            self.keep_folder();
        }
    }
}

fn is_config_map_patch(labels: &str) -> bool {
    labels.contains("resource=\"configmaps\"") && labels.contains("verb=\"PATCH\"")
}

fn spawn_tool(tools: &Tools, tool: Tool, flags: &[String], folder: &Path) -> Result<Process> {
    let log = folder.join(format!("{}.log", tool.name()));
    Process::spawn(Command::new(tools.path(tool)).args(flags).current_dir(folder), &log)
}
