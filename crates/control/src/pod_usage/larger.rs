//! Pods that take more than their template shows, as when a webhook adds a container.
//!
//! The pod set is charged their real size. If the queue has no room for that, the Workload is
//! evicted and waits again at that size.

use jiff::SignedDuration;
use quotum_api::Kind;
use quotum_api::tensor_fusion::model_in;
use quotum_engine::Admission;
use quotum_pods::ResourceList;
use quotum_reconcile::Name;

use super::PodUsage;
use super::pod::PodSize;
use super::slots::{PodSetSlots, counts_fractions, covers, slots};
use crate::groups::is_starting_pods;
use crate::to_amount;
use crate::view::View;
use crate::workloads::WorkloadEditor;

/// How often a gated pod that is too large checks again whether its queue has room.
const RETRY: SignedDuration = SignedDuration::from_secs(60);

/// What a pod takes of each resource that its queue covers, where that is more than its pod set is charged.
pub(super) fn uncharged(
    view: View,
    workload: &Name,
    set: &PodSetSlots,
    name: &Name,
    pod: &PodSize,
) -> ResourceList {
    let Some(admission) = view.reservation(workload).map(|it| &it.admission) else {
        return ResourceList::new();
    };
    let mut taken = pod.charge.clone();
    if counts_fractions(view, admission.queue) {
        taken.extend(larger_fractions(view, admission, set, name, pod));
    }
    taken.retain(|name, amount| {
        let paid = set.paid.get(name).copied().unwrap_or_default();
        to_amount(name, *amount) > to_amount(name, paid) && covers(view, admission.queue, name)
    });
    taken
}

/// The TFLOPS and VRAM of a pod that may not be paid for by the charge of its template.
fn larger_fractions(
    view: View,
    admission: &Admission,
    set: &PodSetSlots,
    name: &Name,
    pod: &PodSize,
) -> ResourceList {
    let digest = view.pod_usage.pods.get(name);
    // A profile can be raised after the admission, which counts for the pods that start later.
    let template = set.gpus.as_ref().filter(|it| it.profile.is_none());
    let has_run = digest.is_some_and(|it| !it.is_new && !it.is_gated);
    // A pod can name a smaller model than its Node has.
    let names_a_model = pod.gpus.as_ref().is_some_and(|it| !it.models.is_empty());
    let node = digest.and_then(|it| it.node.as_deref());
    let on_node = if names_a_model { view.limits.model_of_node(node) } else { None };
    let is_paid_for = match template {
        Some(_) => pod.gpus.as_ref() == template && on_node.is_none(),
        None => has_run && set.has_ask_of(pod),
    };
    if is_paid_for {
        return ResourceList::new();
    }
    let flavors =
        admission.grants.iter().map(|it| view.capacity().flavor_spec(it.flavor_resource.flavor));
    let model = flavors.into_iter().find_map(|it| model_in(&it.labels));
    let own = view.limits.ask_with_profile(name).or(pod.gpus.as_ref());
    let [mut own, template] = [(own, on_node), (template, None)].map(|(ask, found)| {
        view.limits.fractions(&name.namespace, ask, model.as_deref().or(found))
    });
    own.retain(|name, it| Some(&*it) > template.get(name));
    own
}

/// Makes sure that a gated pod is paid for in full before it starts, or says why it is not.
/// While other pods of the Workload run, it waits and they are left alone.
pub(crate) fn pay_for_gated_pod(
    editor: &mut WorkloadEditor,
    pods: &PodUsage,
    name: &Name,
    workload: &Name,
    pod_set: &str,
) -> Result<(), String> {
    let view = editor.view(pods);
    let (Some(slots), Some(pod)) = (slots(view, workload), pods.pods.get(name)) else {
        return Ok(());
    };
    let Some((index, set)) = slots.0.iter().enumerate().find(|(_, it)| it.name == pod_set) else {
        return Ok(());
    };
    if let Some(why) = set.mismatch(&pod.size) {
        return Err(why);
    }
    let counts = pods.of(workload);
    if counts.in_set(index) >= set.count || counts.unpaid > 0 {
        return Err(no_room(workload));
    }
    let uncharged = uncharged(view, workload, set, name, &pod.size);
    if uncharged.is_empty() || editor.try_to_charge_more(workload, index, &uncharged, pods) {
        return Ok(());
    }
    let how = describe(name, set, &uncharged);
    if counts.holding == 0 && !is_starting_pods(editor.view(pods), workload) {
        editor.evict_as_outgrown(workload, &set.name, uncharged, &how);
    } else {
        let retry_at = editor.context.now.saturating_add(RETRY).ok();
        editor.context.work_queue.set_deadline(&name.key(Kind::Pod), retry_at);
    }
    Err(format!("{how}, and the queue has no room for the difference"))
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
