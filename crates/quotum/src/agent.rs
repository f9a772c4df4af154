//! `quotum agent`.

use std::path::PathBuf;

use anyhow::Result;
use clap::ArgGroup;
use clap::builder::NonEmptyStringValueParser;
use quotum_agent::{Manifests, Nodes, Options, Source, Unusable};
use quotum_fleet::Slot;

use crate::logging::Logging;
use crate::{BadInput, input};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("one").args(["paths", "node"]).multiple(true))]
#[command(after_help = "Examples:
  quotum agent
  quotum agent --node worker-3 --folder /var/lib/quotum/driver
  quotum agent fleet.yaml --slot lab/train/1/7 --folder driver --library libnvidia_ml.so")]
pub struct Args {
    /// Manifests to follow in place of a cluster: files or folders
    #[arg(value_name = "PATH", conflicts_with_all = ["kubeconfig", "context"])]
    paths: Vec<PathBuf>,
    /// The Node to follow, or with manifests its name in the metrics [default: every simulated Node]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    node: Option<String>,
    /// Follow only virtual Nodes, where no agent of their own can run
    #[arg(long, conflicts_with = "one")]
    virtual_nodes: bool,
    /// The machine of the manifests to show [default: the first]
    #[arg(long, value_name = "INVENTORY/GROUP/RACK/NODE", requires = "paths")]
    slot: Option<Slot>,
    /// Keep the file that the NVML library reads in this folder
    #[arg(long, requires = "one")]
    folder: Option<PathBuf>,
    /// Copy this build of the library into the folder, as libnvidia-ml.so.1
    #[arg(long, value_name = "FILE", requires = "folder")]
    library: Option<PathBuf>,
    /// Where to serve /metrics; :9400 is every interface, and 0 is nowhere
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9400")]
    metrics_address: String,
    /// The kubeconfig to use [default: as kubectl does, or else the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context of the kubeconfig to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    #[command(flatten)]
    logging: Logging,
}

pub fn run(args: Args) -> Result<()> {
    args.logging.start();
    let Args { paths, node, slot, folder, library, metrics_address, kubeconfig, context, .. } =
        args;
    let source = if paths.is_empty() {
        let many = if args.virtual_nodes { Nodes::Virtual } else { Nodes::All };
        Source::Cluster { kubeconfig, context, nodes: node.map_or(many, Nodes::One) }
    } else {
        Source::Manifests(Manifests { paths, load: |paths| input::load(paths, &[]), slot, node })
    };
    quotum_agent::run(Options { source, folder, library, metrics_address }).map_err(|error| {
        if error.is::<Unusable>() { BadInput(error.to_string()).into() } else { error }
    })
}
