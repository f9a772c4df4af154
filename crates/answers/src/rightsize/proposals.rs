//! From the statuses of descriptors to views and patches.

use foldhash::HashMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quotum_api::descriptor::{
    Amounts, DescriptorStatus, OUT_OF_POLICY, PolicyState, RIGHTSIZE_SCHEDULED,
};
use quotum_api::{Kind, Object};
use quotum_reconcile::{Key, Name};
use quotum_usage::{Quota, patch, quota_of};
use quotum_views::{
    QuotaName, QuotaProposal, Removed, ResourceProposal, Restoration, Reversal, Rightsizing,
};
use serde_json::Value;

use super::RightsizeQuestion;

/// The reasons for which a quota is reported on, and gets no patch.
const NEVER_CUT: [&str; 3] = ["ReportedOnly", "FollowsHardware", "HasGrant"];
/// The reasons of faults that are not the descriptor's own, and after which its status is still about the same quota.
const PASSING_FAULTS: [&str; 2] = ["HistoryTooNew", "WatchDown"];

#[derive(Default)]
pub struct Proposals {
    pub view: Rightsizing,
    pub cuts: Vec<Patch>,
    pub reversal: Reversal,
    pub reverts: Vec<Patch>,
}

pub struct Patch {
    pub kind: Kind,
    /// A merge patch that names its object.
    pub value: Value,
    /// The version of the object that the patch was made for.
    pub resource_version: Value,
}

impl Patch {
    pub(super) fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }
}

/// Reads the proposals from the descriptors' statuses. Unless cuts `are_live`, nothing is said of why none is
/// scheduled.
pub(super) fn read(objects: &[Value], question: &RightsizeQuestion, are_live: bool) -> Proposals {
    let (mut descriptors, mut quotas) = (Vec::new(), HashMap::<Key, _>::default());
    for value in objects {
        let mut kinds = Quota::KINDS.into_iter().chain([Kind::ResourceQuotaDescriptor]);
        match kinds
            .find(|it| value["kind"] == it.name())
            .and_then(|it| Object::decode(it, value).ok())
        {
            Some(Object::ResourceQuotaDescriptor(it)) => descriptors.push(it),
            Some(it) => quotas.extend(
                Quota::of(&it)
                    .map(|quota| (Name::of(it.metadata()).key(it.kind()), (quota, value))),
            ),
            None => {}
        }
    }
    descriptors.sort_by_key(|it| Name::of(&it.metadata));
    let mut all = Proposals::default();
    for descriptor in &descriptors {
        let (own, status) = (Name::of(&descriptor.metadata), &descriptor.status);
        let key = match quota_of(descriptor) {
            Ok((kind, name)) if kind.is_namespaced() => own.sibling(name).key(kind),
            Ok((kind, name)) => Name::global(name).key(kind),
            Err(_) => own.key(Kind::ResourceQuotaDescriptor),
        };
        let is_elsewhere = question.namespace.as_ref().is_some_and(|it| *it != *own.namespace);
        if is_elsewhere
            || !(question.quotas.is_empty()
                || question.quotas.iter().any(|it| *it == *key.name.name))
        {
            continue;
        }
        let mut view = describe(&key, status, are_live);
        // The status of one that is at fault may be left from another quota.
        let is_sound = status.observation_window_length.is_some()
            || status.conditions.is_empty()
            || PASSING_FAULTS.contains(&&*view.reason);
        if is_sound && let Some((quota, object)) = quotas.get(&key) {
            all.add(&mut view, status, key.kind, quota, object);
        }
        all.view.quotas.push(view);
    }
    all.view.quotas.sort_by(|a, b| a.quota.cmp(&b.quota));
    all
}

impl Proposals {
    fn add(
        &mut self,
        view: &mut QuotaProposal,
        status: &DescriptorStatus,
        kind: Kind,
        quota: &Quota,
        object: &Value,
    ) {
        let (present, restored) = (quota.amounts(), quota.restored_to(&status.pre_rightsize_quota));
        // A proposal holds for the quota that it was made for.
        let proposal = (status.actual_quota == present).then_some(&status.proposed_quota);
        view.priority_class = quota.priority_class.clone();
        view.cohort = object["spec"]["cohortName"].as_str().map(Into::into);
        let removed =
            status.pre_rightsize_quota.iter().filter(|(key, _)| !present.contains_key(*key));
        self.reversal.removed.extend(removed.map(|(key, was)| Removed {
            quota: view.quota.clone(),
            resource: key.clone(),
            was: was.to_string(),
        }));
        for (key, amount) in &present {
            let text = |amounts: &Amounts| amounts.get(key).map(ToString::to_string);
            let proposed = proposal.and_then(|it| it.get(key));
            view.resources.push(ResourceProposal {
                name: key.clone(),
                quota: amount.to_string(),
                peak: text(&status.max_used_quota),
                p95: text(&status.p95_used_quota),
                mean: text(&status.avg_used_quota),
                proposal: proposal.and_then(text),
                frees: proposed.map(|it| (*amount - *it).to_string()),
                rejected: None,
            });
            self.reversal.changes.extend(restored.get(key).filter(|it| *it != amount).map(|to| {
                Restoration {
                    quota: view.quota.clone(),
                    resource: key.clone(),
                    from: amount.to_string(),
                    to: to.to_string(),
                }
            }));
        }
        let patch = |amounts| {
            let resource_version = object["metadata"]["resourceVersion"].clone();
            Some(Patch { kind, value: patch(quota, object, amounts)?, resource_version })
        };
        let is_spared = status
            .condition(RIGHTSIZE_SCHEDULED)
            .is_some_and(|it| NEVER_CUT.contains(&&*it.reason));
        if !is_spared {
            self.cuts.extend(proposal.and_then(patch));
        }
        self.reverts.extend(patch(&restored));
    }
}

fn describe(key: &Key, status: &DescriptorStatus, are_live: bool) -> QuotaProposal {
    let text = |time: &Option<Time>| time.as_ref().map(|it| it.0.to_string());
    let (reason, message) = (status.condition(OUT_OF_POLICY))
        .map_or(("NotJudged", "No controller has judged it"), |it| (&it.reason, &it.message));
    let is_out = status.policy_state == Some(PolicyState::OutOfPolicy);
    let outlook = status
        .condition(RIGHTSIZE_SCHEDULED)
        .filter(|it| (is_out || it.status == "True") && (are_live || it.reason != "NotEnabled"));
    QuotaProposal {
        quota: QuotaName {
            kind: key.kind.to_string(),
            namespace: key.kind.is_namespaced().then(|| key.name.namespace.to_string()),
            name: key.name.name.to_string(),
        },
        policy_state: status.policy_state.map(|it| format!("{it:?}")),
        reason: reason.into(),
        message: message.into(),
        outlook: outlook.map(|it| it.message.clone()),
        scheduled_date: text(&status.scheduled_rightsize_date),
        window_start: text(&status.observation_window_start),
        window_end: text(&status.observation_window_end),
        ..QuotaProposal::default()
    }
}
