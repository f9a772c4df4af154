//! Queues for the teams of a job log, with all else that its rows ask for.

mod needs;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use quotum_api::Quantity;
use quotum_api::kueue::names::HOSTNAME_LABEL;
use quotum_api::platform::names::NVIDIA_GPU;
use quotum_input::{QueueRef, Trace, namespace_name, object_name};
use quotum_views::text::counted;
use serde_json::json;

use needs::{Amounts, Needs};

const RESOURCES: [&str; 3] = [NVIDIA_GPU, "cpu", "memory"];
/// So many pods that they limit nothing, for a queue and for a Node.
const QUEUE_PODS: &str = "1M";
const NODE_PODS: &str = "1G";
const KUEUE: &str = "---\napiVersion: kueue.x-k8s.io/v1beta2";
const MODEL_LABEL: &str = "nvidia.com/gpu.product";
const FLAVOR_LABEL: &str = "quotum.dev/drafted-flavor";
pub(crate) const COHORT: &str = "all";
/// The flavor of the rows that name no model.
pub(crate) const DEFAULT_FLAVOR: &str = "default";

pub struct Draft {
    /// The queues and what they refer to, as commented YAML.
    pub queues: String,
    /// The Nodes that rows with a topology need, as commented YAML.
    pub nodes: Option<String>,
    /// The GPUs of all queues together, in words.
    pub total: String,
    /// Sentences about what the log does not say, and the draft assumes.
    pub caveats: Vec<String>,
}

/// A flavor, and the sum of the quotas in it.
struct Flavor {
    name: String,
    labels: BTreeMap<&'static str, String>,
    total: Amounts,
}

/// Drafts queues that can run every row of a trace.
pub fn draft_queues(trace: &Trace) -> Draft {
    let needs = Needs::of(trace);
    let levels = topology_levels(trace);
    let flavors = flavors(&needs, levels.is_some());
    let covered: Vec<_> =
        (0..3).filter(|at| *at == 0 || flavors.iter().any(|it| it.total[*at] > 0)).collect();
    // A job gets a topology through a flavor, and a flavor only for a resource that it asks for.
    let covers_pods = trace.demands.iter().any(|it| it.topology.is_some() && it.milli_gpus == 0);
    let total = total_in_words(&flavors);
    let mut text = format!(
        "# Drafted from a job log. Each team owns what it asks for during 80% of the time that it has jobs,\n\
         # and at least its largest job. It borrows what others leave idle, and takes its own back by evicting.\n\
         # Together the queues have {total}.\n"
    );
    if needs.models.iter().any(Option::is_some) {
        text +=
            "# A flavor's label has the model as the log names it. Nodes may name it otherwise.\n";
    }
    let mut caveats = Vec::new();
    if let Some(levels) = &levels {
        let levels: Vec<_> = levels.iter().map(|it| json!({"nodeLabel": it})).collect();
        _ = writeln!(
            text,
            "{KUEUE}\nkind: Topology\nmetadata: {{name: default}}\nspec:\n  levels: {}",
            json!(levels)
        );
        caveats.push("The log does not say how nodes are arranged, so each flavor is one node, and no job waits for its topology.".into());
    }
    for Flavor { name, labels, .. } in &flavors {
        _ = writeln!(text, "{KUEUE}\nkind: ResourceFlavor\nmetadata: {{name: {}}}", json!(name));
        if !labels.is_empty() {
            let topology = if levels.is_some() { "  topologyName: default\n" } else { "" };
            _ = write!(text, "spec:\n  nodeLabels: {}\n{topology}", json!(labels));
        }
    }
    let classes: BTreeSet<_> = trace.priority_classes.iter().collect();
    for name in &classes {
        _ = writeln!(
            text,
            "{KUEUE}\nkind: WorkloadPriorityClass\nmetadata: {{name: {}}}\nvalue: 0 # The log gives no value.",
            json!(name)
        );
    }
    if !classes.is_empty() {
        let names: Vec<_> = classes.into_iter().map(String::as_str).collect();
        caveats.push(format!(
            "The log gives no values for its priority classes, so they all have 0: {}.",
            names.join(", ")
        ));
    }
    for (name, Team { namespace, local, queue }) in teams(trace, needs.quotas.keys().copied()) {
        let resources = covered
            .iter()
            .map(|it| RESOURCES[*it])
            .chain(covers_pods.then_some("pods"))
            .collect::<Vec<_>>()
            .join(", ");
        let (name, namespace, local) = (json!(name), json!(namespace), json!(local));
        _ = write!(
            text,
            "{KUEUE}\nkind: ClusterQueue\nmetadata: {{name: {name}}}\nspec:\n  cohortName: {COHORT}\n  \
             namespaceSelector:\n    matchLabels: {{kubernetes.io/metadata.name: {namespace}}}\n  \
             preemption: {{reclaimWithinCohort: Any}}\n  \
             resourceGroups:\n    - coveredResources: [{resources}]\n      flavors:\n"
        );
        for (flavor, amounts) in &needs.quotas[&queue] {
            _ = write!(
                text,
                "        - name: {}\n          resources:\n",
                json!(flavors[*flavor].name)
            );
            for &at in &covered {
                _ = writeln!(
                    text,
                    "            - {{name: {}, nominalQuota: {}}}",
                    RESOURCES[at],
                    quantity(amounts, at)
                );
            }
            if covers_pods {
                _ = writeln!(text, "            - {{name: pods, nominalQuota: {QUEUE_PODS}}}");
            }
        }
        _ = write!(
            text,
            "{KUEUE}\nkind: LocalQueue\nmetadata: {{name: {local}, namespace: {namespace}}}\nspec: {{clusterQueue: {name}}}\n"
        );
    }
    Draft { queues: text, nodes: levels.map(|it| nodes(&flavors, &it, &covered)), total, caveats }
}

fn quantity(amounts: &Amounts, resource: usize) -> Quantity {
    match RESOURCES[resource] {
        "memory" => Quantity::binary(amounts[resource]),
        _ => Quantity::from_units(amounts[resource]),
    }
}

/// A flavor for each model, and `default` for the rows that name none.
fn flavors(needs: &Needs, has_topology: bool) -> Vec<Flavor> {
    let mut taken = BTreeSet::new();
    let flavors = needs.models.iter().enumerate().map(|(index, model)| {
        let name = unused(model.map_or(DEFAULT_FLAVOR.into(), namespace_name), |it| {
            taken.insert(it.to_owned())
        });
        let mut labels: BTreeMap<_, _> =
            model.iter().map(|it| (MODEL_LABEL, it.to_string())).collect();
        if has_topology && labels.is_empty() {
            labels.insert(FLAVOR_LABEL, name.clone());
        }
        let quotas = needs.quotas.values().filter_map(|it| it.get(&index));
        Flavor { name, labels, total: [0, 1, 2].map(|at| quotas.clone().map(|it| it[at]).sum()) }
    });
    flavors.collect()
}

fn total_in_words(flavors: &[Flavor]) -> String {
    let total = counted(flavors.iter().map(|it| it.total[0]).sum::<i128>() as u64, "GPU");
    let each = flavors
        .iter()
        .filter(|it| it.total[0] > 0)
        .map(|it| format!("{} {}", it.total[0], it.name));
    match flavors.iter().any(|it| it.labels.contains_key(MODEL_LABEL) && it.total[0] > 0) {
        true => format!("{total} ({})", each.collect::<Vec<_>>().join(", ")),
        false => total,
    }
}

struct Team {
    /// An index into the queues of the trace.
    queue: u32,
    namespace: String,
    local: String,
}

/// The name of the ClusterQueue that is drafted for each queue that rows name, by the trace's index of that.
pub(crate) fn queue_names(trace: &Trace) -> BTreeMap<u32, String> {
    let queues: BTreeSet<_> = trace.rows.iter().map(|it| it.queue).collect();
    teams(trace, queues.into_iter()).into_iter().map(|(name, team)| (team.queue, name)).collect()
}

/// The teams by the names of their ClusterQueues. A name that the log gives is kept, and one that is made up avoids it.
fn teams(trace: &Trace, queues: impl Iterator<Item = u32>) -> BTreeMap<String, Team> {
    let mut queues: Vec<_> = queues.map(|it| (&trace.queues[it as usize], it)).collect();
    queues.sort();
    let mut locals: BTreeSet<_> = (queues.iter())
        .filter_map(|(queue, _)| match queue {
            QueueRef::Local { namespace, name } => Some((namespace.clone(), name.clone())),
            QueueRef::Cluster(_) => None,
        })
        .collect();
    let mut teams = BTreeMap::new();
    for (reference, queue) in queues {
        let (name, namespace, local) = match reference {
            QueueRef::Cluster(name) => {
                let namespace = namespace_name(name);
                let local =
                    unused("default".into(), |it| locals.insert((namespace.clone(), it.into())));
                (name.clone(), namespace, local)
            }
            QueueRef::Local { namespace, name } => {
                let joined = object_name(&format!("{namespace}-{name}"));
                (unused(joined, |it| !teams.contains_key(it)), namespace.clone(), name.clone())
            }
        };
        teams.insert(name, Team { queue, namespace, local });
    }
    teams
}

/// The name, or else the first of `name-2`, `name-3` and so on that `claim` accepts.
fn unused(name: String, mut claim: impl FnMut(&str) -> bool) -> String {
    let numbered = (2..).map(|it| format!("{name}-{it}"));
    [name.clone()].into_iter().chain(numbered).find(|it| claim(it)).unwrap_or_default()
}

/// The levels that rows name, above that of the node. Absent if no row asks for a topology.
fn topology_levels(trace: &Trace) -> Option<Vec<&str>> {
    let requests: BTreeSet<_> =
        trace.demands.iter().filter_map(|it| it.topology.as_deref()).collect();
    let levels =
        requests.iter().filter(|it| **it != "unconstrained").filter_map(|it| it.rsplit(':').next());
    let levels: BTreeSet<_> =
        levels.filter(|it| ![HOSTNAME_LABEL, "hostname"].contains(it)).collect();
    (!requests.is_empty()).then(|| levels.into_iter().chain([HOSTNAME_LABEL]).collect())
}

fn nodes(flavors: &[Flavor], levels: &[&str], covered: &[usize]) -> String {
    let mut text = String::from(
        "# For simulations only. Jobs in the log ask for a topology, and the log does not say how nodes are\n\
         # arranged, so each flavor is one Node. Replace these with your own: kubectl get nodes -o yaml\n",
    );
    for (index, flavor) in flavors.iter().enumerate() {
        let name = format!("node-{}", index + 1);
        let own = flavor.labels.iter().map(|(key, value)| (*key, value));
        let labels: BTreeMap<_, _> = levels.iter().map(|it| (*it, &name)).chain(own).collect();
        let amounts =
            covered.iter().map(|at| (RESOURCES[*at], quantity(&flavor.total, *at).to_string()));
        let allocatable: BTreeMap<_, _> = amounts.chain([("pods", NODE_PODS.into())]).collect();
        _ = write!(
            text,
            "---\napiVersion: v1\nkind: Node\nmetadata:\n  name: {name}\n  labels: {}\nstatus:\n  allocatable: {}\n",
            json!(labels),
            json!(allocatable)
        );
    }
    text
}
