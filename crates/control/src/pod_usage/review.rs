//! Finding the Workload of each pod, and the pods that nothing pays for.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Pod;
use quotum_api::Kind;
use quotum_api::kueue::names::conditions::FINISHED;

use super::larger::describe;
use super::pod::{Finding, LOST_NODE_WAIT, PodDigest};
use super::slots::Slots;
use super::{Counts, WorkloadPods};
use crate::amounts::is_fraction;
use crate::jobs::Payer;
use crate::workloads::{Owner, WATCH_LAG, WorkloadRecord};
use crate::{Control, Name};

/// A Job counts a pod that somebody else deletes as a failure. So a job that is being suspended has
/// this long to delete its pods itself.
const SUSPENSION_WAIT: SignedDuration = SignedDuration::from_secs(2);
const EXCESS: &str = "ExcessPodDeleted";

type Verdict = Option<(Finding, SignedDuration)>;

impl Control {
    pub(crate) fn count_pod(&mut self, name: &Name, pod: Option<&Pod>) {
        let digest = pod.and_then(|it| PodDigest::of(it, &self.configuration, self.is_leading));
        if digest.is_none() {
            self.work_queue.set_deadline(&name.key(Kind::Pod), None);
        }
        let old = self.pod_usage.pods.get(name).map(|it| &**it);
        for controller in old.into_iter().chain(&digest).filter_map(|it| it.controller.as_ref()) {
            self.groups.review_server(&controller.uid);
        }
        self.pod_usage.set(name, digest);
    }

    /// The pods that are compared with a Workload, whatever kind of job made them.
    pub fn pods_under(&self, workload: &Name) -> impl Iterator<Item = &Name> {
        self.pod_usage.pods_of(workload)
    }

    pub(crate) fn find_workloads_of_pods(&mut self) {
        while let Some(name) = self.pod_usage.pods_to_review.pop_first() {
            self.review_pod(&name);
        }
    }

    pub(crate) fn review_pods(&mut self) {
        self.find_workloads_of_pods();
        while let Some(name) = self.pod_usage.workloads_to_review.pop_first() {
            self.compare_with_workload(&name);
        }
    }

    fn review_pod(&mut self, name: &Name) {
        let Some(pod) = self.pod_usage.pods.get(name) else { return };
        let (workload, is_dependent) = self.workload_for(name, pod);
        let verdict = workload.is_none().then(|| self.judge_without_workload(name, pod));
        let is_slow =
            pod.given_up_at().is_some_and(|at| self.now.duration_until(at) > LOST_NODE_WAIT);
        let node = pod.node.clone().filter(|_| pod.meta.is_deleting && workload.is_some());
        let usage = &mut self.pod_usage;
        usage.needs_nodes |= is_slow && node.is_some();
        usage.on_nodes.extend(node.clone().map(|node| (node, name.clone())));
        usage.set_workload(name, workload);
        if let Some(pod) = usage.pods.get_mut(name) {
            (pod.is_dependent, pod.keeps_workload) = (is_dependent, !pod.is_gated);
            let is_lost = usage.needs_nodes && node.is_some_and(|it| self.placing.has_lost(&it));
            pod.set_node_lost(is_lost, self.now);
            if pod.is_lost(self.now) {
                let job = pod.controller.as_ref().map(|it| self.ownership.workloads_of(&it.uid));
                job.into_iter()
                    .flatten()
                    .for_each(|it| self.work_queue.mark(it.key(Kind::Workload)));
                self.forget_for_ceilings(&name.key(Kind::Pod));
            }
        }
        verdict.into_iter().for_each(|it| self.record(name, it));
    }

    /// With whether the pod's owners lead there. A tenant can change those, and its labels. So a pod
    /// stays with the Workload that started it, or that it first ran under, while that holds quota.
    pub(super) fn workload_for(&self, name: &Name, pod: &PodDigest) -> (Option<Name>, bool) {
        let holds =
            |it: &Name| self.standing(it).is_some_and(|it| it.quota_reservation().is_some());
        let named = pod.started_by.as_ref().filter(|_| !pod.is_gated).map(|it| name.sibling(it));
        let own = self.workload_of_pod(name).map(Payer::Workload);
        let (found, is_dependent) =
            match own.unwrap_or_else(|| self.payer(&name.namespace, pod.controller.as_ref())) {
                Payer::Workload(workload) => (named.filter(holds).or(Some(workload.clone())), true),
                Payer::Job(_) => (named.filter(holds), true),
                _ => (named, false),
            };
        match pod.workload.clone().filter(|it| pod.keeps_workload && holds(it)) {
            Some(first) if found.as_ref() != Some(&first) => (Some(first), false),
            _ => (found, is_dependent),
        }
    }

    /// Whether a pod only looks like one of a Workload's, or has outlasted it in the past.
    pub(super) fn is_unrelated(
        &self,
        name: &Name,
        pod: &PodDigest,
        record: &WorkloadRecord,
    ) -> bool {
        let (namespace, controller) = (&name.namespace, pod.controller.as_ref());
        if let Some(finished) = record.true_condition(FINISHED) {
            return !pod.is_dependent
                || pod.created <= finished.last_transition_time.0
                || self.is_last_pod(name, pod);
        }
        // A job in no queue may have a template that was copied from a running one.
        !pod.is_dependent
            && !self.had_to_be_queued(&name.key(Kind::Pod), pod.created)
            && self.ancestors(namespace, controller).next().is_some()
            && self.job_of(record).is_some_and(|(_, job)| !job.meta.is_deleting)
    }

    pub(super) fn is_last_pod(&self, name: &Name, pod: &PodDigest) -> bool {
        !pod.size.has_accelerators()
            && self.is_cleaning_up(&name.namespace, pod.controller.as_ref())
    }

    /// The pod set that pays for a pod, or why none does.
    pub(super) fn find_slot(
        &self,
        name: &Name,
        pod: &PodDigest,
        workload: &Name,
        slots: Option<&Slots>,
    ) -> Result<usize, String> {
        let record = self.workloads.get(workload);
        let member_set = record.and_then(|it| self.groups.pod_set_of(name, it));
        let is_intruder = record.is_some_and(|it| match it.spec.lone_pod() {
            Some(uid) => *uid != *pod.meta.uid,
            None => {
                matches!(it.spec.owner, Owner::Pods { .. }) && self.workload_of_pod(name).is_none()
            }
        });
        let found = match slots {
            None => Err("it is not admitted".into()),
            Some(_) if is_intruder => {
                Err("it pays only for the pods that were queued with it".into())
            }
            Some(slots) => {
                let find = |size: &_| slots.find(member_set.or(pod.pod_set.as_deref()), size);
                // A takeover must not stop a pod for a device that some webhook gave it.
                match find(&pod.size) {
                    Err(_) if self.is_from_before(name, pod) => {
                        find(&pod.size.without_other_devices())
                    }
                    found => found,
                }
            }
        };
        found.map_err(|why| format!("Workload {} does not pay for this pod: {why}", workload.name))
    }

    fn is_from_before(&self, name: &Name, pod: &PodDigest) -> bool {
        !pod.is_new && !self.had_to_be_queued(&name.key(Kind::Pod), pod.created)
    }

    /// The pods that were there first are the ones that are paid for.
    fn compare_with_workload(&mut self, workload: &Name) {
        let mut names: Vec<_> = self.pod_usage.pods_of(workload).cloned().collect();
        names.sort_by_cached_key(|it| {
            self.pod_usage.pods.get(it).map(|it| (it.awaits_topology, it.is_new, it.created))
        });
        let (mut slots, mut counts) = (self.slots(workload), Counts::default());
        for name in &names {
            let verdict = self.compare(name, workload, &mut slots, &mut counts);
            self.record(name, verdict);
        }
        counts.sets = slots.iter().flat_map(|it| &it.0).map(|it| it.taken).collect();
        let names = self.pod_usage.by_workload.remove(workload).map(|old| {
            if old.counts != counts {
                self.work_queue.mark(workload.key(Kind::Workload));
                self.groups.review_later(workload);
            }
            old.names
        });
        if let Some(names) = names.filter(|it| !it.is_empty()) {
            self.pod_usage.by_workload.insert(workload.clone(), WorkloadPods { names, counts });
        }
        // Only its pods keep the quota of a deactivated Workload that has no job.
        if self.workloads.get(workload).is_some_and(|it| !it.spec.active && !it.spec.has_job()) {
            let had_slots = slots.is_some();
            self.sync_workload(workload);
            if had_slots == self.slots(workload).is_some() {
                self.pod_usage.workloads_to_review.remove(workload);
            }
        }
    }

    fn compare(
        &mut self,
        name: &Name,
        workload: &Name,
        slots: &mut Option<Slots>,
        counts: &mut Counts,
    ) -> Verdict {
        let pod = self.pod_usage.pods.get(name)?;
        let Some(record) =
            self.workloads.get(workload).filter(|it| !self.is_unrelated(name, pod, it))
        else {
            return self.judge_without_workload(name, pod);
        };
        counts.lost += u32::from(pod.is_lost(self.now));
        if pod.is_gated || !pod.is_present(self.now) {
            return None;
        }
        let found = self.find_slot(name, pod, workload, slots.as_ref());
        let found = pod.outgrew.as_deref().map_or(found, |why| Err(why.into()));
        if let (Ok(index), Some(slots)) = (&found, slots.as_mut()) {
            slots.0[*index].taken += 1;
        }
        // Placement releases no more pods than are paid for, and those that it holds have nothing.
        if pod.awaits_topology && !self.work_queue.is_in_doubt(&name.key(Kind::Pod)) {
            return None;
        }
        counts.holding += 1;
        counts.unpaid += u32::from(found.is_err());
        counts.staying += u32::from(!pod.meta.is_deleting);
        let (index, set) = match found {
            Ok(index) => (index, &slots.as_ref()?.0[index]),
            Err(_) if self.is_last_pod(name, pod) => return None,
            Err(message) => return Some(self.unpaid(name, pod, EXCESS, message)),
        };
        // The next leader could not tell whose it is.
        let is_untied = !pod.is_dependent && pod.started_by.as_ref() != Some(&workload.name);
        if is_untied && self.had_to_be_queued(&name.key(Kind::Pod), pod.created) {
            let message = format!(
                "Only its owner tied it to Workload {}, and it has lost that",
                workload.name
            );
            return Some(self.unpaid(name, pod, EXCESS, message));
        }
        let verdict = self.judge_eviction(name, pod, record);
        let mut uncharged = self.uncharged(workload, set, name, &pod.size);
        // A pod from before quotum came is charged what it takes, and nobody is evicted for it.
        // A fraction grows only by what its tenant has written.
        let needs_room = pod.is_new
            || uncharged.keys().any(|it| is_fraction(it))
            || (set.is_exceeded_by(&uncharged)
                && self.had_to_be_queued(&name.key(Kind::Pod), pod.created));
        if !needs_room {
            self.charge_more(workload, index, &uncharged);
        } else if self.is_leading
            && !uncharged.is_empty()
            && !self.try_to_charge_more(workload, index, &uncharged)
        {
            let how = describe(name, set, &uncharged);
            // An edit of one pod says nothing of the size of the job's next pods.
            let pod = self.pod_usage.pods.get(name)?;
            if pod.is_edited || (!pod.is_new && !set.has_ask_of(&pod.size)) {
                uncharged.retain(|name, _| !is_fraction(name));
            }
            self.evict_as_outgrown(workload, set, uncharged, &how);
            self.pod_usage.pods.get_mut(name)?.outgrew = Some(how.as_str().into());
            return Some(self.unpaid(name, self.pod_usage.pods.get(name)?, EXCESS, how));
        }
        self.pod_usage.pods.get_mut(name)?.is_new = false;
        verdict
    }

    /// It has to give its quota back, or to change with its suspended job.
    pub(super) fn waits_for_its_pods_to_stop(&self, record: &WorkloadRecord) -> bool {
        let job = self
            .job_of(record)
            .map(|(_, job)| job)
            .filter(|it| !it.is_of_pods() && it.ending.is_none());
        record.is_evicted()
            || record.meta.is_deleting
            || (record.is_admitted()
                && job.is_some_and(|it| it.is_suspended && !it.may_run_on(record)))
    }

    /// A job that has ended, or has lost its pods to orphaning, stops none of them.
    fn judge_eviction(&self, name: &Name, pod: &PodDigest, record: &WorkloadRecord) -> Verdict {
        let has_ended = self.job_of(record).is_some_and(|(_, job)| job.ending.is_some());
        let is_abandoned = has_ended || pod.controller.is_none();
        let wait = if is_abandoned { SignedDuration::ZERO } else { WATCH_LAG };
        // Steps of their own stop the pods that were gated one by one.
        let must_stop = self.waits_for_its_pods_to_stop(record)
            && self.workload_of_pod(name) != pod.workload.as_ref();
        must_stop.then_some((Finding::Evicted, wait))
    }

    fn judge_without_workload(&self, name: &Name, pod: &PodDigest) -> Verdict {
        let (key, controller) = (name.key(Kind::Pod), pod.controller.as_ref());
        if pod.is_gated || !pod.is_present(self.now) || self.is_last_pod(name, pod) {
            return None;
        }
        let payer = self.payer(&name.namespace, controller);
        if let Payer::Job(job) = payer
            && job.ending.is_none()
        {
            let message = format!("{} {} is not admitted", job.key.kind, job.key.name.name);
            return Some(self.unpaid(name, pod, EXCESS, message));
        }
        let is_free = pod.size.charge.is_empty() && !pod.size.has_accelerators();
        if self.had_to_be_queued(&key, pod.created) && !is_free {
            let message = "It is in no queue, and all work in its namespace has to be";
            let (finding, wait) = self.unpaid(name, pod, "UnqueuedPodDeleted", message.into());
            let may_lag = matches!(payer, Payer::Unseen)
                && pod.started_by.is_none()
                && !pod.has_other_owner
                && !pod.size.has_accelerators();
            return Some((finding, if may_lag { WATCH_LAG } else { wait }));
        }
        let why = match payer {
            Payer::Nobody if pod.names_a_queue && pod.started_by.is_none() => {
                match self.manages_jobs_in(&name.namespace) {
                    false => "Its queue label has no effect, because its namespace is not managed",
                    true if self.configuration.queues_kind(Kind::Pod) => {
                        "Its queue label has no effect, because no webhook gated it when it was created"
                    }
                    true => {
                        "Its queue label has no effect, because `pod` is not in integrations.frameworks"
                    }
                }
            }
            Payer::Nobody
                if controller.is_none() && pod.size.has_accelerators() && self.must_queue(&key) =>
            {
                "It is in no queue, because no webhook gated it when it was created"
            }
            _ => return None,
        };
        (!pod.meta.is_deleting).then_some((Finding::NotQueued(why), SignedDuration::ZERO))
    }

    fn unpaid(
        &self,
        name: &Name,
        pod: &PodDigest,
        reason: &'static str,
        message: String,
    ) -> (Finding, SignedDuration) {
        let is_being_suspended = match self.payer(&name.namespace, pod.controller.as_ref()) {
            Payer::Workload(workload) => self.workloads.get(workload).is_some_and(|record| {
                let job = self.job_of(record).filter(|(_, job)| job.ending.is_none());
                job.is_some_and(|(_, job)| record.is_doomed() || !job.may_run_on(record))
            }),
            Payer::Job(job) => job.ending.is_none(),
            _ => false,
        };
        let mut owners = self.ancestors(&name.namespace, pod.controller.as_ref());
        let may_wait =
            is_being_suspended && !pod.has_other_owner && !owners.any(|it| it.has_other_owner);
        let wait = if may_wait { SUSPENSION_WAIT } else { SignedDuration::ZERO };
        (Finding::Unpaid { reason, message }, wait)
    }

    fn record(&mut self, name: &Name, verdict: Verdict) {
        let (key, now) = (name.key(Kind::Pod), self.now);
        let Some(pod) = self.pod_usage.pods.get_mut(name) else { return };
        let has_finding = pod.set_finding(verdict, now);
        // A gated pod's deadline is that of its next try to start.
        if !pod.is_gated {
            self.work_queue.set_deadline(&key, pod.next_deadline(now));
        }
        if has_finding {
            self.work_queue.mark(key);
        }
    }
}
