//! Pods that take more than their template shows, as when a webhook adds a container.
//!
//! The pod set is charged their real size. If the queue has no room for that, the Workload is
//! evicted and waits again at that size.

use jiff::SignedDuration;
use quotum_api::Kind;
use quotum_api::tensor_fusion::model_in;
use quotum_engine::Admission;

use super::pod::PodSize;
use super::slots::PodSetSlots;
use crate::pods::ResourceList;
use crate::workloads::Eviction;
use crate::{Control, Name, to_amount};

/// How often a gated pod that is too large looks for room again.
const RETRY: SignedDuration = SignedDuration::from_secs(60);

impl Control {
    /// What a pod takes of each resource that its queue covers and is charged less of.
    pub(super) fn uncharged(
        &self,
        workload: &Name,
        set: &PodSetSlots,
        name: &Name,
        pod: &PodSize,
    ) -> ResourceList {
        let Some(admission) =
            self.standing(workload).and_then(|it| it.quota_reservation()).map(|it| &it.admission)
        else {
            return ResourceList::new();
        };
        let mut taken = pod.charge.clone();
        if self.counts_fractions(admission.queue) {
            taken.extend(self.larger_fractions(admission, set, name, pod));
        }
        taken.retain(|name, amount| {
            let paid = set.paid.get(name).copied().unwrap_or_default();
            to_amount(name, *amount) > to_amount(name, paid) && self.covers(admission.queue, name)
        });
        taken
    }

    /// The TFLOPS and VRAM of a pod that may not be paid for by the price of its template.
    fn larger_fractions(
        &self,
        admission: &Admission,
        set: &PodSetSlots,
        name: &Name,
        pod: &PodSize,
    ) -> ResourceList {
        let digest = self.pod_usage.pods.get(name);
        // A profile can be raised after the admission, which counts for the pods that start later.
        let template = set.gpus.as_ref().filter(|it| it.profile.is_none());
        let has_run = digest.is_some_and(|it| !it.is_new && !it.is_gated);
        // A pod can name a smaller model than its Node has.
        let names_a_model = pod.gpus.as_ref().is_some_and(|it| !it.models.is_empty());
        let node = digest.and_then(|it| it.node.as_deref());
        let on_node = self.ceilings.model_of_node(node).filter(|_| names_a_model);
        let is_paid_for = match template {
            Some(_) => pod.gpus.as_ref() == template && on_node.is_none(),
            None => has_run && set.has_ask_of(pod),
        };
        if is_paid_for {
            return ResourceList::new();
        }
        let flavors =
            admission.grants.iter().map(|it| self.engine.flavor_spec(it.flavor_resource.flavor));
        let model = flavors.into_iter().find_map(|it| model_in(&it.labels));
        let own = self.ceilings.ask_with_profile(name).or(pod.gpus.as_ref());
        let [mut own, template] = [(own, on_node), (template, None)].map(|(ask, found)| {
            self.ceilings.fractions(&name.namespace, ask, model.as_deref().or(found))
        });
        own.retain(|name, it| Some(&*it) > template.get(name));
        own
    }

    /// Charges each pod of a pod set at least this much, whether or not the queue has room.
    pub(super) fn charge_more(&mut self, workload: &Name, set: usize, each: &ResourceList) {
        let record = self.workloads.get_mut(workload).filter(|_| !each.is_empty());
        let Some(record) = record else { return };
        if record.spec.pod_sets.get_mut(set).is_some_and(|it| it.raise_least_charge(each)) {
            record.has_unwritten_charges = true;
            self.sync_workload(workload);
            self.work_queue.mark(workload.key(Kind::Workload));
        }
    }

    /// Returns whether the queue has room. If it has none, the charge stays as it was.
    pub(super) fn try_to_charge_more(
        &mut self,
        workload: &Name,
        set: usize,
        each: &ResourceList,
    ) -> bool {
        let Some(record) = self.workloads.get(workload) else { return true };
        let id = record.id;
        let before = (record.spec.pod_sets[set].least_charge.clone(), record.has_unwritten_charges);
        self.charge_more(workload, set, each);
        let has_room = !id.is_some_and(|id| self.engine.is_over_capacity(id));
        if let Some(record) = self.workloads.get_mut(workload).filter(|_| !has_room) {
            (record.spec.pod_sets[set].least_charge, record.has_unwritten_charges) = before;
            self.sync_workload(workload);
        }
        has_room
    }

    pub(super) fn evict_as_outgrown(
        &mut self,
        workload: &Name,
        set: &PodSetSlots,
        each: ResourceList,
        how: &str,
    ) {
        let Some(record) = self.workloads.get_mut(workload) else { return };
        let later = (set.name.clone(), each);
        if !later.1.is_empty() && !record.later_charges.contains(&later) {
            record.later_charges.push(later);
        }
        if !record.is_evicted() && !record.is_doomed() {
            record.eviction = Some(Box::new(Eviction::for_larger_pods(how)));
            self.sync_workload(workload);
        }
    }

    /// Makes sure that a gated pod is paid for in full before it starts, or says why it is not.
    /// While other pods of the Workload run, it waits and they are left alone.
    pub(crate) fn pay_for_gated_pod(
        &mut self,
        name: &Name,
        workload: &Name,
        pod_set: &str,
    ) -> Result<(), String> {
        let (Some(slots), Some(pod)) = (self.slots(workload), self.pod_usage.pods.get(name)) else {
            return Ok(());
        };
        let Some(index) = slots.0.iter().position(|it| it.name == pod_set) else { return Ok(()) };
        slots.0[index].misfit(&pod.size).map_or(Ok(()), Err)?;
        let counts = self.pod_usage.of(workload);
        if counts.in_set(index) >= slots.0[index].count || counts.unpaid > 0 {
            return Err(no_room(workload));
        }
        let uncharged = self.uncharged(workload, &slots.0[index], name, &pod.size);
        if uncharged.is_empty() || self.try_to_charge_more(workload, index, &uncharged) {
            return Ok(());
        }
        let how = describe(name, &slots.0[index], &uncharged);
        if self.pod_usage.of(workload).holding == 0 && !self.is_starting_pods(workload) {
            self.evict_as_outgrown(workload, &slots.0[index], uncharged, &how);
        } else {
            self.work_queue.set_deadline(&name.key(Kind::Pod), self.now.saturating_add(RETRY).ok());
        }
        Err(format!("{how}, and the queue has no room for the difference"))
    }
}

pub(crate) fn no_room(workload: &Name) -> String {
    format!("other pods have all the room of its Workload {workload}, until one stops")
}

pub(super) fn describe(pod: &Name, set: &PodSetSlots, uncharged: &ResourceList) -> String {
    let amounts = uncharged.iter().map(|(name, amount)| {
        format!(
            "{amount} of {name} where {} is paid for",
            set.paid.get(name).copied().unwrap_or_default()
        )
    });
    format!("Pod {} takes {}", pod.name, amounts.collect::<Vec<_>>().join(", "))
}
