//! `quotum bootstrap`.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use quotum_api::{Kind, Object};
use quotum_bootstrap::{Hardware, LocalQueues, Plan, Settings, Teams, commented_yaml};
use quotum_input::Inputs;
use quotum_reconcile::Name;
use quotum_simulator::SimulatedCluster;
use quotum_views::{QuotaRow, QuotaTable};
use serde_json::json;

use crate::BadInput;
use crate::output::{Format, print, print_data, tell};
use crate::source::{Loaded, Source};

const KINDS: [Kind; 5] =
    [Kind::KueueComponent, Kind::Namespace, Kind::Node, Kind::DaemonSet, Kind::Pod];

#[derive(clap::Args)]
#[command(mut_arg("trace", |it| it.hide(true)), mut_arg("column", |it| it.hide(true)), after_help = "Examples:
  quotum bootstrap -n ml > queues.yaml
  quotum bootstrap --topology --teams research=3,prod=5,dev=1 -o table
  kubectl get nodes,daemonsets -A -o yaml | quotum bootstrap - --by-model")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// A flavor for each GPU model, in place of one for each vendor
    #[arg(long)]
    by_model: bool,
    /// Give MIG devices quota too
    #[arg(long)]
    mig: bool,
    /// Flavors by model, each with a Topology of the zone, clique and hostname labels on its Nodes
    #[arg(long)]
    topology: bool,
    /// A Cohort with a ClusterQueue for each team, which gets quota by its weight
    #[arg(long, value_name = "NAME=WEIGHT,...")]
    teams: Option<Teams>,
    /// Further resources to give quota, such as ephemeral-storage
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    resources: Vec<String>,
    /// Count Nodes with taints of these keys, and let every flavor tolerate them
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    tolerate: Vec<String>,
    /// The name of the ClusterQueue, or with teams of their Cohort [default: default]
    #[arg(long, value_name = "NAME")]
    cluster_queue: Option<String>,
    /// The name of each LocalQueue [default: default]
    #[arg(long, value_name = "NAME")]
    local_queue: Option<String>,
    /// Label this namespace as managed, and give it a LocalQueue; may be repeated
    #[arg(short, long, value_name = "NAME")]
    namespace: Vec<String>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

pub fn run(args: Args) -> Result<()> {
    let objects = read(&args.source)?;
    let plan = Hardware::plan_for(objects.iter(), &args.settings(&objects)?);
    plan.check().map_err(BadInput)?;
    let LocalQueues { drafts: local, warnings } =
        LocalQueues::new(&plan, &objects, &args.namespace);
    local.iter().try_for_each(|it| it.as_stored().map(drop)).map_err(BadInput)?;
    let remarks = plan.remarks().into_iter().map(|it| it.message);
    remarks.chain(warnings).for_each(|it| tell(&format!("warning: {it}")));
    let mut preface = vec![format!("Made by `quotum bootstrap`. {}.", plan.census())];
    if local.is_empty() {
        preface.push(
            "No namespace is managed, so there is no LocalQueue. Add one with -n NAME.".into(),
        );
    }
    let drafts = [plan.hardware(), plan.quotas(|_| true), local].concat();
    match args.output {
        Format::Yaml => print(&commented_yaml(&preface, &drafts).map_err(|it| anyhow!(it))?),
        Format::Table => print(&format!("{}\n{}.\n", table(&plan), plan.census())),
        Format::Json => {
            let items: Vec<_> = drafts.into_iter().map(|it| it.value).collect();
            print_data(&json!({"apiVersion": "v1", "kind": "List", "items": items}), Format::Json)
        }
    }
}

/// Reads the objects that the bootstrap plans from. A simulated run gives Nodes that were written by hand their
/// defaults, and makes those of an inventory. The rest takes no part in that run, so that nothing is queued, labelled
/// or refused.
fn read(source: &Source) -> Result<Vec<Object>> {
    let Loaded { mut scenario, unlisted, .. } = source.load(Inputs::default(), None)?;
    unlisted.require(&KINDS)?;
    let is_hardware = |kind: Kind| kind == Kind::Node || kind.group() == Kind::SgpuRack.group();
    let (hardware, mut rest): (_, Vec<_>) =
        scenario.manifests.into_iter().partition(|it| is_hardware(it.kind));
    scenario.manifests = hardware;
    let mut cluster = SimulatedCluster::new(scenario, source.start);
    let until = source.until.unwrap_or_default();
    cluster.run(Some(until))?;
    rest.sort_by_key(|it| it.at);
    let mut latest = BTreeMap::new();
    for it in rest.iter().filter(|it| KINDS.contains(&it.kind) && it.at <= until) {
        let object = Object::decode(it.kind, &it.value)?;
        let key = Name::of(object.metadata()).key(it.kind);
        latest.insert(key, it.delete_at.is_none_or(|at| at > until).then_some(object));
    }
    Ok(latest.into_values().flatten().chain(cluster.decoded(Kind::Node)).collect())
}

impl Args {
    /// The settings that a component asks for, with the flags applied over them.
    fn settings(&self, objects: &[Object]) -> Result<Settings> {
        let asked = objects.iter().find_map(|it| match it {
            Object::KueueComponent(component) => Some(Settings::of(component)),
            _ => None,
        });
        let asked = asked.transpose().map_err(|it| BadInput(it.to_string()))?.unwrap_or_default();
        Ok(Settings {
            cluster_queue: self.cluster_queue.clone().unwrap_or(asked.cluster_queue),
            local_queue: self.local_queue.clone().unwrap_or(asked.local_queue),
            by_model: self.by_model || asked.by_model,
            mig: self.mig || asked.mig,
            topology: self.topology || asked.topology,
            teams: self.teams.clone().unwrap_or(asked.teams),
            resources: [asked.resources, self.resources.clone()].concat(),
            tolerate: [asked.tolerate, self.tolerate.clone()].concat(),
            ..asked
        })
    }
}

fn table(plan: &Plan) -> QuotaTable {
    let resources = plan.covered(&plan.flavors);
    let mut rows = Vec::new();
    for queue in plan.queues() {
        for flavor in &queue.flavors {
            let amount =
                |it: &&str| flavor.amounts.get(*it).map(|_| Plan::quantity(flavor, it).to_string());
            let (queue, amounts) = (queue.name.clone(), resources.iter().map(amount).collect());
            rows.push(QuotaRow {
                queue,
                flavor: flavor.name.clone(),
                nodes: flavor.nodes,
                amounts,
            });
        }
    }
    QuotaTable { resources: resources.into_iter().map(Into::into).collect(), rows }
}
