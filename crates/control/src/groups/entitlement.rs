//! Which of the pods that name a Workload are its own, and which of those it pays for.

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::Kind;
use quotum_api::kueue::names::MANAGED_FINALIZER;

use super::member::{Belonging, Member};
use super::review::Members;
use crate::view::View;
use crate::workloads::WorkloadRecord;
use quotum_reconcile::Name;

#[derive(Default)]
pub(super) struct Outsiders {
    /// Pods of an earlier run under the same name, and pods that the Workload does not describe.
    pub names: BTreeSet<Name>,
    /// The outsiders have replaced all of the Workload's own pods, so it has to end and make way for a new Workload.
    pub have_taken_over: bool,
}

/// The pods that name a Workload and are not its own. `record` is absent if the Workload has
/// finished, or does not exist.
pub(super) fn outsiders(
    view: View,
    members: &Members,
    record: Option<&WorkloadRecord>,
) -> Outsiders {
    let is_owner = |pod: &Member| record.is_some_and(|it| it.spec.is_owned_by(&pod.meta.uid));
    let those = |test: &dyn Fn(&Name, &Member) -> bool| {
        let chosen = members.iter().filter(|(name, pod)| test(name, pod));
        chosen.map(|(name, _)| (*name).clone()).collect()
    };
    let Some((first, leader)) = members.first() else { return Outsiders::default() };
    match leader.belonging {
        // The Workload ends with a lone pod, so it cannot be shared.
        Belonging::Alone => {
            let own = (members.iter().find(|(_, pod)| is_owner(pod)))
                .or_else(|| members.iter().find(|(name, pod)| may_have_started(view, name, pod)))
                .map_or(*first, |(name, _)| *name);
            Outsiders { names: those(&|name, _| name != own), have_taken_over: false }
        }
        Belonging::Group { .. } => {
            let is_new = |pod: &Member| pod.is_waiting() && !is_owner(pod);
            let is_misfit =
                |pod: &Member| is_new(pod) && record.is_some_and(|it| !describes(it, pod));
            let has_reclaimed =
                record.is_some_and(|it| it.status.reclaimable_pods.iter().any(|it| it.count > 0));
            let pods = || members.iter().map(|(_, pod)| *pod);
            let have_taken_over = leader.request.prebuilt.is_none()
                && pods().all(|pod| is_new(pod) || !pod.is_usable())
                && pods().any(|pod| is_misfit(pod) || (is_new(pod) && has_reclaimed));
            let names = those(&|_, pod| match pod.outcome {
                _ if pod.belonging == Belonging::Alone => true,
                Some(_) => !is_owner(pod) && !record.is_some_and(|it| ended_under(it, pod)),
                None => is_misfit(pod) || (have_taken_over && is_new(pod)),
            });
            Outsiders { names, have_taken_over }
        }
        _ => Outsiders {
            names: those(&|_, pod| pod.belonging == Belonging::Alone),
            have_taken_over: false,
        },
    }
}

/// The gated pods that fit in the reservation beside those that run or are still stopping.
pub(super) fn paid_for(view: View, members: &Members, record: &WorkloadRecord) -> BTreeSet<Name> {
    let (started, gated): (Vec<_>, Vec<_>) =
        members.iter().partition(|(name, pod)| may_have_started(view, name, pod));
    let (mut taken, mut paid) = (BTreeMap::<&str, u32>::new(), BTreeSet::new());
    for (name, pod) in started.into_iter().chain(gated) {
        let takes_room = pod.is_waiting() || view.pod_usage.holds(name, view.now());
        let (Some(set), true) = (pod.pod_set(record), takes_room) else { continue };
        let taken = taken.entry(&set.name).or_default();
        *taken += 1;
        if pod.is_gated && *taken <= record.paid_count(set) {
            paid.insert(name.clone());
        }
    }
    paid
}

fn may_have_started(view: View, name: &Name, pod: &Member) -> bool {
    !pod.is_gated || view.context.work_queue.is_in_doubt(&name.key(Kind::Pod))
}

fn describes(record: &WorkloadRecord, pod: &Member) -> bool {
    let size: u64 = record.spec.pod_sets.iter().map(|set| u64::from(set.count)).sum();
    let has_same_size =
        matches!(pod.belonging, Belonging::Group { total, .. } if size == u64::from(total));
    pod.pod_set(record).is_some() && (has_same_size || pod.request.prebuilt.is_some())
}

/// Whether a pod ran under this Workload. A replacement can end before it has been made an owner.
fn ended_under(record: &WorkloadRecord, pod: &Member) -> bool {
    pod.meta.has(MANAGED_FINALIZER) && pod.request.created >= record.spec.created
}
