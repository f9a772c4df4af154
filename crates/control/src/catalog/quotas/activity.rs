//! Why a ClusterQueue admits nothing.

use quotum_api::kueue::names::controllers::{MULTI_KUEUE, PROVISIONING_REQUEST};
use quotum_api::kueue::{ClusterQueueSpec, StopPolicy};
use quotum_engine::MAX_DEPTH;

use super::ClusterQueueRecord;
use super::references::{References, check_names, flavor_names};

const PREAMBLE: &str = "Can't admit new workloads";

/// The reason and the message of a false `Active` condition.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Inactivity {
    pub reason: &'static str,
    pub message: String,
    /// The causes as plain clauses, for people.
    pub causes: Vec<String>,
}

/// One cause of inactivity.
struct Cause {
    reason: &'static str,
    /// The part of the condition's message.
    message: String,
    plain: String,
}

impl Cause {
    /// A cause whose message is plain enough as it is.
    fn new(reason: &'static str, message: String) -> Self {
        Self { reason, plain: message.clone(), message }
    }
}

impl Inactivity {
    pub fn cycle() -> Self {
        let cause = format!("its cohorts form a cycle, or are more than {MAX_DEPTH} deep");
        Self {
            reason: "CohortCycle",
            message: format!("{PREAMBLE}: {cause}."),
            causes: vec![cause],
        }
    }
}

/// Why a queue is inactive, leaving out cycles of cohorts. The reason is the first cause's, and the
/// message names them all.
pub(super) fn own_inactivity(
    queue: &ClusterQueueRecord,
    references: &References,
) -> Option<Inactivity> {
    if queue.meta.is_deleting {
        let message = format!("{PREAMBLE}; clusterQueue is terminating");
        return Some(Inactivity {
            reason: "Terminating",
            message,
            causes: vec!["it is being deleted".into()],
        });
    }
    let mut causes = Vec::new();
    if let Some(problem) = &queue.problem {
        let message = format!("is invalid: {problem}");
        causes.push(Cause { reason: "Invalid", plain: format!("it {message}"), message });
    }
    if queue.spec.stop_policy != StopPolicy::None {
        let plain = format!("it is on hold, with stopPolicy {:?}", queue.spec.stop_policy);
        causes.push(Cause { reason: "Stopped", message: "is stopped".into(), plain });
    }
    causes.extend(missing_references(&queue.spec, references));
    causes.extend(misuses_of_multi_kueue(&queue.spec, references));
    causes.extend(unusable_flavors(&queue.spec, references));
    let reason = causes.first()?.reason;
    let (parts, causes): (Vec<_>, _) = causes.into_iter().map(|it| (it.message, it.plain)).unzip();
    Some(Inactivity { reason, message: format!("{PREAMBLE}: {}.", parts.join(", ")), causes })
}

fn missing_references(spec: &ClusterQueueSpec, references: &References) -> Vec<Cause> {
    let mut checks: Vec<_> = check_names(spec).collect();
    checks.sort_unstable();
    let checks_where = |state: Option<bool>| {
        let is_so = |name: &&str| references.check(name).map(|it| it.is_active) == state;
        checks.iter().copied().filter(is_so).collect::<Vec<_>>()
    };
    let flavors = flavor_names(spec).filter(|name| references.flavor(name).is_none());
    let mut causes = Vec::new();
    for (reason, kind, state, names) in [
        ("FlavorNotFound", "ResourceFlavor", "missing", flavors.collect()),
        ("AdmissionCheckNotFound", "AdmissionCheck", "missing", checks_where(None)),
        ("AdmissionCheckInactive", "AdmissionCheck", "inactive", checks_where(Some(false))),
    ] {
        if !names.is_empty() {
            let message = format!("references {state} {kind}(s): {}", names.join(","));
            let each = names.iter().map(|name| format!("its {kind} {name} is {state}"));
            causes.push(Cause { reason, message, plain: each.collect::<Vec<_>>().join(", and ") });
        }
    }
    let unanswered = references.unsupported_check(checks_where(Some(false)).into_iter());
    causes.extend(unanswered.map(|cause| Cause::new("AdmissionCheckInactive", cause)));
    causes
}

/// The causes of inactivity that lie in a queue's flavors: a flavor's topology is missing, or the flavor or its
/// topology was read only in part, and so could send pods to the wrong nodes.
fn unusable_flavors(spec: &ClusterQueueSpec, references: &References) -> Vec<Cause> {
    // Under MultiKueue, pods are placed by the clusters that run them.
    let places_pods = !references.has_multi_kueue_check(spec);
    let mut causes = Vec::new();
    for name in flavor_names(spec) {
        let Some(flavor) = references.flavor(name) else { continue };
        if let Some(problem) = &flavor.problem {
            causes.push(Cause::new(
                "Invalid",
                format!("ResourceFlavor {name:?} cannot be read: {problem}"),
            ));
        }
        let (Some(topology), true) = (&flavor.spec.topology_name, places_pods) else { continue };
        match references.topology(topology).map(|it| &it.problem) {
            None => {
                let cause = format!("there is no Topology {topology:?} for TAS flavor {name:?}");
                causes.push(Cause::new("TopologyNotFound", cause));
            }
            Some(Some(problem)) => {
                causes.push(Cause::new(
                    "Invalid",
                    format!("Topology {topology:?} cannot be read: {problem}"),
                ));
            }
            Some(None) => {}
        }
    }
    causes
}

fn misuses_of_multi_kueue(spec: &ClusterQueueSpec, references: &References) -> Vec<Cause> {
    let remote = references.checks_run_by(spec, MULTI_KUEUE);
    let provisioning = references.checks_run_by(spec, PROVISIONING_REQUEST);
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
        |reason, what, found| causes.push(Cause::new(reason, format!("{what}, found: {found}")));
    if remote.len() > 1 {
        let what = "Cannot use multiple MultiKueue AdmissionChecks on the same ClusterQueue";
        add("MultipleMultiKueueAdmissionChecks", what, remote.join(","));
    }
    if !partial.is_empty() {
        let what = "Cannot specify MultiKueue AdmissionCheck per flavor";
        add("MultiKueueAdmissionCheckAppliedPerFlavor", what, partial.join(","));
    }
    if !remote.is_empty() && !provisioning.is_empty() {
        let what = "Cannot use both MultiKueue and ProvisioningRequest AdmissionChecks together";
        let found = format!("{}, {}", remote.join(","), provisioning.join(","));
        add("MultiKueueWithProvisioningRequest", what, found);
    }
    causes
}
