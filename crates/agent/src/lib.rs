//! Shows simulated GPUs to NVML, through a file, and to Prometheus.
//!
//! A source, the cluster or manifests, works out each Node's machine and hands them to the
//! [`Outlet`]. Readings are worked out when they are asked for, so nothing runs between changes.

mod cluster;
mod dcgm;
mod folder;
mod manifests;
mod outlet;
mod server;

use std::path::PathBuf;

use anyhow::Result;
use quotum_fleet::Slot;
use quotum_input::Scenario;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use folder::Folder;
use outlet::Outlet;

pub struct Options {
    pub source: Source,
    /// Where to keep the state file. The source must be for one Node.
    pub folder: Option<PathBuf>,
    /// A built library, to copy into the folder.
    pub library: Option<PathBuf>,
    /// The address of the metrics, as Go takes it: `:9400` is every interface, and `0` is none.
    pub metrics_address: String,
}

pub enum Source {
    Cluster { kubeconfig: Option<PathBuf>, context: Option<String>, nodes: Nodes },
    Manifests(Manifests),
}

pub enum Nodes {
    One(String),
    /// The virtual Nodes, on which no agent can run.
    Virtual,
    All,
}

pub struct Manifests {
    pub paths: Vec<PathBuf>,
    /// Reads the manifests, and tells the user what is wrong.
    pub load: fn(&[PathBuf]) -> Result<Scenario>,
    /// The slot to show. By default it is the first that there is.
    pub slot: Option<Slot>,
    /// The Node's name in the metrics. By default it is the slot's.
    pub node: Option<String>,
}

/// An error that is the user's mistake.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unusable(String);

/// Runs until SIGTERM or SIGINT. The folder is left as it is, for the pods that use it.
pub fn run(options: Options) -> Result<()> {
    let Options { source, folder, library, metrics_address } = options;
    let folder = folder.map(|path| Folder::prepare(path, library.as_deref())).transpose()?;
    let listener = quotum_client::listen("--metrics-address", &metrics_address)?;
    let outlet = Outlet::new(folder);
    let served = server::serve(listener, outlet.subscribe());
    let followed = async {
        match source {
            Source::Cluster { kubeconfig, context, nodes } => {
                cluster::follow(kubeconfig, context, nodes, outlet).await
            }
            Source::Manifests(manifests) => manifests::follow(manifests, outlet).await,
        }
    };
    Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            failed = served => failed,
            failed = followed => failed,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    })
}
