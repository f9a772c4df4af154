//! Why a ClusterQueue admits nothing.

use quotum_api::kueue::names::controllers::{MULTI_KUEUE, PROVISIONING_REQUEST};
use quotum_api::kueue::{ClusterQueueSpec, StopPolicy};
use quotum_engine::MAX_DEPTH;

use super::references::{check_names, flavor_names};
use super::{QueueRecord, Quotas};

const CYCLE: &str = "CohortCycle";
const PREAMBLE: &str = "Can't admit new workloads";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Inactivity {
    pub reason: &'static str,
    pub message: String,
}

impl Inactivity {
    pub(super) fn cycle() -> Self {
        let cause = format!("its cohorts form a cycle, or are more than {MAX_DEPTH} deep");
        Self { reason: CYCLE, message: format!("{PREAMBLE}: {cause}.") }
    }

    pub(super) fn is_cycle(&self) -> bool {
        self.reason == CYCLE
    }
}

impl Quotas {
    /// Every cause but a cycle. The reason is the first cause's, and the message names them all.
    pub(super) fn own_inactivity(&self, queue: &QueueRecord) -> Option<Inactivity> {
        if queue.meta.is_deleting {
            let message = format!("{PREAMBLE}; clusterQueue is terminating");
            return Some(Inactivity { reason: "Terminating", message });
        }
        let mut causes = Vec::new();
        causes.extend(queue.flaw.as_ref().map(|flaw| ("Invalid", format!("is invalid: {flaw}"))));
        if queue.spec.stop_policy != StopPolicy::None {
            causes.push(("Stopped", "is stopped".into()));
        }

        let mut checks: Vec<_> = check_names(&queue.spec).collect();
        checks.sort_unstable();
        let checks_where = |state: Option<bool>| {
            let is_so = |name: &&str| self.checks.get(*name).map(|(_, it)| it.is_active) == state;
            checks.iter().copied().filter(is_so).collect::<Vec<_>>()
        };
        let flavors = flavor_names(&queue.spec).filter(|name| !self.flavors.contains_key(*name));
        for (reason, what, names) in [
            ("FlavorNotFound", "missing ResourceFlavor(s)", flavors.collect()),
            ("AdmissionCheckNotFound", "missing AdmissionCheck(s)", checks_where(None)),
            ("AdmissionCheckInactive", "inactive AdmissionCheck(s)", checks_where(Some(false))),
        ] {
            if !names.is_empty() {
                causes.push((reason, format!("references {what}: {}", names.join(","))));
            }
        }

        let unanswered = self.unsupported_check(checks_where(Some(false)).into_iter());
        causes.extend(unanswered.map(|cause| ("AdmissionCheckInactive", cause)));
        causes.extend(self.misuses_of_multi_kueue(&queue.spec));

        // Under MultiKueue, pods are placed by the clusters that run them.
        let places_pods = !self.has_multi_kueue_check(&queue.spec);
        for flavor in flavor_names(&queue.spec).filter(|_| places_pods) {
            let topology = self.flavors.get(flavor).and_then(|(_, it)| it.topology_name.as_deref());
            if let Some(topology) = topology.filter(|name| !self.topologies.contains_key(*name)) {
                let cause = format!("there is no Topology {topology:?} for TAS flavor {flavor:?}");
                causes.push(("TopologyNotFound", cause));
            }
        }

        let reason = causes.first()?.0;
        let parts: Vec<_> = causes.into_iter().map(|(_, part)| part).collect();
        Some(Inactivity { reason, message: format!("{PREAMBLE}: {}.", parts.join(", ")) })
    }

    /// Says which of these checks, if any, belongs to a part of Kueue that quotum lacks.
    pub(crate) fn unsupported_check<'a>(
        &self,
        mut names: impl Iterator<Item = &'a str>,
    ) -> Option<String> {
        names.find_map(|name| {
            let feature = match &*self.checks.get(name)?.1.controller {
                MULTI_KUEUE => "MultiKueue",
                PROVISIONING_REQUEST => "ProvisioningRequest",
                _ => return None,
            };
            Some(format!(
                "AdmissionCheck {name} needs {feature}, which quotum does not support, so another controller has to answer it"
            ))
        })
    }

    pub(crate) fn has_multi_kueue_check(&self, spec: &ClusterQueueSpec) -> bool {
        !self.checks_run_by(spec, MULTI_KUEUE).is_empty()
    }

    fn misuses_of_multi_kueue(&self, spec: &ClusterQueueSpec) -> Vec<(&'static str, String)> {
        let remote = self.checks_run_by(spec, MULTI_KUEUE);
        let provisioning = self.checks_run_by(spec, PROVISIONING_REQUEST);
        let rules = spec.admission_checks_strategy.iter().flat_map(|it| &it.admission_checks);
        let partial = rules.filter(|rule| {
            let is_left_out = |flavor| rule.on_flavors.iter().all(|it| it != flavor);
            remote.contains(&&*rule.name)
                && !rule.on_flavors.is_empty()
                && flavor_names(spec).any(is_left_out)
        });
        let mut partial: Vec<_> = partial.map(|rule| &*rule.name).collect();
        partial.sort_unstable();

        let mut causes = Vec::new();
        let mut add =
            |reason, what, found| causes.push((reason, format!("{what}, found: {found}")));
        if remote.len() > 1 {
            let what = "Cannot use multiple MultiKueue AdmissionChecks on the same ClusterQueue";
            add("MultipleMultiKueueAdmissionChecks", what, remote.join(","));
        }
        if !partial.is_empty() {
            let what = "Cannot specify MultiKueue AdmissionCheck per flavor";
            add("MultiKueueAdmissionCheckAppliedPerFlavor", what, partial.join(","));
        }
        if !remote.is_empty() && !provisioning.is_empty() {
            let what =
                "Cannot use both MultiKueue and ProvisioningRequest AdmissionChecks together";
            let found = format!("{}, {}", remote.join(","), provisioning.join(","));
            add("MultiKueueWithProvisioningRequest", what, found);
        }
        causes
    }

    /// Sorted by name.
    fn checks_run_by<'a>(&self, spec: &'a ClusterQueueSpec, controller: &str) -> Vec<&'a str> {
        let is_its =
            |name: &&str| self.checks.get(*name).is_some_and(|(_, it)| it.controller == controller);
        let mut names: Vec<_> = check_names(spec).filter(is_its).collect();
        names.sort_unstable();
        names
    }
}
