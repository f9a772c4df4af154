//! Comparing a Workload's pods with what it pays for.

use quotum_api::Kind;
use quotum_reconcile::Name;

use super::findings::{EXCESS, Verdict, judge_eviction, judge_without_workload, unpaid};
use super::larger::{describe, uncharged};
use super::slots::{PodSetSlots, Slots, slots};
use super::tie::{find_slot, is_last_pod, is_unrelated};
use super::{Counts, PodUsage, WorkloadPods};
use crate::amounts::is_fraction;
use crate::view::View;
use crate::workloads::WorkloadEditor;

enum Comparison {
    /// The pod takes no slot in a pod set.
    Settled(Verdict),
    /// The pod has a slot in this pod set, whose charge may be too low for it.
    InPodSet(usize, Verdict),
}

/// Finds what is wrong with each pod of a Workload. Returns whether its counts have changed.
pub(crate) fn compare_with_workload(
    editor: &mut WorkloadEditor,
    pods: &mut PodUsage,
    workload: &Name,
) -> bool {
    // The pods that were there first are the ones that are paid for.
    let mut names: Vec<_> = pods.pods_of(workload).cloned().collect();
    names.sort_by_cached_key(|it| {
        pods.pods.get(it).map(|it| (it.awaits_topology, it.is_new, it.created))
    });
    let (mut slots, mut counts) = (slots(editor.view(pods), workload), Counts::default());
    for name in &names {
        let verdict =
            match (compare(editor.view(pods), name, workload, &mut slots, &mut counts), &slots) {
                (Comparison::InPodSet(index, verdict), Some(slots)) => {
                    match charge_real_size(editor, pods, name, workload, (index, &slots.0[index])) {
                        Ok(()) => verdict,
                        Err(how) => {
                            Some(unpaid(editor.view(pods), name, &pods.pods[name], EXCESS, how))
                        }
                    }
                }
                (Comparison::Settled(verdict) | Comparison::InPodSet(_, verdict), _) => verdict,
            };
        pods.set_verdict(name, verdict, editor.context);
    }
    counts.sets = slots.iter().flat_map(|it| &it.0).map(|it| it.taken).collect();
    let Some(old) = pods.by_workload.remove(workload) else { return false };
    let has_changed = old.counts != counts;
    if !old.names.is_empty() {
        pods.by_workload.insert(workload.clone(), WorkloadPods { names: old.names, counts });
    }
    has_changed
}

fn compare(
    view: View,
    name: &Name,
    workload: &Name,
    slots: &mut Option<Slots>,
    counts: &mut Counts,
) -> Comparison {
    let Some(pod) = view.pod_usage.pods.get(name) else {
        debug_assert!(false, "{name} is listed under {workload} and has no digest");
        return Comparison::Settled(None);
    };
    let Some(record) = view.workloads.get(workload).filter(|it| !is_unrelated(view, name, pod, it))
    else {
        return Comparison::Settled(judge_without_workload(view, name, pod));
    };
    counts.lost += u32::from(pod.is_lost(view.now()));
    if pod.is_gated || !pod.is_present(view.now()) {
        return Comparison::Settled(None);
    }
    let found = match &pod.outgrew {
        Some(why) => Err(why.to_string()),
        None => find_slot(view, name, pod, workload, slots.as_ref()),
    };
    if let (Ok(index), Some(slots)) = (&found, slots.as_mut()) {
        slots.0[*index].taken += 1;
    }
    // Placement releases no more pods than are paid for, and those that it holds have nothing.
    if pod.awaits_topology && !view.context.is_in_doubt(Kind::Pod, name) {
        return Comparison::Settled(None);
    }
    counts.holding += 1;
    counts.unpaid += u32::from(found.is_err());
    counts.staying += u32::from(!pod.meta.is_deleting);
    // The next leader could not tell whose it is.
    let is_untied = !pod.is_dependent
        && pod.started_by.as_ref() != Some(&workload.name)
        && view.catalog.had_to_be_queued(&name.key(Kind::Pod), pod.created);
    let message = match found {
        Ok(index) if !is_untied => {
            return Comparison::InPodSet(index, judge_eviction(view, name, pod, record));
        }
        Ok(_) => {
            format!("Only its owner tied it to Workload {}, and it has lost that", workload.name)
        }
        Err(_) if is_last_pod(view, name, pod) => return Comparison::Settled(None),
        Err(message) => message,
    };
    Comparison::Settled(Some(unpaid(view, name, pod, EXCESS, message)))
}

/// Charges a pod set what one of its pods takes beyond its template. If the queue has no room for that, it evicts the
/// Workload and returns an error that says how large the pod is.
fn charge_real_size(
    editor: &mut WorkloadEditor,
    pods: &mut PodUsage,
    name: &Name,
    workload: &Name,
    (index, set): (usize, &PodSetSlots),
) -> Result<(), String> {
    let (view, pod) = (editor.view(pods), &pods.pods[name]);
    let mut uncharged = uncharged(view, workload, set, name, &pod.size);
    // A pod from before quotum came is charged what it takes, and nobody is evicted for it.
    // A fraction grows only by what its tenant has written.
    let needs_room = pod.is_new
        || uncharged.keys().any(|it| is_fraction(it))
        || (set.is_exceeded_by(&uncharged)
            && view.catalog.had_to_be_queued(&name.key(Kind::Pod), pod.created));
    let mut outcome = Ok(());
    if !needs_room {
        editor.charge_more(workload, index, &uncharged, pods);
    } else if editor.context.is_leading()
        && !uncharged.is_empty()
        && !editor.try_to_charge_more(workload, index, &uncharged, pods)
    {
        let how = describe(name, set, &uncharged);
        // An edit of one pod says nothing of the size of the job's next pods.
        if pod.is_edited || (!pod.is_new && !set.has_ask_of(&pod.size)) {
            uncharged.retain(|name, _| !is_fraction(name));
        }
        editor.evict_as_outgrown(workload, &set.name, uncharged, &how);
        outcome = Err(how);
    }
    match (pods.pods.get_mut(name), &outcome) {
        (Some(pod), Ok(())) => pod.is_new = false,
        (Some(pod), Err(how)) => pod.outgrew = Some(how.as_str().into()),
        (None, _) => {}
    }
    outcome
}
