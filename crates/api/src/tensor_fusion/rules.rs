//! What a GPU pod is given and refused when it is created or changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::annotations::{AMOUNTS, Annotations};
use super::ask::SIDES;
use super::devices::{SHARED, sharers};
use super::names::{ASKING, COMPONENT, ENABLED, FIXED_AT_START, GATE, PARTITION};
use super::{
    Ask, Claim, Device, Gpu, GpuModel, Malformed, Measure, Models, ProfileSpec, QuotaSpec, Usage,
    opts_in,
};
use crate::jobs::{append, child, entry};
use crate::kueue::names::annotations::WORKLOAD;
use crate::meta::{annotation, label};
use crate::{FieldPath, Problem};

/// What is in force of one quota.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    pub spec: QuotaSpec,
    /// The claims, by the pod's UID.
    pub claims: BTreeMap<String, Claim>,
}

/// All that it takes to judge one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub models: Arc<Models>,
    /// What a GPU counts as until its model is known.
    pub largest: Gpu,
    /// The models that Nodes have.
    pub on_nodes: BTreeSet<Arc<str>>,
    /// The quotas, by namespace and name. A namespace without a quota has no entry.
    pub quotas: BTreeMap<Arc<str>, Arc<BTreeMap<Arc<str>, Limits>>>,
    pub profiles: Arc<BTreeMap<NamespacedName, ProfileSpec>>,
}

type NamespacedName = (Arc<str>, Arc<str>);

impl Rules {
    pub fn new(configured: &[GpuModel]) -> Self {
        let (models, (on_nodes, quotas, profiles)) =
            (Arc::new(Models::new(configured)), Default::default());
        Self { largest: Gpu::of(models.largest(), ""), models, on_nodes, quotas, profiles }
    }

    pub fn of(&self, namespace: &str) -> impl Iterator<Item = (&Arc<str>, &Limits)> + Clone {
        self.quotas.get(namespace).into_iter().flat_map(|it| it.iter())
    }

    /// What a pod that is made from a template will ask for.
    pub fn with_defaults(&self, namespace: &str, ask: Ask) -> Ask {
        let name = ask.profile.as_deref().map(|it| (namespace.into(), it.into()));
        let ask = match name.and_then(|it| self.profiles.get(&it)) {
            Some(profile) => ask.with_profile(profile),
            None => ask,
        };
        ask.with_defaults(self.of(namespace).map(|(_, it)| &it.spec))
    }

    /// What a pod that exists asks for. Its defaults are written on it, unless it has a profile.
    pub fn completed(&self, namespace: &str, ask: Ask) -> Ask {
        self.with_defaults(if ask.profile.is_some() { namespace } else { "" }, ask)
    }

    /// The largest GPU that a pod can get. `found` is the model of its node or its flavor.
    pub fn size_for(&self, ask: &Ask, found: Option<&str>) -> Gpu {
        let named = || ask.models.iter().map(|it| self.gpu(it)).reduce(Gpu::max);
        match ask.depends_on_model() {
            true => found.map(|it| self.gpu(it)).or_else(named).unwrap_or(self.largest),
            false => Gpu::default(),
        }
    }

    /// The size of a GPU model. A selector can name a model less exactly than its Nodes do, as `a100` or
    /// `Tesla-T4-SHARED`.
    pub fn gpu(&self, name: &str) -> Gpu {
        let own = |name: &str| Gpu::of(self.models.size(name).unwrap_or(self.largest.whole), name);
        if self.on_nodes.contains(name) {
            return own(name);
        }
        let nodes =
            self.on_nodes.iter().filter(|it| Models::stands_for(name, it)).map(|it| own(it));
        let lacks_sharers = Models::stands_for(SHARED, name) && sharers(name).is_none();
        nodes
            .chain((!lacks_sharers).then(|| own(name)))
            .reduce(Gpu::max)
            .unwrap_or_else(|| own(name))
    }

    /// Why a pod is not allowed at all: its profile does not exist, or it breaks a `single` limit.
    pub fn breach(&self, namespace: &str, ask: &Ask, model: &Gpu) -> Option<String> {
        if let Some(profile) = &ask.profile {
            return Some(format!("WorkloadProfile {namespace}/{profile} does not exist"));
        }
        let each = ask.of_each(model);
        self.of(namespace).find_map(|(name, Limits { spec, .. })| {
            let allows = format!("GPUResourceQuota {namespace}/{name} allows");
            let amount = Measure::ALL.into_iter().find_map(|measure| {
                let cap = spec.cap(measure).map(i128::from).filter(|cap| each[measure] > *cap)?;
                let [asked, cap] = [each[measure], cap].map(|it| measure.quantity(it));
                Some(format!(
                    "single.max.{}: the pod asks for {asked} of each GPU, and {allows} {cap}",
                    measure.limit_name()
                ))
            });
            let most = spec.single.max_gpu_count.filter(|most| ask.count() > (*most).into());
            amount.or(most.map(|most| {
                format!(
                    "single.max.gpuCount.limit: the pod asks for {} GPUs, and {allows} {most}",
                    ask.count()
                )
            }))
        })
    }

    /// A message about the first ceiling that `more` would break on top of `used`.
    pub fn shortage(&self, namespace: &str, used: Usage, more: Usage) -> Option<String> {
        Measure::ALL.into_iter().filter(|it| more[*it] > 0).find_map(|measure| {
            let (ceiling, name) = self.ceiling(namespace, measure).filter(|(it, _)| used[measure] + more[measure] > *it)?;
            let [asked, used, ceiling] = [more[measure], used[measure], ceiling].map(|it| measure.quantity(it));
            Some(format!(
                "total.max.{}: the pod asks for {asked}, with {used} in use, and GPUResourceQuota {namespace}/{name} allows {ceiling}",
                measure.limit_name()
            ))
        })
    }

    /// A namespace's lowest ceiling on a measure, and the quota that sets it.
    pub fn ceiling(&self, namespace: &str, measure: Measure) -> Option<(i128, &Arc<str>)> {
        self.of(namespace)
            .filter_map(|(name, it)| Some((it.spec.ceiling(measure)?.into(), name)))
            .min()
    }

    /// Gives a new pod its defaults and, unless it names its node, the gate.
    pub fn prepare(&self, namespace: &str, pod: &Pod, object: &mut Value) -> Result<(), Problem> {
        let Some(ask) = ask_of(pod)? else { return Ok(()) };
        // TensorFusion prefers an annotation to a profile, which may be newer than our copy.
        let takes_defaults = opts_in(&pod.metadata)
            && ask.profile.is_none()
            && label(&pod.metadata, COMPONENT).is_none();
        let ask = self.with_defaults(namespace, ask);
        // Its webhook comes after this one, and may yet make the pod smaller.
        if !opts_in(&pod.metadata) {
            self.check(namespace, pod, &ask)?;
        }
        for (key, text) in ask.annotations().filter(|_| takes_defaults) {
            let written = entry(object, "annotations", key);
            let is_nothing =
                |it: &str| it.is_empty() || it.parse().is_ok_and(crate::Quantity::is_zero);
            if written.as_str().map(str::trim).is_none_or(is_nothing) {
                *written = json!(text);
            }
        }
        if node_of(pod).is_none() {
            append(child(child(object, "spec"), "schedulingGates"), json!({"name": GATE}));
        }
        Ok(())
    }

    /// What has to be claimed before a pod is created, or changed from `old`: nothing for one that
    /// waits at the gate, or asks as before.
    pub fn claim_for(
        &self,
        namespace: &str,
        old: Option<&Pod>,
        new: &Pod,
    ) -> Result<Option<Claim>, Problem> {
        if let Some(old) = old {
            check_edit(old, new)?;
            if ASKING
                .into_iter()
                .all(|key| annotation(&old.metadata, key) == annotation(&new.metadata, key))
            {
                return Ok(None);
            }
        }
        let partition = Annotations(&new.metadata).partition().filter(|_| opts_in(&new.metadata));
        if old.is_none_or(is_gated) && partition.is_some_and(|it| Device::mig(it).is_none()) {
            let message = "does not show its size, as 1g.10gb does; leave it out";
            return Err(Problem::new(annotation_path(PARTITION), message));
        }
        let Some(ask) = ask_of(new)?.map(|it| self.completed(namespace, it)) else {
            return Ok(None);
        };
        old.map_or(Ok(()), |old| self.check_limits_are_kept(namespace, old, &ask))?;
        // A gated pod waits for a profile that is applied a moment after it.
        if ask.profile.is_none() || !is_gated(new) {
            self.check(namespace, new, &ask)?;
        }
        let (pod, node) =
            (new.metadata.name.clone().unwrap_or_default(), node_of(new).map(Into::into));
        let workload = annotation(&new.metadata, WORKLOAD).map(Into::into);
        Ok((!is_gated(new)).then_some(Claim { pod, ask, node, workload, at: 0, verdict: None }))
    }

    /// Refuses an edit that removes a limit on which a quota has a cap. A cap becomes a pod's limit only when it is
    /// created, and no limit means all of the GPU.
    fn check_limits_are_kept(&self, namespace: &str, old: &Pod, new: &Ask) -> Result<(), Problem> {
        let old = Ask::at_worst(&old.metadata, old.spec.as_ref());
        let Some(old) = old.map(|it| self.completed(namespace, it)) else { return Ok(()) };
        let is_capped = |limit| self.of(namespace).any(|(_, it)| it.spec.cap(limit).is_some());
        let mut limits = SIDES.into_iter().map(|(_, limit)| limit);
        match limits.find(|it| is_capped(*it) && new.lacks(*it) && !old.lacks(*it)) {
            Some(limit) => Err(Problem::new(
                annotation_path(AMOUNTS[limit as usize]),
                "cannot be removed, because the GPUResourceQuota has single.maxLimits for it",
            )),
            None => Ok(()),
        }
    }

    fn check(&self, namespace: &str, pod: &Pod, ask: &Ask) -> Result<(), Problem> {
        // The model of a pod that has a node is known to whoever judges its claim.
        let model = if node_of(pod).is_some() { Gpu::default() } else { self.size_for(ask, None) };
        let breach = self.breach(namespace, ask, &model);
        breach.map_or(Ok(()), |it| Err(Problem::new(FieldPath::root().key("spec"), it)))
    }
}

fn check_edit(old: &Pod, new: &Pod) -> Result<(), Problem> {
    let is_changed = |key: &&str| label(&old.metadata, key) != label(&new.metadata, key);
    let is_asking = opts_in(&old.metadata) || opts_in(&new.metadata);
    if let Some(key) = [ENABLED, COMPONENT].into_iter().find(is_changed).filter(|_| is_asking) {
        let path = FieldPath::root().key("metadata").key("labels").key(key);
        return Err(Problem::new(path, "cannot be changed"));
    }
    if is_gated(old) && !is_gated(new) {
        let path = FieldPath::root().key("spec").key("schedulingGates");
        return Err(Problem::new(path, "the gate of the GPU quota is removed by quotum only"));
    }
    // TensorFusion's scheduler adds the id of the least partition that has what a pod asks for.
    let partition = annotation(&old.metadata, PARTITION).map(|_| PARTITION);
    let mut fixed = FIXED_AT_START.into_iter().chain(partition).filter(|_| !is_gated(old));
    match fixed.find(|key| annotation(&old.metadata, key) != annotation(&new.metadata, key)) {
        Some(key) => {
            Err(Problem::new(annotation_path(key), "cannot be changed once the pod is released"))
        }
        None => Ok(()),
    }
}

fn ask_of(pod: &Pod) -> Result<Option<Ask>, Problem> {
    Ask::of(&pod.metadata, pod.spec.as_ref()).map_err(|Malformed { annotation, message }| {
        Problem::new(annotation_path(annotation), message)
    })
}

fn annotation_path(key: &str) -> FieldPath {
    FieldPath::root().key("metadata").key("annotations").key(key)
}

fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref().filter(|it| !it.is_empty())
}

fn is_gated(pod: &Pod) -> bool {
    pod.spec.iter().flat_map(|it| &it.scheduling_gates).flatten().any(|it| it.name == GATE)
}
