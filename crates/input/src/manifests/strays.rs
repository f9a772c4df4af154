//! Objects that a run would leave out without a word, though they seem meant to take part.

use quotum_api::config::Configuration;
use quotum_api::jobs::label_warning;
use quotum_api::kueue::names::DEFAULT_LOCAL_QUEUE;
use quotum_api::kueue::names::labels::QUEUE_NAME;
use quotum_api::{Kind, suggest};
use serde_json::Value;

use super::object::{Field, Written};
use crate::diagnostics::{Diagnostic, Diagnostics, Severity, did_you_mean};
use crate::yaml::Node;

const NO_QUEUE: &str = "the Job is in no queue, and is left out of the results";

/// The objects that look meant for a queue, and may not reach one. What is in a cluster is there on purpose, so only
/// objects that were written by hand count.
#[derive(Default)]
pub(super) struct Strays<'a> {
    /// The warnings about Jobs that name no queue, each with the Job's namespace.
    unqueued_jobs: Vec<(String, Diagnostic<'a>)>,
    pub have_default_queue: Vec<String>,
    /// The objects with a queue label that may have no effect. The first of a kind of job stands for the rest.
    labelled: Vec<(Option<Kind>, Value, Field<'a>)>,
}

impl<'a> Strays<'a> {
    pub fn add_object(&mut self, object: Written<'_, 'a>) {
        let label = object.node.find(&["metadata", "labels", QUEUE_NAME]);
        let job_kind = object.kind.filter(|it| it.is_job());
        let is_covered =
            |kind: Kind| kind.is_unsupported() || self.labelled.iter().any(|it| it.0 == job_kind);
        if let Some(label) =
            label.filter(|_| !object.is_from_cluster() && !job_kind.is_some_and(is_covered))
        {
            self.labelled.push((job_kind, object.to_value(&mut Vec::new()), object.field(label)));
        }
    }

    pub fn add_job(&mut self, job: Written<'_, 'a>) {
        if job.is_from_cluster() || job.node.find(&["metadata", "labels", QUEUE_NAME]).is_some() {
            return;
        }
        let entries = |keys: &[&str]| job.node.find(keys).map(Node::entries).unwrap_or_default();
        let misspelt = entries(&["metadata", "labels"]).into_iter().find(is_meant_as_queue);
        let of_pods = entries(&["spec", "template", "metadata", "labels"]);
        let misplaced = job.annotations().into_iter().chain(of_pods).find(is_meant_as_queue);
        let (field, hint) = if let Some(entry) = misspelt {
            (job.field(entry), did_you_mean(QUEUE_NAME))
        } else if let Some(entry) = misplaced {
            (job.field(entry), format!("`{QUEUE_NAME}` belongs under the Job's `metadata.labels`"))
        } else if job.annotations().iter().any(|entry| entry.key().starts_with("quotum.dev/")) {
            (job.whole(), format!("give it the label `{QUEUE_NAME}`, naming a LocalQueue"))
        } else {
            return;
        };
        self.unqueued_jobs
            .push((job.namespace().into(), field.says_as(Severity::Warning, NO_QUEUE).hint(hint)));
    }

    pub fn add_queue(&mut self, queue: Written<'_, 'a>) {
        self.have_default_queue
            .extend((queue.name() == Some(DEFAULT_LOCAL_QUEUE)).then(|| queue.namespace().into()));
    }

    /// Gives the warnings. Jobs without a queue get none where they are managed anyway, since the results say why they
    /// never start.
    pub fn report(self, configuration: Option<&Configuration>, diagnostics: &mut Diagnostics) {
        let configuration = configuration.cloned().unwrap_or_default();
        for (_, object, label) in &self.labelled {
            let warning = label_warning(object, &configuration);
            warning.iter().for_each(|it| diagnostics.push(label.says_as(Severity::Warning, it)));
        }
        if !configuration.manage_jobs_without_queue_name {
            let strays = self
                .unqueued_jobs
                .into_iter()
                .filter(|(it, _)| !self.have_default_queue.contains(it));
            strays.for_each(|(_, warning)| diagnostics.push(warning));
        }
    }
}

fn is_meant_as_queue(entry: &Node<'_, '_>) -> bool {
    let (prefix, name) = entry.key().split_once('/').unwrap_or(("", entry.key()));
    suggest(entry.key(), [QUEUE_NAME]).is_some()
        || (prefix.contains("kueue") && name == "queue")
        || ((prefix.is_empty() || prefix.contains("kueue")) && name == "queue-name")
}

/// Warns if the kind of an object that quotum has no use for looks like a misspelling of one that it has.
pub(super) fn misspelt_kind<'a>(object: Written<'_, 'a>) -> Option<Diagnostic<'a>> {
    let entry =
        object.node.get("kind").filter(|_| !object.is_from_cluster() && object.kind.is_none())?;
    let is_neighbour = |kind: &Kind| object.api_version.is_some_and(|it| it == kind.api_version());
    let neighbours = Kind::ALL.into_iter().filter(|it| it.is_built_in()).filter(is_neighbour);
    let meant = suggest(entry.text()?, neighbours.map(Kind::name))?;
    let warning = object.field(entry).says_as(Severity::Warning, "unknown kind, passed over");
    Some(warning.hint(did_you_mean(meant)))
}
