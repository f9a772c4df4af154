//! What a GPU pod is given and refused when it is created or changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::names::{ASKING, DEDICATED_GPU, ENABLED, GATE, GPU_MODEL};
use super::{Ask, Claim, GpuModel, Malformed, Measure, Models, QuotaSpec, Size, Usage, opts_in};
use crate::jobs::{append, child, entry};
use crate::meta::annotation;
use crate::{FieldPath, Problem};

/// What is in force of one quota.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    pub spec: QuotaSpec,
    /// By the pod's UID.
    pub claims: BTreeMap<String, Claim>,
}

/// All that it takes to judge one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub models: Arc<Models>,
    /// What a GPU of an unknown model counts as.
    pub largest: Size,
    /// By namespace and name. No namespace is here without one.
    pub quotas: BTreeMap<Arc<str>, Arc<BTreeMap<Arc<str>, Limits>>>,
}

impl Rules {
    pub fn new(configured: &[GpuModel]) -> Self {
        let models = Arc::new(Models::new(configured));
        Self { largest: models.largest(), models, quotas: BTreeMap::new() }
    }

    pub fn of(&self, namespace: &str) -> impl Iterator<Item = (&Arc<str>, &Limits)> + Clone {
        self.quotas.get(namespace).into_iter().flat_map(|it| it.iter())
    }

    pub fn with_defaults(&self, namespace: &str, ask: Ask) -> Ask {
        ask.with_defaults(self.of(namespace).map(|(_, it)| &it.spec))
    }

    /// The largest GPU that it can get. `found` is the model of its node or its flavor.
    pub fn size_for(&self, ask: &Ask, found: Option<&str>) -> Size {
        let size = |name: &str| self.models.size(name).unwrap_or(self.largest);
        let named = || ask.models.iter().map(|it| size(it)).reduce(Size::max);
        match ask.depends_on_model() {
            true => found.map(size).or_else(named).unwrap_or(self.largest),
            false => Size::default(),
        }
    }

    /// The first `single` limit that it breaks.
    pub fn breach(&self, namespace: &str, ask: &Ask, model: Size) -> Option<String> {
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
            let most = spec.single.max_gpu_count.filter(|most| ask.count > (*most).into());
            amount.or(most.map(|most| {
                format!(
                    "single.max.gpuCount.limit: the pod asks for {} GPUs, and {allows} {most}",
                    ask.count
                )
            }))
        })
    }

    /// The first ceiling that `more` would break on top of `used`.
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

    /// The lowest, and the quota that sets it.
    pub fn ceiling(&self, namespace: &str, measure: Measure) -> Option<(i128, &Arc<str>)> {
        self.of(namespace)
            .filter_map(|(name, it)| Some((it.spec.ceiling(measure)?.into(), name)))
            .min()
    }

    /// Gives a new pod its defaults and, unless it names its node, the gate.
    pub fn prepare(&self, namespace: &str, pod: &Pod, object: &mut Value) -> Result<(), Problem> {
        let Some(ask) = self.judge(namespace, pod, true)? else { return Ok(()) };
        for (key, text) in ask.annotations().filter(|_| opts_in(&pod.metadata)) {
            let written = entry(object, "annotations", key);
            if written.as_str().is_none_or(|it| it.parse().is_ok_and(crate::Quantity::is_zero)) {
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
        let frozen = |path: FieldPath, message| Err(Problem::new(path, message));
        if old.is_some_and(|old| opts_in(&old.metadata) != opts_in(&new.metadata)) {
            return frozen(
                FieldPath::root().key("metadata").key("labels").key(ENABLED),
                "cannot be changed",
            );
        }
        if old.is_some_and(is_gated) && !is_gated(new) {
            return frozen(
                FieldPath::root().key("spec").key("schedulingGates"),
                "the gate of the GPU quota is removed by quotum only",
            );
        }
        let is_kept =
            |old: &Pod, key| annotation(&old.metadata, key) == annotation(&new.metadata, key);
        if old.is_some_and(|old| ASKING.into_iter().all(|key| is_kept(old, key))) {
            return Ok(None);
        }
        let ask = self.judge(namespace, new, false)?.filter(|_| !is_gated(new));
        let (pod, node) =
            (new.metadata.name.clone().unwrap_or_default(), node_of(new).map(Into::into));
        Ok(ask.map(|ask| Claim { pod, ask, node, at: 0, verdict: None }))
    }

    fn judge(
        &self,
        namespace: &str,
        pod: &Pod,
        takes_defaults: bool,
    ) -> Result<Option<Ask>, Problem> {
        let annotation = |key: &str| FieldPath::root().key("metadata").key("annotations").key(key);
        let ask = Ask::of(&pod.metadata, pod.spec.as_ref()).map_err(
            |Malformed { annotation: key, message }| Problem::new(annotation(key), message),
        )?;
        let Some(ask) = ask else { return Ok(None) };
        let ask = self.with_defaults(if takes_defaults { namespace } else { "" }, ask);
        let is_dedicated = pod
            .metadata
            .annotations
            .iter()
            .any(|it| it.get(DEDICATED_GPU).is_some_and(|it| it == "true"));
        if let Some(model) =
            ask.models.iter().find(|it| is_dedicated && self.models.size(it).is_none())
        {
            return Err(Problem::new(
                annotation(GPU_MODEL),
                format!("{model:?} is not a known model"),
            ));
        }
        // The model of a pod that has a node is known to whoever judges its claim.
        let model =
            if node_of(pod).is_some() { Size::default() } else { self.size_for(&ask, None) };
        match self.breach(namespace, &ask, model) {
            Some(breach) => Err(Problem::new(FieldPath::root().key("spec"), breach)),
            None => Ok(Some(ask)),
        }
    }
}

fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref().filter(|it| !it.is_empty())
}

fn is_gated(pod: &Pod) -> bool {
    pod.spec.iter().flat_map(|it| &it.scheduling_gates).flatten().any(|it| it.name == GATE)
}
