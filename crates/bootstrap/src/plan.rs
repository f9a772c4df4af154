//! The default objects.

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::platform::names::{AMD_GPU, MANAGED_LABEL, NVIDIA_GPU};
use quotum_api::{Kind, Quantity, Resource, Unit, accept};

use serde_json::{Value, json};

use crate::flavors::{self, common_resources, is_mig, is_vendor_device};
use crate::{Flavor, Offer, Settings, Unfit};

const MILLI: i128 = 1000;
const MEBIBYTE: i128 = MILLI << 20;

/// An object, and what a reader should know about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    pub kind: Kind,
    pub comment: String,
    pub value: Value,
}

impl Draft {
    pub fn new(kind: Kind, name: &str, spec: Value, comment: String) -> Self {
        let metadata = json!({"name": name});
        let value = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec});
        Self { kind, comment, value }
    }

    pub fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// The object with its defaults, or else why an API server would refuse it.
    pub fn as_stored(&self) -> Result<Value, String> {
        match accept(self.value.clone()) {
            Ok(accepted) => Ok(accepted.map_or_else(|| self.value.clone(), |it| it.value)),
            Err(problems) => {
                let problems: Vec<_> = problems.iter().map(ToString::to_string).collect();
                Err(format!(
                    "cannot make the {} {:?}: {}",
                    self.kind,
                    self.name(),
                    problems.join("; ")
                ))
            }
        }
    }
}

/// Something about the Nodes that a person would want to know.
#[derive(Clone, Debug, PartialEq)]
pub struct Remark {
    pub reason: &'static str,
    pub message: String,
}

/// A ClusterQueue's part of every flavor.
pub struct Queue {
    pub name: String,
    /// The team's weight. Absent without teams.
    weight: Option<u32>,
    pub flavors: Vec<Flavor>,
}

#[derive(Clone)]
pub struct Plan {
    pub settings: Settings,
    pub flavors: Vec<Flavor>,
    /// How many Nodes can take work, and so count towards quota.
    pub nodes: usize,
    pub left_out: BTreeMap<Unfit, usize>,
    has_uncovered_mig: bool,
}

impl Plan {
    pub fn new<'a>(offers: impl IntoIterator<Item = Offer<'a>>, settings: &Settings) -> Self {
        let (mut fit, mut left_out) = (Vec::new(), BTreeMap::new());
        for offer in offers {
            match offer.machine.unfit(settings) {
                Some(why) => *left_out.entry(why).or_default() += 1,
                None => fit.push(offer),
            }
        }
        let has_mig = |it: &Offer| it.machine.allocatable.keys().any(|it| is_mig(it));
        Self {
            has_uncovered_mig: !settings.mig && fit.iter().any(has_mig),
            flavors: flavors::sort(&fit, settings),
            nodes: fit.len(),
            settings: settings.clone(),
            left_out,
        }
    }

    /// A sentence that says how many Nodes can take work, and why others cannot.
    pub fn census(&self) -> String {
        let all = self.nodes + self.left_out.values().sum::<usize>();
        let others: Vec<_> =
            self.left_out.iter().map(|(why, count)| format!("{count} {why}")).collect();
        let others =
            if others.is_empty() { String::new() } else { format!(" ({})", others.join(", ")) };
        format!("Nodes that can take work: {} of {all}{others}", self.nodes)
    }

    /// The remarks about the Nodes, the most serious first.
    pub fn remarks(&self) -> Vec<Remark> {
        let has_gpus = self.flavors.iter().any(Flavor::has_gpus);
        let is_unnamed = self.flavors.iter().any(|it| it.has_gpus() && !it.has_model());
        let all = [
            (self.nodes == 0, "NoNodes", "no Node can take work, so every quota is 0".into()),
            (
                self.nodes > 0 && !has_gpus,
                "NoGPUs",
                format!("no Node that can take work offers {NVIDIA_GPU} or {AMD_GPU}, so there is no GPU quota"),
            ),
            (
                self.has_uncovered_mig,
                "MIGNotCovered",
                "some Nodes offer MIG devices, which get quota only with the option mig".into(),
            ),
            (
                is_unnamed && (self.settings.by_model || self.settings.topology),
                "UnknownModel",
                "some GPU Nodes have no label that names their model, so they share their vendor's flavor".into(),
            ),
        ];
        let given = all.into_iter().filter(|(holds, ..)| *holds);
        given.map(|(_, reason, message)| Remark { reason, message }).collect()
    }

    pub fn queues(&self) -> Vec<Queue> {
        let Settings { teams, cluster_queue, .. } = &self.settings;
        if teams.is_empty() {
            return vec![Queue {
                name: cluster_queue.clone(),
                weight: None,
                flavors: self.flavors.clone(),
            }];
        }
        let queue = |(name, weight): (&str, u32)| Queue {
            name: name.into(),
            weight: Some(weight),
            flavors: self.flavors.clone(),
        };
        let mut queues: Vec<_> = teams.iter().map(queue).collect();
        for (index, flavor) in self.flavors.iter().enumerate() {
            for (resource, amount) in &flavor.amounts {
                let unit = if is_in_bytes(resource) { MEBIBYTE } else { MILLI };
                for (queue, share) in queues.iter_mut().zip(teams.split(*amount, unit)) {
                    queue.flavors[index].amounts.insert(resource.clone(), share);
                }
            }
        }
        queues
    }

    /// The drafts of the Topologies and ResourceFlavors.
    pub fn hardware(&self) -> Vec<Draft> {
        let topologies: BTreeMap<_, _> =
            self.flavors.iter().filter_map(|it| Some((it.topology()?, &it.levels))).collect();
        let topologies = topologies.into_iter().map(|(name, levels)| {
            let levels: Vec<_> = levels.iter().map(|(key, _)| json!({"nodeLabel": key})).collect();
            let comment = "How the Nodes are grouped, from the widest level to the narrowest.";
            Draft::new(Kind::Topology, &name, json!({"levels": levels}), comment.into())
        });
        topologies.chain(self.flavors.iter().map(|it| self.flavor(it))).collect()
    }

    /// The drafts of the ClusterQueues, after that of their Cohort. They offer only the flavors for which
    /// `is_available` is true.
    pub fn quotas(&self, is_available: impl Fn(&str) -> bool) -> Vec<Draft> {
        let cohort = &self.settings.cluster_queue;
        let mut drafts = Vec::new();
        if !self.settings.teams.is_empty() {
            let comment = "The teams lend each other what they do not use.";
            drafts.push(Draft::new(Kind::Cohort, cohort, json!({}), comment.into()));
        }
        let whole: u64 = self.settings.teams.iter().map(|(_, it)| u64::from(it)).sum();
        for Queue { name, weight, mut flavors } in self.queues() {
            flavors.retain(|it| is_available(&it.name));
            let groups = flavors.chunk_by(|a, b| a.group == b.group);
            let mut spec = json!({
                "namespaceSelector": {"matchLabels": {MANAGED_LABEL: "true"}},
                "resourceGroups": groups.map(|it| self.resource_group(it)).collect::<Value>(),
            });
            let mut comment =
                format!("All that the Nodes offer, for namespaces labelled {MANAGED_LABEL}=true.");
            if let Some(weight) = weight {
                spec["cohortName"] = json!(cohort);
                spec["fairSharing"] = json!({"weight": weight.to_string()});
                spec["preemption"] = json!({"reclaimWithinCohort": "Any"});
                comment = format!(
                    "{weight}/{whole} of each flavor. It borrows what is idle, and takes back what it has lent."
                );
            }
            drafts.push(Draft::new(Kind::ClusterQueue, &name, spec, comment));
        }
        drafts
    }

    pub fn local_queue(&self, namespace: &str, cluster_queue: &str) -> Draft {
        let name = &self.settings.local_queue;
        let comment = format!("Where the jobs of {namespace} wait.");
        let mut draft =
            Draft::new(Kind::LocalQueue, name, json!({"clusterQueue": cluster_queue}), comment);
        draft.value["metadata"]["namespace"] = json!(namespace);
        draft
    }

    /// Refuses names that no API server would take, before anything is made.
    pub fn check(&self) -> Result<(), String> {
        let local = self.local_queue("default", &self.settings.cluster_queue);
        let mut all = self.hardware().into_iter().chain(self.quotas(|_| true)).chain([local]);
        all.try_for_each(|it| it.as_stored().map(drop))
    }

    /// A flavor's amount of a resource, as it is written in a ClusterQueue.
    pub fn quantity(flavor: &Flavor, resource: &str) -> Quantity {
        match flavor.amounts.get(resource).copied().unwrap_or(0) {
            amount if is_in_bytes(resource) => Quantity::binary(amount / MILLI),
            amount => Quantity::from_milli(amount),
        }
    }

    /// The resources that a group of flavors covers, in order.
    pub fn covered<'a>(&'a self, group: &'a [Flavor]) -> Vec<&'a str> {
        let is_first = group.first().is_some_and(|it| it.group == 0);
        let common = common_resources(&self.settings).into_iter().filter(|_| is_first);
        let all = group.iter().flat_map(|it| it.amounts.keys()).map(String::as_str);
        common.chain(all.filter(|it| is_vendor_device(it)).collect::<BTreeSet<_>>()).collect()
    }

    fn resource_group(&self, group: &[Flavor]) -> Value {
        let covered = self.covered(group);
        let flavors = group.iter().map(|flavor| {
            let quota = |it: &&str| json!({"name": it, "nominalQuota": Self::quantity(flavor, it).to_string()});
            json!({"name": flavor.name, "resources": covered.iter().map(quota).collect::<Value>()})
        });
        json!({"coveredResources": covered, "flavors": flavors.collect::<Value>()})
    }

    fn flavor(&self, flavor: &Flavor) -> Draft {
        let mut tolerations = Vec::new();
        let any_value = |key: &str| json!({"key": key, "operator": "Exists"});
        let own = flavor.tolerated.iter().map(|taint| match &*taint.key {
            NVIDIA_GPU | AMD_GPU => any_value(&taint.key),
            key => json!({"key": key, "operator": "Equal", "value": taint.value}),
        });
        for toleration in own.chain(self.settings.tolerate.iter().map(|it| any_value(it))) {
            if !tolerations.contains(&toleration) {
                tolerations.push(toleration);
            }
        }
        let mut spec = json!({});
        if let Some((key, value)) = &flavor.label {
            spec["nodeLabels"] = json!({key: value});
        }
        if !tolerations.is_empty() {
            spec["tolerations"] = tolerations.into();
        }
        if let Some(name) = flavor.topology() {
            spec["topologyName"] = name.into();
        }
        let offered = self.covered(std::slice::from_ref(flavor)).join(", ");
        let nodes = if flavor.nodes == 1 { "Node" } else { "Nodes" };
        let comment = format!("{offered} of {} {nodes}.", flavor.nodes);
        Draft::new(Kind::ResourceFlavor, &flavor.name, spec, comment)
    }
}

fn is_in_bytes(resource: &str) -> bool {
    Resource::of(resource).unit == Unit::Byte
}
