//! Finds the flavors for the GPU models that jobs ran on.
//!
//! Such a model is a record and no request, so a job whose queue cannot give it that model runs on another.

use foldhash::HashMap;
use quotum_api::tensor_fusion::{Models, model_in};
use quotum_api::{Kind, Quantity, Resource};
use serde_json::Value;

use super::demands::Demands;
use super::notes::{Note, Notes};
use super::{Demand, QueueRef, Trace};
use crate::source::Location;
use crate::{Manifest, Scenario};

/// The manifests that say which GPUs a queue has, those of a change included.
pub(super) struct Flavors<'s>(HashMap<(Kind, &'s str), Vec<&'s Value>>);

impl<'s> Flavors<'s> {
    pub fn of(scenario: &'s Scenario) -> Self {
        let mut objects = HashMap::<_, Vec<_>>::default();
        for Manifest { kind, value, .. } in scenario.manifests.iter().chain(&scenario.change) {
            objects.entry((*kind, text(&value["metadata"]["name"]))).or_default().push(value);
        }
        Self(objects)
    }

    /// Gives each of these rows the names by which its queue's flavors know its model, or else no model.
    pub fn match_models<'a>(
        &self,
        rows: &[(usize, Location<'a>)],
        trace: &mut Trace,
        demands: &mut Demands,
        notes: &mut Notes<'a>,
    ) {
        let mut known = HashMap::<_, (u32, Option<Note>)>::default();
        for &(row, at) in rows {
            let row = &mut trace.rows[row];
            let (demand, note) = known.entry((row.queue, row.demand)).or_insert_with(|| {
                let demand = demands.all[row.demand as usize].clone();
                let gpu_model = self.names_for(&trace.queues[row.queue as usize], &demand);
                let note = demand.gpu_model.as_ref().filter(|_| gpu_model.is_none()).map(|model| {
                    Note::worded(
                        format!("jobs that ran on `{model}`, of which their queue has none or too few, take any flavor and count as its model"),
                        "name the model in a flavor's name or node labels, or disregard models with `--column gpu_model==`",
                    )
                });
                (demands.index(Demand { gpu_model, ..demand }), note)
            });
            row.demand = *demand;
            note.iter().for_each(|it| notes.add(it.clone(), at));
        }
    }

    /// The names of the flavors that can run a demand, if the queue has one at all times.
    fn names_for(&self, queue: &QueueRef, demand: &Demand) -> Option<String> {
        let queues: Vec<_> = match queue {
            QueueRef::Cluster(name) => vec![&**name],
            QueueRef::Local { namespace, name } => (self.named(Kind::LocalQueue, name))
                .filter(|it| it["metadata"]["namespace"] == **namespace)
                .map(|it| text(&it["spec"]["clusterQueue"]))
                .collect(),
        };
        let mut names = Vec::new();
        for queue in queues.into_iter().flat_map(|name| self.named(Kind::ClusterQueue, name)) {
            let found = names.len();
            for (flavor, quota) in gpu_quotas(queue) {
                if self.most_gpus(queue, flavor, quota) >= i128::from(demand.milli_gpus) {
                    let models = demand.gpu_model.as_deref()?.split('|');
                    names.extend(models.filter_map(|model| self.name_with(flavor, model)));
                }
            }
            (names.len() > found).then_some(())?;
        }
        names.sort_unstable();
        names.dedup();
        (!names.is_empty()).then(|| names.join("|"))
    }

    /// The label or name by which a flavor is of a model: `NVIDIA-H100-80GB-HBM3` for `h100`.
    fn name_with(&self, flavor: &'s str, model: &str) -> Option<&'s str> {
        let labels = &self.named(Kind::ResourceFlavor, flavor).last()?["spec"]["nodeLabels"];
        let product = serde_json::from_value(labels.clone()).ok().and_then(|it| model_in(&it));
        let product = product.unwrap_or_default();
        // A slice of a GPU has the words of the whole one too.
        if [flavor, &product].iter().any(|it| Models::stands_for("mig", it)) {
            return None;
        }
        let values = labels.as_object().into_iter().flatten().map(|(_, it)| text(it));
        let by_product = Models::stands_for(model, &product).then_some(flavor);
        values.chain([flavor]).find(|it| Models::stands_for(model, it)).or(by_product)
    }

    /// An upper bound on the thousandths of GPUs that a queue can get of a flavor.
    fn most_gpus(&self, queue: &Value, flavor: &str, quota: &Value) -> i128 {
        let milli = |it: &Value| {
            serde_json::from_value::<Quantity>(it.clone())
                .ok()
                .map(|it| i128::from(it.ceil_milli()))
        };
        if !Resource::of(text(&quota["name"])).is_gpu() {
            return i128::MAX;
        }
        let own = milli(&quota["nominalQuota"]).unwrap_or(0);
        if text(&queue["spec"]["cohortName"]).is_empty() {
            return own;
        }
        let owners = self.0.iter().filter(|it| matches!(it.0.0, Kind::ClusterQueue | Kind::Cohort));
        let quotas = owners.filter_map(|(_, versions)| {
            let quotas = versions.iter().flat_map(|it| gpu_quotas(it)).filter(|it| it.0 == flavor);
            quotas.filter_map(|(_, it)| milli(&it["nominalQuota"])).max()
        });
        quotas.sum::<i128>().min(milli(&quota["borrowingLimit"]).map_or(i128::MAX, |it| own + it))
    }

    fn named(&self, kind: Kind, name: &str) -> impl Iterator<Item = &'s Value> + use<'s> {
        self.0.get(&(kind, name)).cloned().into_iter().flatten()
    }
}

/// The name of each flavor in which a queue or a cohort has GPUs or parts of them, and that quota.
fn gpu_quotas(owner: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let flavors = items(&owner["spec"]["resourceGroups"]).flat_map(|it| items(&it["flavors"]));
    let quotas =
        flavors.flat_map(|it| items(&it["resources"]).map(|quota| (text(&it["name"]), quota)));
    quotas.filter(|(_, quota)| {
        let resource = Resource::of(text(&quota["name"]));
        resource.is_gpu() || resource.is_fraction()
    })
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
