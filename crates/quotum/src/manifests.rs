//! `quotum manifests`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use quotum_api::Kind;
use quotum_api::config::Configuration;
use quotum_install::{DEFAULT_IMAGE, Installation, Options};
use serde_json::{Value, json};

use crate::feature_gates::FeatureGates;
use crate::output::{Format, print, print_data, tell};
use crate::parts::ChosenParts;
use crate::{BadInput, input};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum manifests --image registry.example/quotum:latest | kubectl apply -f -
  quotum manifests --parts ledger -n quotum-system | kubectl apply -f -
  quotum manifests --crds | kubectl apply --server-side --force-conflicts -f -")]
pub struct Args {
    /// Print only the CustomResourceDefinitions
    #[arg(long)]
    crds: bool,
    /// Where the controller runs [default: the configuration's, or kueue-system]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The controller's container image
    #[arg(long, default_value = DEFAULT_IMAGE)]
    image: String,
    /// The Kueue Configuration to run with
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    feature_gates: FeatureGates,
    #[command(flatten)]
    parts: ChosenParts,
    /// Reach the webhooks at this HTTPS address, for a controller that runs outside the cluster
    #[arg(long, value_name = "URL")]
    webhook_url: Option<String>,
    /// Also serve Workloads as v1beta1, which costs a conversion on every write
    #[arg(long)]
    serve_v1beta1_workloads: bool,
    /// Serve the API of pending workloads. While no replica runs, it stalls namespace deletion
    #[arg(long)]
    visibility: bool,
    /// Run the agent, which shows simulated GPUs to NVML and to Prometheus
    #[arg(long)]
    agent: bool,
    /// How to print the objects
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

pub fn run(args: Args) -> Result<()> {
    let mut options = Options {
        namespace: args.namespace,
        image: args.image,
        parts: args.parts.or_all(),
        webhook_url: args.webhook_url,
        serve_v1beta1_workloads: args.serve_v1beta1_workloads,
        visibility: args.visibility,
        agent: args.agent,
        ..Options::default()
    };
    if let Some(file) = &args.config {
        (options.configuration, options.configuration_text) = read_configuration(file)?;
    }
    if args.feature_gates.apply(&mut options.configuration) {
        args.feature_gates.warnings().for_each(|it| tell(&format!("warning: {it}")));
        options.configuration_text = to_text(&options.configuration)?;
    }
    let installation = Installation::new(options).map_err(|error| BadInput(error.to_string()))?;
    if !args.crds && installation.reaches_kueues_configuration() {
        tell(&format!(
            "warning: quotum gets rights to every ConfigMap in {}, which may hold Kueue's. Give it a namespace of its own with -n",
            installation.namespace()
        ));
    }
    let objects = if args.crds { installation.crds() } else { installation.manifests() };
    match args.output {
        Format::Json => {
            print_data(&json!({"apiVersion": "v1", "kind": "List", "items": objects}), args.output)
        }
        Format::Table | Format::Yaml => objects
            .iter()
            .try_for_each(|object| print("---\n").and_then(|()| print_data(object, args.output))),
    }
}

fn read_configuration(file: &Path) -> Result<(Configuration, String)> {
    let name = file.display().to_string();
    let text = fs::read_to_string(file)
        .map_err(|error| BadInput(format!("cannot read {name}: {error}")))?;
    let mut loaded = quotum_input::load_text(&[(&name, &text)], &[]);
    loaded.diagnostics.include_review();
    let scenario = input::report(loaded)?;
    let configuration =
        scenario.configuration.ok_or_else(|| BadInput(format!("{name} holds no Configuration")))?;

    if serde_saphyr::from_str::<Value>(&text)
        .is_ok_and(|it| it["kind"] == Kind::Configuration.name())
    {
        return Ok((configuration, text));
    }
    // The file only carries the Configuration, as a ConfigMap does.
    let text = to_text(&configuration)?;
    Ok((configuration, text))
}

fn to_text(configuration: &Configuration) -> Result<String> {
    let (mut bare, kind) = (json!(configuration), Kind::Configuration);
    (bare["apiVersion"], bare["kind"]) = (kind.api_version().into(), kind.name().into());
    Ok(serde_saphyr::to_string(&bare)?)
}
