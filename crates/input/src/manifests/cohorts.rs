//! Checks the shape of the cohort trees: their depth, and cycles.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::SignedDuration;

use super::object::{Field, Written};
use crate::diagnostics::{Diagnostics, Severity};
use crate::limits::MAX_COHORT_DEPTH;

/// The cohort trees as they stand once every document has been applied.
#[derive(Default)]
pub(super) struct Cohorts<'a> {
    by_name: BTreeMap<String, Cohort<'a>>,
}

struct Cohort<'a> {
    at: SignedDuration,
    parent: Option<(String, Field<'a>)>,
}

#[derive(Clone, Copy)]
enum Visit {
    /// The cohort is at this position in the climb that is under way.
    Climbing(usize),
    /// The cohort has been checked, and is at this depth, or at none because a cycle lies above.
    Done(Option<usize>),
}

impl<'a> Cohorts<'a> {
    pub fn add(&mut self, object: Written<'_, 'a>, at: SignedDuration) {
        let Some(name) = object.name() else { return };
        if self.by_name.get(name).is_some_and(|known| known.at > at) {
            return;
        }
        let entry =
            ["parentName", "parent"].iter().find_map(|key| object.node.find(&["spec", key]));
        let parent = entry.and_then(|entry| Some((entry.text()?.to_owned(), object.field(entry))));
        self.by_name.insert(name.to_owned(), Cohort { at, parent });
    }

    /// Checks the trees. It climbs from each cohort until it meets a root or a cohort already seen, so it takes linear
    /// time.
    pub fn check(&self, diagnostics: &mut Diagnostics) {
        let mut visits = HashMap::default();
        for start in self.by_name.keys() {
            let mut climb: Vec<(&str, &Field<'a>)> = Vec::new();
            let mut name = start.as_str();
            let mut depth = loop {
                match (visits.get(name), self.parent(name)) {
                    (Some(&Visit::Done(depth)), _) => break depth,
                    (Some(&Visit::Climbing(position)), _) => {
                        report_cycle(&climb[position..], diagnostics);
                        break None;
                    }
                    (None, None) => break Some(1),
                    (None, Some((parent, field))) => {
                        visits.insert(name, Visit::Climbing(climb.len()));
                        climb.push((name, field));
                        name = parent;
                    }
                }
            };
            for (name, field) in climb.into_iter().rev() {
                depth = depth.map(|above| above + 1);
                visits.insert(name, Visit::Done(depth));
                if depth == Some(MAX_COHORT_DEPTH + 1) {
                    let message =
                        format!("the cohort tree is more than {MAX_COHORT_DEPTH} levels deep here");
                    diagnostics.push(
                        field.says(&message).hint("give this cohort a parent nearer the root"),
                    );
                }
            }
        }
    }

    fn parent(&self, name: &str) -> Option<&(String, Field<'a>)> {
        self.by_name.get(name)?.parent.as_ref()
    }
}

fn report_cycle(cycle: &[(&str, &Field<'_>)], diagnostics: &mut Diagnostics) {
    let Some((first, field)) = cycle.first() else { return };
    let names: Vec<_> = cycle.iter().map(|(name, _)| *name).collect();
    let message = format!("cohorts form a cycle: {} -> {first}", names.join(" -> "));
    let hint = "queues under these cohorts admit nothing until one of them gets another parent";
    diagnostics.push(field.says_as(Severity::Warning, &message).hint(hint));
}
