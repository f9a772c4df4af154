//! Objects that a run would leave out without a word, though they seem meant to take part.

use quotum_api::annotations::CREATED_BY;
use quotum_api::config::Configuration;
use quotum_api::kueue::names::DEFAULT_LOCAL_QUEUE;
use quotum_api::kueue::names::labels::QUEUE_NAME;
use quotum_api::{Kind, suggest};

use super::left_out::inner_label;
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
    /// The labels of Jobs that name a queue only for their pods, each with whether the Job has more completions than
    /// pods at a time.
    labelled_pods: Vec<(Field<'a>, bool)>,
}

impl<'a> Strays<'a> {
    pub fn add_job(&mut self, job: Written<'_, 'a>) {
        if job.is_from_cluster() || job.node.find(&["metadata", "labels", QUEUE_NAME]).is_some() {
            return;
        }
        if let Some(label) = inner_label(job.node) {
            let [at_once, in_all] = ["parallelism", "completions"].map(|it| {
                job.node.text_at(&["spec", it]).and_then(|it| it.parse().ok()).unwrap_or(1_u64)
            });
            return self.labelled_pods.extend(
                (job.kind == Some(Kind::Job)).then(|| (job.field(label), in_all > at_once)),
            );
        }
        let entries = |keys: &[&str]| job.node.find(keys).map(Node::entries).unwrap_or_default();
        let misspelt = entries(&["metadata", "labels"]).into_iter().find(is_meant_as_queue);
        let of_pods = entries(&["spec", "template", "metadata", "labels"]);
        let misplaced = job.annotations().into_iter().chain(of_pods).find(is_meant_as_queue);
        let (field, hint) = if let Some(entry) = misspelt {
            (job.field(entry), did_you_mean(QUEUE_NAME))
        } else if let Some(entry) = misplaced {
            (job.field(entry), format!("`{QUEUE_NAME}` belongs under the Job's `metadata.labels`"))
        } else if job
            .annotations()
            .iter()
            .any(|it| it.key().starts_with("quotum.dev/") && it.key() != CREATED_BY)
        {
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
        if !configuration.manage_jobs_without_queue_name {
            let are_queued = configuration.queues_kind(Kind::Pod);
            for (label, has_later_pods) in self.labelled_pods.iter().filter(|_| are_queued) {
                if *has_later_pods {
                    diagnostics.caveat("A Job whose pods are queued one by one runs only as many as its parallelism");
                }
                let message = "the Job's pods are queued one by one, and may not start together";
                let hint = format!("`{QUEUE_NAME}` belongs under the Job's `metadata.labels`");
                diagnostics.push(label.says_as(Severity::Warning, message).hint(hint));
            }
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

/// Warns if the kind of an object that quotum has no use for is no kind's name, or looks like a misspelling of one that
/// it has.
pub(super) fn report_misspelt_kind(object: Written<'_, '_>, out: &mut Diagnostics) {
    let entry =
        object.node.get("kind").filter(|_| !object.is_from_cluster() && object.kind.is_none());
    let Some((entry, name)) = entry.zip(object.kind_name) else { return };
    let is_neighbour = |kind: &Kind| object.api_version.is_some_and(|it| it == kind.api_version());
    let neighbours = Kind::ALL.into_iter().filter(|it| it.is_built_in()).filter(is_neighbour);
    let list = object.node.get("items").map(|_| "List");
    let hint = match suggest(name, neighbours.map(Kind::name).chain(list)) {
        Some(meant) => did_you_mean(meant),
        None if name.chars().all(|it| it.is_ascii_alphanumeric() || it == '-') => return,
        None => "the name of a kind has only ASCII letters and digits".into(),
    };
    out.push(
        object.field(entry).says_as(Severity::Warning, "unknown kind, passed over").hint(hint),
    );
    out.caveat(format!("Objects of the unknown kind {name} are left out"));
}
