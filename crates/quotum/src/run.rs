//! `quotum run`.

use std::path::PathBuf;

use anyhow::Result;
use quotum_api::config::Configuration;
use quotum_controller::Options;

use crate::feature_gates::FeatureGates;
use crate::logging::Logging;
use crate::parts::ChosenParts;
use crate::{BadInput, input};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum run
  quotum run --parts ledger
  quotum run --config kueue-configuration.yaml --context staging")]
pub struct Args {
    /// Kueue's Configuration, at v1beta1 or v1beta2
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    feature_gates: FeatureGates,
    #[command(flatten)]
    parts: ChosenParts,
    /// The kubeconfig to use [default: as kubectl does, or else the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context of the kubeconfig to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Where quotum is installed [default: the configuration's, the pod's, or kueue-system]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Let any pod onto the virtual Nodes that are made, as suits a cluster with no real work
    #[arg(long)]
    untainted_virtual_nodes: bool,
    #[command(flatten)]
    logging: Logging,
}

pub fn run(args: Args) -> Result<()> {
    let mut configuration = match &args.config {
        Some(file) => (input::load(std::slice::from_ref(file), &[])?.configuration)
            .ok_or_else(|| BadInput(format!("{} holds no Configuration", file.display())))?,
        None => Configuration::default(),
    };
    configuration.namespace = args.namespace.or(configuration.namespace);
    args.feature_gates.apply(&mut configuration);
    args.logging.start();
    let (kubeconfig, context) = (args.kubeconfig, args.context);
    let taints_virtual_nodes = !args.untainted_virtual_nodes;
    let parts = args.parts.or_all();
    quotum_controller::run(Options {
        configuration,
        parts,
        kubeconfig,
        context,
        taints_virtual_nodes,
    })
}
