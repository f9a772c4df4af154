//! The component's status.

use std::fmt::Display;

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::platform::names::{CONFIG_MAP, TEAM_LABEL};
use quotum_api::platform::{ComponentCondition, ComponentStatus, Release};
use quotum_reconcile::{Key, Meta, Name, Stamp, Step};

use super::BootstrapReconciler;
use super::record::{Maintainer, Wanted};
use crate::Plan;
use crate::operator::Converted;

/// The one reason for not being ready that needs nobody's attention.
const PROVISIONING: &str = "Provisioning";
const NAMES_PER_MESSAGE: usize = 10;

/// Why there is no bootstrap.
#[derive(Clone)]
pub(super) enum StopReason {
    Removed,
    OperatorAlreadyInstalled,
    OperatorNotInstalled,
    InvalidSettings(String),
}

/// A condition, apart from its type and times.
#[derive(Clone)]
pub(super) struct ConditionText {
    holds: bool,
    reason: &'static str,
    message: String,
}

fn yes(reason: &'static str, message: impl Into<String>) -> ConditionText {
    ConditionText { holds: true, reason, message: message.into() }
}

fn no(reason: &'static str, message: impl Into<String>) -> ConditionText {
    ConditionText { holds: false, ..yes(reason, message) }
}

/// Joins the first few items with commas, and counts the rest. Absent if there are none.
fn list(all: impl Iterator<Item = impl Display>) -> Option<String> {
    let all: Vec<_> = all.map(|it| it.to_string()).collect();
    match all.split_at_checked(NAMES_PER_MESSAGE).filter(|(_, rest)| !rest.is_empty()) {
        Some((first, rest)) => Some(format!("{} and {} more", first.join(", "), rest.len())),
        None => (!all.is_empty()).then(|| all.join(", ")),
    }
}

/// The condition for a conversion. `namespace` is that of the config map, if there is one.
pub(super) fn of_conversion(
    namespace: Option<&str>,
    converted: &Result<Converted, String>,
) -> ConditionText {
    let Some(map) = namespace.map(|it| format!("ConfigMap {it}/{CONFIG_MAP}")) else {
        return yes(
            "NoConfigMap",
            format!("There is no ConfigMap {CONFIG_MAP}, so the defaults hold"),
        );
    };
    match converted.as_ref().map(|it| list(it.dropped.iter())) {
        Ok(None) => yes("Converted", format!("From {map}")),
        Ok(Some(names)) => {
            yes("Converted", format!("From {map}. The operator has no name for {names}"))
        }
        Err(why) => no(
            "InvalidConfigMap",
            format!("{map} cannot be read, so the operator's configuration stays as it is: {why}"),
        ),
    }
}

impl StopReason {
    fn finding(&self) -> ConditionText {
        match self {
            StopReason::Removed => {
                no("Removed", "managementState is neither Managed nor Unmanaged")
            }
            StopReason::OperatorAlreadyInstalled => no(
                "KueueOperatorAlreadyInstalled",
                "The Kueue operator is already installed. Uninstall it, or set managementState to Unmanaged",
            ),
            StopReason::OperatorNotInstalled => no(
                "KueueOperatorNotInstalled",
                "The Kueue operator is not installed, so nothing admits jobs. Install it, or set managementState to Managed",
            ),
            StopReason::InvalidSettings(why) => no("InvalidSettings", why),
        }
    }
}

impl BootstrapReconciler {
    pub(super) fn status_step(&self, key: &Key, now: Timestamp) -> Option<Step> {
        let component = self.component.as_ref()?;
        let (old, generation) = (&component.status, component.metadata.generation);
        let ready = self.readiness();
        let admission = match &component.spec {
            spec if spec.is_unmanaged() => {
                no("Unmanaged", "The Kueue operator's Kueue admits jobs")
            }
            spec if spec.is_active() => yes("Managed", "quotum admits jobs"),
            _ => no("Removed", "Whoever holds Kueue's Lease admits jobs"),
        };
        let decisive =
            ["Ready", "KueueReady", "ProvisioningSucceeded"].map(|it| (it, ready.clone()));
        let decisive = decisive
            .into_iter()
            .chain(self.conversion.clone().map(|it| ("OperatorConfigured", it)));
        let details = self.plan.iter().flat_map(|plan| {
            [
                ("HardwareFound", hardware(plan)),
                ("DefaultsFollowed", self.edits()),
                ("NamespacesServed", self.unserved_namespaces()),
            ]
        });
        let informing = [("DeploymentsAvailable", admission)].into_iter().chain(details);
        let all = decisive.map(|it| (it, "")).chain(informing.map(|it| (it, "Info")));
        let conditions =
            all.map(|((type_, ConditionText { holds, reason, message }), severity)| {
                let status = if holds { "True" } else { "False" };
                let earlier =
                    old.conditions.iter().find(|it| it.type_ == type_ && it.status == status);
                let since = earlier.and_then(|it| it.last_transition_time.clone());
                ComponentCondition {
                    type_: type_.into(),
                    status: status.into(),
                    reason: reason.into(),
                    message,
                    severity: if holds { "" } else { severity }.into(),
                    observed_generation: generation,
                    last_transition_time: since.or(Some(Stamp { now, generation }.time())),
                    last_heartbeat_time: None,
                }
            });
        let (name, version) = ("quotum".into(), env!("CARGO_PKG_VERSION").into());
        let new = ComponentStatus {
            phase: if ready.holds { "Ready" } else { "Not Ready" }.into(),
            observed_generation: if ready.holds { generation } else { old.observed_generation },
            releases: vec![Release { name, version, ..Release::default() }],
            conditions: conditions.collect(),
        };
        let step = Step::status(old, &new)?;
        let is_known = old.conditions.iter().any(|it| it.message == ready.message);
        if ready.holds || is_known || [PROVISIONING, "Removed"].contains(&ready.reason) {
            return Some(step);
        }
        let meta = Meta::of(&component.metadata);
        Some(step.with_event(meta.warning(key.clone(), "ProvisioningError", ready.message)))
    }

    fn readiness(&self) -> ConditionText {
        match (&self.plan, &self.conversion, list(self.refused.iter())) {
            (Err(stop), ..) => stop.finding(),
            (_, Some(conversion), _) if !conversion.holds => conversion.clone(),
            (.., Some(names)) => no(
                "WriteRefused",
                format!("The API server refuses to write {names}. quotum's log says why"),
            ),
            _ => match list(self.missing()) {
                Some(names) => no(PROVISIONING, format!("Yet to be made: {names}")),
                None => yes("Ready", "The default objects are in place"),
            },
        }
    }

    fn missing(&self) -> impl Iterator<Item = Key> {
        let served = self.namespaces.iter().filter(|(_, it)| !it.is_terminating);
        let local = served.map(|(namespace, _)| Name::new(namespace, &self.settings.local_queue));
        let local = local.filter(|it| self.queue_behind(it).is_some());
        let all = self.wanted.keys().cloned().chain(local.map(|it| it.key(Kind::LocalQueue)));
        all.filter(|key| !self.records.contains_key(key))
    }

    fn edits(&self) -> ConditionText {
        let is_wanted = |key: &Key| match key.kind {
            Kind::LocalQueue => self.queue_behind(&key.name).is_some(),
            _ => self.wanted.contains_key(key),
        };
        let theirs = self
            .records
            .iter()
            .filter(|(key, it)| it.maintainer != Maintainer::Bootstrap && is_wanted(key));
        let outdated = self.records.iter().filter(|(key, it)| {
            let is_behind = |wanted: &Wanted| it.is_frozen && !wanted.is_met_by(it);
            it.maintainer == Maintainer::Bootstrap
                && self.wanted.get(key).map_or(key.kind != Kind::LocalQueue, is_behind)
                && self.users_of(key).any(|it| it.maintainer != Maintainer::Bootstrap)
        });
        match (list(theirs.map(|it| it.0)), list(outdated.map(|it| it.0))) {
            (Some(names), _) => no(
                "EditedByHand",
                format!(
                    "Edited or made by a person, and left alone: {names}. Delete one to have it made again"
                ),
            ),
            (_, Some(names)) => no(
                "StillInUse",
                format!("Out of date, and kept while a person's objects refer to them: {names}"),
            ),
            _ => yes("NoEdits", "No default object has been edited"),
        }
    }

    fn unserved_namespaces(&self) -> ConditionText {
        let managed = self.namespaces.iter().filter(|(_, it)| it.is_managed);
        let teamless = managed.clone().filter(|(name, it)| {
            !it.is_terminating && self.settings.queue_for(name, &it.labels).is_none()
        });
        let terminating = managed.clone().filter(|(_, it)| it.is_terminating);
        match (list(teamless.map(|it| it.0)), list(terminating.map(|it| it.0))) {
            (Some(names), _) => {
                no("NoTeam", format!("No LocalQueue in {names}. Label each with {TEAM_LABEL}=TEAM"))
            }
            (_, Some(names)) => {
                no("NamespaceTerminating", format!("Terminating, and passed over: {names}"))
            }
            _ => yes("Served", format!("Managed namespaces: {}", managed.count())),
        }
    }
}

fn hardware(plan: &Plan) -> ConditionText {
    let remarks = plan.remarks();
    let parts = [plan.census()].into_iter().chain(remarks.iter().map(|it| it.message.clone()));
    let message = parts.collect::<Vec<_>>().join("; ");
    match remarks.first() {
        Some(remark) => no(remark.reason, message),
        None => yes("GPUsFound", message),
    }
}
