//! `quotum rightsize`.

use anyhow::Result;
use jiff::SignedDuration;
use quotum_answers::{Patch, Proposals, RightsizeQuestion};
use quotum_api::Kind;
use quotum_api::config::Rightsizing;
use quotum_input::Inputs;
use quotum_views::Qualified;

use crate::BadInput;
use crate::output::{Format, print, print_data, print_view, tell};
use crate::source::{Loaded, Source};

/// The kinds without which what the controller has judged cannot be shown.
const NEEDED: [Kind; 4] = [
    Kind::ResourceQuotaDescriptor,
    Kind::ResourceQuota,
    Kind::GpuResourceQuota,
    Kind::ClusterQueue,
];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum rightsize
  quotum rightsize -o yaml > patches.yaml
  quotum rightsize queues/ --trace jobs.csv --window 7d
  quotum rightsize --revert -n team-a --quota compute")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Judge over this long [default: the quota's or the configuration's, 30d; at most a job log's length]
    #[arg(long, value_name = "DURATION", value_parser = window)]
    window: Option<SignedDuration>,
    /// The share of its GPUs that a ClusterQueue without a descriptor should reach [default with --trace: 80]
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(1..=100))]
    target: Option<u8>,
    /// Only the descriptors of this namespace [default: all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Only the quotas of this name; may be repeated
    #[arg(long, value_name = "NAME")]
    quota: Vec<String>,
    /// Restore what quotas had before they were cut. It changes a cluster, unless -o yaml is given
    #[arg(long, conflicts_with_all = ["trace", "window", "target"])]
    revert: bool,
    /// How to print the result; yaml prints patches for the quotas
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

pub fn run(args: Args) -> Result<()> {
    let Args { source, window, target, namespace, quota: quotas, revert, output } = args;
    let is_what_if = source.looks_ahead() || window.is_some() || target.is_some();
    let only_namespace = namespace.as_deref().filter(|_| !is_what_if);
    let Loaded { scenario, unlisted, remote } = source.load(Inputs::default(), only_namespace)?;
    unlisted.require(&NEEDED)?;
    if is_what_if {
        unlisted.require(&[Kind::ConfigMap])?;
        unlisted.require_all_that_decides()?;
    }
    let is_static = scenario.snapshot_time.is_none() && !source.looks_ahead();
    let question = RightsizeQuestion {
        start: source.start,
        until: source.until,
        window,
        target,
        namespace,
        quotas,
    };
    let Proposals { view, cuts, mut reversal, reverts } =
        quotum_answers::rightsize(scenario, &question)?;
    if let Some(name) =
        question.quotas.iter().find(|name| view.quotas.iter().all(|it| it.quota.name != **name))
    {
        return Err(BadInput(format!("no descriptor is for a quota named {name:?}")).into());
    }
    match (revert, output) {
        (true, Format::Yaml) => print_patches(&reverts),
        (true, _) => {
            if let Some(remote) = remote.filter(|_| !is_what_if) {
                for Patch { kind, mut value, resource_version } in reverts {
                    value["metadata"]["resourceVersion"] = resource_version;
                    remote.patch(kind, &value)?;
                }
                reversal.applied = true;
            }
            print_view(&reversal, output)
        }
        (false, Format::Yaml) => print_patches(&cuts),
        (false, _) => {
            let unknown = if is_what_if { unlisted.sentences() } else { Vec::new() };
            print_view(&Qualified { view: &view, unknown }, output)?;
            if view.quotas.is_empty() {
                tell("hint: --trace FILE judges every ClusterQueue by a job log");
            } else if is_static && view.quotas.iter().any(|it| it.reason == "Observing") {
                tell("hint: --until 30d lets a whole window pass");
            }
            Ok(())
        }
    }
}

fn print_patches(patches: &[Patch]) -> Result<()> {
    if patches.is_empty() {
        tell("There is nothing to change.");
    }
    patches
        .iter()
        .try_for_each(|patch| print("---\n").and_then(|()| print_data(&patch.value, Format::Yaml)))
}

fn window(text: &str) -> Result<SignedDuration> {
    let (window, least) = (quotum_api::duration::parse(text)?, Rightsizing::SHORTEST_WINDOW);
    anyhow::ensure!(window >= least.0, "a window is at least {least}");
    Ok(window)
}
