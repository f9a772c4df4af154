//! Kueue's Configuration, from whichever documents carry it.

mod carriers;
mod gates;
mod operator;

use quotum_api::config::Configuration;
use quotum_api::{Kind, Object, Problem, accept, convert};
use serde_json::Value;

pub(crate) use carriers::{CONFIGURATION_KEYS, HELM_VALUE};
use carriers::{Carried, Form};
use gates::Gate;
pub use gates::feature_gates_of;

use super::object::Written;
use crate::diagnostics::{Diagnostic, Diagnostics, Severity};
use crate::yaml::{Editable, Node};

/// The Configurations and feature gates of the input, until it is known which count.
#[derive(Default)]
pub(super) struct Configurations<'a> {
    carried: Vec<Carried<'a>>,
    gates: Vec<Gate<'a>>,
    /// The gates that were last set beside a Configuration. A change to the Configuration alone leaves them set.
    earlier_gates: Vec<(String, bool)>,
    has_component: bool,
    /// A `Kueue` component leaves admission to the operator, and Kueue's ConfigMap is only there to be converted.
    is_unmanaged: bool,
}

/// A Configuration that could be read.
struct Valid<'a> {
    form: Form,
    configuration: Configuration,
    document: Editable<'a>,
}

impl<'a> Configurations<'a> {
    /// Takes the settings that a document carries. Returns whether it has any.
    pub fn add(&mut self, object: Written<'_, 'a>) -> bool {
        if object.kind == Some(Kind::KueueComponent) {
            self.has_component = true;
            self.is_unmanaged |=
                object.node.text_at(&["spec", "managementState"]) == Some("Unmanaged");
        }
        let before = self.carried.len() + self.gates.len();
        self.carried.extend(carriers::find(object));
        self.gates.extend(gates::find(object));
        self.carried.len() + self.gates.len() > before
    }

    /// The Configuration that counts, with the gates that are set beside it. Gates alone change the `present` one.
    pub fn choose(
        &mut self,
        present: Option<&Configuration>,
        out: &mut Diagnostics,
    ) -> Option<Configuration> {
        self.carried.retain(|it| match it.form {
            Form::Operator => !self.has_component,
            Form::KueuesConfigMap => !self.is_unmanaged,
            _ => true,
        });
        self.carried.sort_by_key(|it| it.form);
        let mut chosen: Option<Valid<'a>> = None;
        for carried in self.carried.drain(..) {
            let severity = carried.severity;
            match (read(carried, out), &chosen) {
                (Some(valid), None) => chosen = Some(valid),
                (Some(valid), Some(first)) => compare(&valid, first, severity, out),
                (None, _) => {}
            }
        }
        let mut configuration = chosen.map(|it| {
            report_unhonoured(it.document, &it.configuration, out);
            it.configuration
        });
        if !self.gates.is_empty() {
            self.earlier_gates = self.gates.iter().map(|it| (it.name.clone(), it.is_on)).collect();
        } else if let Some(configuration) = &mut configuration {
            configuration.feature_gates.extend(self.earlier_gates.iter().cloned());
        }
        for gate in self.gates.drain(..) {
            gate.apply(
                configuration.get_or_insert_with(|| present.cloned().unwrap_or_default()),
                out,
            );
        }
        configuration
    }
}

fn read<'a>(carried: Carried<'a>, out: &mut Diagnostics) -> Option<Valid<'a>> {
    let Carried { form, severity, at, document, omissions } = carried;
    for omission in omissions {
        out.push(omission.says_as(Severity::Warning, "quotum does not apply this"));
        out.caveat(format!("{} is not applied", omission.label()));
    }
    let outcome = match document {
        Ok(document) => decode(&document, severity, out).map(|it| (it, document)),
        Err(error) => {
            out.push(error.with_severity(severity));
            None
        }
    };
    if outcome.is_none() && severity == Severity::Warning {
        out.caveat(format!("The Configuration in {} is not applied", at.source.name));
    }
    outcome.map(|(configuration, document)| Valid { form, configuration, document })
}

/// Decodes a Configuration. One from a cluster may be a newer Kueue's, so it counts without the fields that
/// are unknown.
fn decode(
    document: &Editable<'_>,
    severity: Severity,
    out: &mut Diagnostics,
) -> Option<Configuration> {
    let tree = document.clone().into_tree();
    let object = Written::new(tree.root()?, None);
    let mut repeats = Vec::new();
    let written = object.to_value(&mut repeats);
    for repeat in &repeats {
        out.push(object.describe_repeat(repeat, "keep one of the two").with_severity(severity));
    }
    let value = match accept(written.clone()) {
        Ok(Some(accepted)) if accepted.kind == Kind::Configuration => accepted.value,
        Ok(_) => {
            out.push(object.whole().says_as(severity, "this is not Kueue's Configuration"));
            return None;
        }
        Err(problems) => salvage(object, written, problems, severity, out)?,
    };
    match Object::decode(Kind::Configuration, &value) {
        Ok(Object::Configuration(configuration)) => Some(*configuration),
        _ => None,
    }
}

/// Reports the problems of a Configuration, and returns it if it counts all the same.
fn salvage(
    object: Written<'_, '_>,
    written: Value,
    problems: Vec<Problem>,
    severity: Severity,
    out: &mut Diagnostics,
) -> Option<Value> {
    let is_kept = severity == Severity::Warning
        && problems.iter().all(|it| it.message.starts_with("unknown field"));
    for problem in problems {
        let (field, typed) = (object.field_of(&problem), object.node_of(&problem).text());
        let problem = problem.with_spelling(typed);
        out.push(field.says_as(severity, &problem.message).maybe_hint(problem.hint));
        if is_kept {
            out.caveat(format!(
                "The setting {} is not applied: quotum does not know it",
                problem.path
            ));
        }
    }
    convert(written, Kind::Configuration.version()).ok().filter(|_| is_kept)
}

/// Reports a Configuration that differs from the one which counts.
fn compare(other: &Valid<'_>, first: &Valid<'_>, severity: Severity, out: &mut Diagnostics) {
    if other.configuration == first.configuration {
        return;
    }
    let (at, first_at) = (other.document.at, first.document.at);
    let message = format!("Configuration: it differs from the one at {first_at}");
    if other.form == first.form && severity == Severity::Error {
        let hint = match other.form {
            Form::Bare => "a run has one Configuration; keep one of the two",
            _ => "a run has one Configuration; give only the files of one cluster",
        };
        return out.push(Diagnostic::error(message).at(at).hint(hint));
    }
    out.push(Diagnostic::warning(format!("{message}, which counts in its place")).at(at));
    out.caveat(format!("The Configuration at {at} is not applied, since the one at {first_at} is"));
}

fn report_unhonoured(document: Editable<'_>, configuration: &Configuration, out: &mut Diagnostics) {
    let tree = document.into_tree();
    let Some(object) = tree.root().map(|it| Written::new(it, None)) else { return };
    for unhonoured in configuration.unhonoured() {
        let field = object.field_of(&Problem::new(unhonoured.setting.clone(), ""));
        gates::report(&unhonoured, field.says_as(Severity::Warning, &unhonoured.to_string()), out);
    }
    // These fields of v1beta1 are gone once it is converted.
    let is_set = |it: &Node<'_, '_>| !it.entries().is_empty();
    if let Some(options) = object.node.find(&["integrations", "podOptions"]).filter(is_set) {
        let message =
            "quotum does not honour this setting: pods are queued in every managed namespace";
        let hint = "choose the namespaces with managedJobsNamespaceSelector";
        out.push(object.field(options).says_as(Severity::Warning, message).hint(hint));
        out.caveat("The setting integrations.podOptions is not applied");
    }
    if let Some(visibility) = object.node.get("queueVisibility").filter(is_set) {
        let message = "quotum does not honour this setting: statuses list no pending workloads";
        out.push_for_review(object.field(visibility).says_as(Severity::Warning, message));
    }
    let election = object.node.find(&["leaderElection", "leaderElect"]);
    if let Some(entry) = election.filter(|_| !configuration.leader_election.leader_elect) {
        let message = "every replica admits, so two of them can give out the same quota";
        let warning = object.field(entry).says_as(Severity::Warning, message);
        out.push_for_review(warning.hint("remove this, or never run more than one replica"));
    }
}
