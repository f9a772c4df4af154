//! Warns of the annotations of scheduling policies that will have no effect.
//!
//! A mistake here is never an error, since a controller goes on admitting without the policy.

use quotum_api::annotations::{CHECKPOINT_EVERY, EVICTABLE};
use quotum_api::kueue::names::labels::MAX_EXEC_TIME_SECONDS;
use quotum_api::{Kind, budget, policies};

use super::object::Written;
use super::timing::{PREFIX, own_name};
use crate::diagnostics::{Diagnostic, Diagnostics, Severity, did_you_mean};
use crate::yaml::Node;

pub(super) const KEYS_OF_JOBS: [&str; 2] = [EVICTABLE, CHECKPOINT_EVERY];

pub(super) fn is_job(object: Written<'_, '_>) -> bool {
    object.kind.is_some_and(|it| it.is_job() || it == Kind::Workload)
}

pub(super) fn takes_policies(object: Written<'_, '_>) -> bool {
    matches!(object.kind, Some(Kind::ClusterQueue | Kind::Cohort))
}

/// The policy that a key is meant as, even if its prefix is misspelt too.
pub(super) fn meant_by(key: &str) -> Option<&'static str> {
    policies::key_like(&format!("{PREFIX}/{}", own_name(key)?))
}

pub(super) fn check(object: Written<'_, '_>, out: &mut Diagnostics) {
    let of_object = object.annotations().into_iter().filter_map(|it| check_entry(object, it));
    of_object.for_each(|it| out.push(it));
    let labels = object.node.find(&["metadata", "labels"]).map(Node::entries).unwrap_or_default();
    let is_annotation =
        |it: &Node| meant_by(it.key()) == Some(it.key()) || KEYS_OF_JOBS.contains(&it.key());
    let misplaced = labels.into_iter().filter(is_annotation).map(|it| (it, "annotations"));
    let limit = object.node.find(&["metadata", "annotations", MAX_EXEC_TIME_SECONDS]);
    for (entry, place) in misplaced.chain(limit.map(|it| (it, "labels"))) {
        let warning = object.field(entry).says_as(Severity::Warning, "this has no effect here");
        out.push(warning.hint(format!("it belongs under `metadata.{place}`")));
    }
    // The pods of a Job start and stop with it, so only the Job's own annotations are read.
    for key in KEYS_OF_JOBS.into_iter().filter(|_| object.kind == Some(Kind::Job)) {
        let path = ["spec", "template", "metadata", "annotations", key];
        if let (Some(entry), None) = (object.node.find(&path), object.node.find(&path[2..])) {
            let warning = object.field(entry).says_as(Severity::Warning, "this has no effect here");
            out.push(warning.hint("it belongs under the Job's own `metadata.annotations`"));
        }
    }
}

fn check_entry<'t, 'a>(object: Written<'t, 'a>, entry: Node<'t, 'a>) -> Option<Diagnostic<'a>> {
    let (key, value) = (entry.key(), entry.text().unwrap_or_default());
    let warn = |message: &str, hint: String| {
        Some(object.field(entry).says_as(Severity::Warning, message).hint(hint))
    };
    match meant_by(key) {
        Some(meant) if !takes_policies(object) => warn(
            "this has no effect here",
            format!("`{meant}` belongs on a ClusterQueue, or on a Cohort for all beneath it"),
        ),
        Some(meant) if meant != key => warn("unknown annotation", did_you_mean(meant)),
        None if KEYS_OF_JOBS.contains(&key) && !is_job(object) => warn(
            "this has no effect here",
            format!("`{key}` belongs on a job, a pod or a Workload"),
        ),
        _ => {
            let accepted = policies::refusal(key, value)?;
            let effect = match budget::KEYS.contains(&key) {
                true => "so the budget holds nothing",
                false => "and counts as not set",
            };
            warn(&format!("`{value}` cannot be used, {effect}"), format!("write {accepted}"))
        }
    }
}
