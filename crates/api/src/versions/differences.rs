//! Every field in which an older version differs from the stored one.
//!
//! Older schemas, conversion and the hints about versions all follow from this one table.

use Difference::{Absorbed, Added, Removed, Renamed, Replaced};

use crate::kueue::PriorityClassKind;
use crate::{FieldPath, Kind, Step};

#[derive(Clone, Copy)]
pub(crate) enum Difference {
    /// Only the name changed.
    Renamed {
        old: &'static str,
        new: &'static str,
    },
    /// The same facts are written in another form.
    Replaced {
        old: &'static str,
        new: &'static str,
    },
    /// The field was removed, and what it said goes into another.
    Absorbed {
        old: &'static str,
        new: &'static str,
    },
    Removed(&'static str),
    Added(&'static str),
}

/// The other names that v1beta1 has for `MayStopSearch`, by field of `flavorFungibility`.
pub(crate) const FUNGIBILITY_ALIASES: [(&str, &str); 2] =
    [("whenCanBorrow", "Borrow"), ("whenCanPreempt", "Preempt")];

pub(crate) const PRIORITY_CLASS_SOURCES: [(&str, PriorityClassKind); 2] = [
    ("kueue.x-k8s.io/workloadpriorityclass", PriorityClassKind::WorkloadPriorityClass),
    ("scheduling.k8s.io/priorityclass", PriorityClassKind::PriorityClass),
];

pub(super) const TOPOLOGY_ASSIGNMENTS: &str =
    "status.admission.podSetAssignments.*.topologyAssignment";

/// How a version differs from the stored one. Each difference has the path of the object that it is in, where `*` is
/// any item of a list.
pub(crate) fn differences(kind: Kind, version: &str) -> &'static [(&'static str, Difference)] {
    match (kind, version) {
        (Kind::ClusterQueue, "v1beta1") => &[
            ("spec", Renamed { old: "cohort", new: "cohortName" }),
            ("spec", Absorbed { old: "admissionChecks", new: "admissionChecksStrategy" }),
            ("spec", Added("concurrentAdmissionPolicy")),
            ("status", Removed("pendingWorkloadsStatus")),
            ("status.fairSharing", Removed("admissionFairSharingStatus")),
        ],
        (Kind::Cohort, "v1beta1") => {
            &[("status.fairSharing", Removed("admissionFairSharingStatus"))]
        }
        (Kind::Cohort, "v1alpha1") => &[("spec", Renamed { old: "parent", new: "parentName" })],
        (Kind::LocalQueue, "v1beta1") => &[
            ("status", Renamed { old: "flavorUsage", new: "flavorsUsage" }),
            ("status", Removed("flavors")),
        ],
        (Kind::AdmissionCheck, "v1beta1") => &[("spec", Removed("retryDelayMinutes"))],
        (Kind::Workload, "v1beta1") => &[
            ("spec", Replaced { old: "priorityClassName", new: "priorityClassRef" }),
            ("spec", Absorbed { old: "priorityClassSource", new: "priorityClassRef" }),
            ("spec", Added("preemptionGates")),
            ("spec.podSets.*.topologyRequest", Added("podsetSliceRequiredTopologyConstraints")),
            ("status", Added("preemptionGates")),
            (
                "status",
                Renamed {
                    old: "accumulatedPastExexcutionTimeSeconds",
                    new: "accumulatedPastExecutionTimeSeconds",
                },
            ),
            (TOPOLOGY_ASSIGNMENTS, Replaced { old: "domains", new: "slices" }),
        ],
        (Kind::Configuration, "v1beta1") => &[
            ("", Removed("queueVisibility")),
            ("", Added("visibilityServer")),
            ("fairSharing", Removed("enable")),
            ("integrations", Removed("podOptions")),
            ("metrics.customLabels.*", Added("sourceKind")),
            ("metrics.customLabels.*", Added("trackedValues")),
            ("multiKueue", Added("clusterProfile")),
            ("multiKueue", Added("incrementalDispatcherConfig")),
            ("resources", Added("quotaCheckStrategy")),
            ("resources.deviceClassMappings.*", Added("sources")),
            ("waitForPodsReady", Removed("enable")),
        ],
        _ => &[],
    }
}

/// The rest of `path` after `parent`, if it starts that way.
fn below<'a>(parent: &str, path: &'a FieldPath) -> Option<&'a [Step]> {
    parent.split_terminator('.').try_fold(path.steps(), |steps, expected| match steps {
        [Step::Index(_), rest @ ..] if expected == "*" => Some(rest),
        [Step::Key(key), rest @ ..] if key == expected => Some(rest),
        _ => None,
    })
}

/// Explains a field that `version` does not have, if another version does.
pub(crate) fn hint_for_field(kind: Kind, version: &str, path: &FieldPath) -> Option<String> {
    let stored = kind.version();
    let explain = |older: &str, (parent, difference): &(&str, Difference)| {
        let [Step::Key(field)] = below(parent, path)? else { return None };
        let is_newer = older == version;
        Some(match *difference {
            Renamed { old, new } if field == old => format!("this is the {older} name of `{new}`"),
            Renamed { old, new } if field == new && is_newer => {
                format!("this is the {stored} name of `{old}`")
            }
            Replaced { old, new } | Absorbed { old, new } if field == old => {
                format!("this is a {older} field; {stored} has `{new}` instead")
            }
            Replaced { old, new } if field == new && is_newer => {
                format!("this is a {stored} field; {older} has `{old}` instead")
            }
            Removed(old) if field == old => format!("this field exists only in {older}"),
            Added(new) if field == new && is_newer => format!("this field needs {stored}"),
            _ => return None,
        })
    };
    kind.versions()
        .iter()
        .find_map(|older| differences(kind, older).iter().find_map(|entry| explain(older, entry)))
}

/// Where a path in the stored version is found in a document written in `version`.
pub(crate) fn path_as_written(kind: Kind, version: &str, path: &FieldPath) -> FieldPath {
    let translate = |(parent, difference): &(&str, Difference)| {
        let [Step::Key(field), rest @ ..] = below(parent, path)? else { return None };
        let (old, kept) = match *difference {
            Renamed { old, new } if field == new => (old, rest),
            Replaced { old, new } if field == new => (old, &[][..]),
            _ => return None,
        };
        let above = &path.steps()[..path.steps().len() - rest.len() - 1];
        Some(above.iter().chain([&Step::Key(old.to_owned())]).chain(kept).cloned().collect())
    };
    differences(kind, version).iter().find_map(translate).unwrap_or_else(|| path.clone())
}
