//! The pods that a Workload's reservation has room for, and whether a given pod is one of them.

use quotum_api::kueue::names::conditions::QUOTA_RESERVED;
use quotum_api::tensor_fusion::Ask;
use quotum_api::tensor_fusion::names::{TFLOPS, VRAM};
use quotum_engine::{Labels, QueueId};
use quotum_pods::{PodResources, ResourceList, is_accelerator};
use quotum_reconcile::Name;

use super::pod::PodSize;
use crate::to_quantity;
use crate::view::View;
use crate::workloads::{PodSetDigest, WorkloadRecord};

/// The slots of one pod set: how many pods it pays for, and what it pays for each.
pub(super) struct PodSetSlots {
    pub name: String,
    pub count: u32,
    pub taken: u32,
    /// What the queue is charged for each pod.
    pub paid: ResourceList,
    /// The template's own charge, which can have resources that the queue does not count.
    template: ResourceList,
    accelerators: ResourceList,
    pub gpus: Option<Ask>,
    claims_devices: bool,
    /// The pod set's queue counts fractions of GPUs, and the pod set was given no flavor for them.
    refuses_fractions: bool,
    /// The node labels of the pod set's flavors.
    node_labels: Labels,
}

impl PodSetSlots {
    /// Why a pod does not belong in this pod set, if it does not. More CPU or memory is no reason, since webhooks add
    /// containers: that is charged instead.
    pub fn mismatch(&self, pod: &PodSize) -> Option<String> {
        if pod.claims_devices && !self.claims_devices {
            return Some(format!("it claims devices, and pod set {} has none", self.name));
        }
        if pod.gpus.is_some() && self.refuses_fractions {
            return Some(format!("it asks for GPUs, and pod set {} has none", self.name));
        }
        pod.accelerators.iter().find_map(|(name, asked)| {
            let most =
                self.paid.get(name).max(self.accelerators.get(name)).copied().unwrap_or_default();
            (*asked > most).then(|| {
                format!(
                    "it takes {asked} of {name}, and pod set {} has {most} for each pod",
                    self.name
                )
            })
        })
    }

    /// Whether a pod asks of GPUs what the template does. A start may add its flavor's model.
    pub fn has_ask_of(&self, pod: &PodSize) -> bool {
        let on_any_model = |ask: &Option<Ask>| ask.clone().map(Ask::on_any_model);
        on_any_model(&self.gpus) == on_any_model(&pod.gpus)
    }

    /// Whether any of these amounts is more than the template shows.
    pub fn is_exceeded_by(&self, amounts: &ResourceList) -> bool {
        amounts.iter().any(|(name, amount)| Some(amount) > self.template.get(name))
    }

    fn other_flavor(&self, pod: &PodSize) -> Option<String> {
        if !pod.has_accelerators() {
            return None;
        }
        let mut labels = self.node_labels.iter();
        let (key, value) =
            labels.find(|(key, value)| pod.node_selector.get(*key) != Some(value))?;
        Some(format!("its node selector lacks {key}={value}, which is the flavor that is paid for"))
    }

    fn objection(&self, pod: &PodSize) -> Option<String> {
        self.mismatch(pod).or_else(|| self.other_flavor(pod)).or_else(|| {
            (self.taken >= self.count).then(|| {
                format!(
                    "pod set {} has quota for {}, and that many pods are running or still stopping",
                    self.name, self.count
                )
            })
        })
    }
}

pub(super) struct Slots(pub Vec<PodSetSlots>);

impl Slots {
    /// The index of the pod set that has room for a pod. A pod that names none goes where it fits most closely.
    pub fn find(&self, pod_set: Option<&str>, pod: &PodSize) -> Result<usize, String> {
        if let Some(index) = self.0.iter().position(|it| Some(&*it.name) == pod_set) {
            return self.0[index].objection(pod).map_or(Ok(index), Err);
        }
        let open = self.0.iter().enumerate().filter(|(_, it)| it.objection(pod).is_none());
        let closest = open.min_by_key(|(_, set)| {
            let differs = |name: &&String| {
                set.template.get(*name).filter(|it| !it.is_zero()) != pod.charge.get(*name)
            };
            let differences = set.template.keys().chain(pod.charge.keys()).filter(differs);
            (differences.clone().filter(|it| is_accelerator(it)).count(), differences.count())
        });
        closest
            .map(|(index, _)| index)
            .ok_or_else(|| self.0.iter().rev().find_map(|it| it.objection(pod)).unwrap_or_default())
    }
}

/// The slots of each pod set, if the Workload holds quota that pods may run on. Another controller starts the pods of a
/// Workload that has no job, perhaps before we have seen its admission.
pub(super) fn slots(view: View, name: &Name) -> Option<Slots> {
    let record = view.workloads.get(name)?;
    if !record.is_admitted() && record.spec.has_job() {
        return None;
    }
    let namespaces = view.catalog.namespaces();
    let limits = namespaces.limits_in(&name.namespace);
    let mut sets = Vec::with_capacity(record.spec.pod_sets.len());
    for (index, set) in record.spec.pod_sets.iter().enumerate() {
        let template = namespaces.with_defaults(&set.needs.resources, &limits);
        sets.push(pod_set_slots(view, record, index, set, &template)?);
    }
    Some(Slots(sets))
}

fn pod_set_slots(
    view: View,
    record: &WorkloadRecord,
    index: usize,
    set: &PodSetDigest,
    template: &PodResources,
) -> Option<PodSetSlots> {
    let admission = &view.capacity().workload(record.id?)?.quota_reservation()?.admission;
    let mut assignments = record.reservation().into_iter().flat_map(|it| &it.pod_set_assignments);
    let index = assignments.position(|it| it.name == set.name).unwrap_or(index);
    let count = admission.counts.get(index).copied().unwrap_or(0);
    let (mut paid, mut node_labels) = (ResourceList::new(), Labels::new());
    for grant in admission.grants.iter().filter(|it| it.pod_set == index && count > 0) {
        let resource = view.capacity().resource_name(grant.flavor_resource.resource);
        paid.insert(resource.into(), to_quantity(resource, grant.amount / count));
        let flavor = view.capacity().flavor_name(grant.flavor_resource.flavor);
        // A flavor that was charged after the start is in no node selector.
        let was_assigned =
            record.assignment(&set.name).is_some_and(|it| it.flavors.contains_key(resource));
        if was_assigned && has_labels_of_admission(view, flavor, record) {
            node_labels
                .extend(view.capacity().flavor_spec(grant.flavor_resource.flavor).labels.clone());
        }
    }
    Some(PodSetSlots {
        refuses_fractions: set.needs.resources.gpus.is_none()
            && counts_fractions(view, admission.queue),
        name: set.name.clone(),
        count,
        taken: 0,
        paid,
        template: template.charge(&view.configuration().resources),
        accelerators: template.accelerators(&view.configuration().resources),
        gpus: set.needs.gpus(),
        claims_devices: set.needs.claims_devices,
        node_labels,
    })
}

pub(super) fn covers(view: View, queue: QueueId, resource: &str) -> bool {
    let mut covered = view.capacity().queue_spec(queue).groups.iter().flat_map(|it| &it.resources);
    covered.any(|it| view.capacity().resource_name(*it) == resource)
}

pub(super) fn counts_fractions(view: View, queue: QueueId) -> bool {
    [TFLOPS, VRAM].iter().any(|it| covers(view, queue, it))
}

/// Whether a flavor still has the node labels that it had at a Workload's admission. A flavor can be edited while its
/// jobs run, and their templates keep the old labels.
fn has_labels_of_admission(view: View, flavor: &str, record: &WorkloadRecord) -> bool {
    let since = view.catalog.quotas().references().flavor(flavor).map(|it| &it.labelled_since);
    let reserved = record.true_condition(QUOTA_RESERVED).map(|it| &it.last_transition_time.0);
    record.spec.has_job() && since.is_some() && since <= reserved
}
