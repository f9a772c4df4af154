//! Objects and fields that a cluster would store, and that quotum does not act on.

use quotum_api::Kind;
use quotum_api::config::{Configuration, Gate};
use quotum_api::kueue::names::GROUP;
use quotum_api::kueue::names::annotations::PRIORITY_BOOST;
use quotum_api::kueue::parse_priority_boost;

use super::object::{Field, Written};
use crate::diagnostics::{Diagnostics, Severity};
use crate::yaml::Node;

/// The fields with which Flux and Argo CD change the manifests that they deploy.
const DEPLOYERS_EDITS: [(&str, &[&str]); 6] = [
    ("kustomize.toolkit.fluxcd.io/", &["spec", "patches"]),
    ("kustomize.toolkit.fluxcd.io/", &["spec", "components"]),
    ("kustomize.toolkit.fluxcd.io/", &["spec", "postBuild"]),
    ("kustomize.toolkit.fluxcd.io/", &["spec", "targetNamespace"]),
    ("argoproj.io/", &["spec", "source", "kustomize", "patches"]),
    ("argoproj.io/", &["spec", "source", "kustomize", "components"]),
];

/// The first field of each sort that has an effect only under some Configuration.
#[derive(Default)]
pub(super) struct Unused<'a> {
    weight: Option<Field<'a>>,
    admission_mode: Option<Field<'a>>,
    boost: Option<Field<'a>>,
    /// The boosts that are no number, and those that are not on a Workload.
    invalid_boosts: Vec<(Field<'a>, &'static str)>,
    stray_boosts: Vec<Field<'a>>,
}

impl<'a> Unused<'a> {
    pub fn add(&mut self, object: Written<'_, 'a>, out: &mut Diagnostics) {
        let find = |keys: &[&str]| object.node.find(keys).filter(|it| !it.is_null());
        let mut ignored = |entry: Option<Node<'_, 'a>>, why: &str| {
            let warning = entry.map(|it| object.field(it).says_as(Severity::Warning, why));
            warning.into_iter().for_each(|it| out.push_for_review(it));
        };

        match object.kind {
            Some(Kind::ClusterQueue) => ignored(
                find(&["spec", "concurrentAdmissionPolicy"]),
                "quotum ignores this, and admits a workload on one flavor",
            ),
            Some(Kind::Workload) => ignored(
                find(&["spec", "preemptionGates"]).filter(|it| it.items().next().is_some()),
                "quotum ignores this, and lets the workload preempt",
            ),
            Some(Kind::KueueComponent) => ignored(
                find(&["spec", "devFlags", "manifests"]),
                "quotum ignores this, since it installs no manifests",
            ),
            None => ignored(
                find(&["kind"]).filter(|_| is_of_kueue(object)),
                match object.kind_name {
                    Some("ProvisioningRequestConfig") => {
                        "quotum makes no ProvisioningRequests, so this has no effect"
                    }
                    _ => "quotum does not support MultiKueue, so this has no effect",
                },
            ),
            _ => {}
        }
        if matches!(object.kind, Some(Kind::ClusterQueue | Kind::Cohort)) {
            let weight =
                find(&["spec", "fairSharing", "weight"]).filter(|it| it.text() != Some("1"));
            let mode = find(&["spec", "admissionScope", "admissionMode"])
                .filter(|it| it.text() == Some("UsageBasedAdmissionFairSharing"));
            self.weight = self.weight.take().or(weight.map(|it| object.field(it)));
            self.admission_mode = self.admission_mode.take().or(mode.map(|it| object.field(it)));
        }
        let boost = find(&["metadata", "annotations", PRIORITY_BOOST]);
        self.boost = self.boost.take().or(boost.map(|it| object.field(it)));
        match boost {
            Some(it) if object.kind != Some(Kind::Workload) => {
                self.stray_boosts.push(object.field(it));
            }
            Some(it) => {
                let problem = parse_priority_boost(it.text().unwrap_or("")).err();
                self.invalid_boosts.extend(problem.map(|why| (object.field(it), why)));
            }
            None => {}
        }
        report_edits_elsewhere(object, out);
    }

    /// Reports the fields that the Configuration leaves without effect. Without one, the cluster may differ
    /// from the run.
    pub fn report(self, configuration: Option<&Configuration>, out: &mut Diagnostics) {
        let has = |is_on: fn(&Configuration) -> bool| configuration.is_some_and(is_on);
        if has(|it| it.is_on(Gate::PriorityBoost)) {
            for (boost, why) in self.invalid_boosts {
                out.push(boost.says_as(Severity::Error, why));
            }
            for boost in self.stray_boosts {
                out.push(boost.says_as(Severity::Warning, "this has an effect only on a Workload"));
            }
        } else if let Some(boost) = self.boost {
            out.push_for_review(boost.says_as(
                Severity::Warning,
                "quotum ignores this without the feature gate PriorityBoost",
            ));
        }
        for (field, setting, is_on) in [
            (self.weight, "fairSharing", has(|it| it.fair_sharing.is_some())),
            (
                self.admission_mode,
                "admissionFairSharing",
                has(|it| it.admission_fair_sharing.is_some()),
            ),
        ] {
            let Some(field) = field.filter(|_| !is_on) else { continue };
            if configuration.is_some() {
                let message =
                    format!("this has no effect without `{setting}` in the Configuration");
                out.push_for_review(field.says_as(Severity::Warning, &message));
            } else {
                out.caveat(format!("Queues have settings for {setting}, which is off because the input has no Configuration"));
            }
        }
    }
}

fn is_of_kueue(object: Written<'_, '_>) -> bool {
    let kinds = ["MultiKueueCluster", "MultiKueueConfig", "ProvisioningRequestConfig"];
    object.api_version.is_some_and(|it| it.starts_with(GROUP))
        && object.kind_name.is_some_and(|it| kinds.contains(&it))
}

/// Reports a document that changes other manifests in a way that is not followed.
fn report_edits_elsewhere(object: Written<'_, '_>, out: &mut Diagnostics) {
    let is_of = |group| object.api_version.is_some_and(|it: &str| it.starts_with(group));
    let file = &object.node.location().source.name;
    if is_of("kustomize.config.k8s.io/") {
        let warning = object.whole().says_as(Severity::Warning, "it is not applied");
        out.push(warning.hint("name the file kustomization.yaml, and give its folder"));
        out.caveat(format!("The kustomization in {file} is not applied"));
    }
    let edits = DEPLOYERS_EDITS.iter().filter(|(group, _)| is_of(group));
    for (keys, entry) in edits.filter_map(|(_, keys)| Some((keys, object.node.find(keys)?))) {
        let warning = object.field(entry).says_as(Severity::Warning, "quotum does not apply this");
        out.push(
            warning.hint("if it changes queues or jobs, give the manifests as they are deployed"),
        );
        out.caveat(format!("In {file}, `{}` is not applied", keys.join(".")));
    }
}
