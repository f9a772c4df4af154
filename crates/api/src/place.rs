//! A position in a document under inspection, at which problems can be reported.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use std::hash::Hash;

use crate::shape::Shape;
use crate::{FieldPath, Problem};

/// Runs `inspect` from the top of a document and returns what it reported.
pub(crate) fn survey(inspect: impl FnOnce(Place)) -> Vec<Problem> {
    let problems = RefCell::default();
    inspect(Place { problems: &problems, trail: None });
    problems.into_inner()
}

/// A position in a document, at which problems can be reported. Places link to their parents on the stack, so paths
/// cost nothing until something is wrong.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    problems: &'a RefCell<Vec<Problem>>,
    trail: Option<(&'a Place<'a>, Hop<'a>)>,
}

#[derive(Clone, Copy)]
enum Hop<'a> {
    Fields(&'a str),
    Key(&'a str),
    Index(usize),
}

impl<'a> Place<'a> {
    /// Goes down through fields whose names are joined by dots.
    pub fn field(&'a self, names: &'a str) -> Place<'a> {
        self.hop(Hop::Fields(names))
    }

    /// Goes down to one entry of a map, whose key may contain dots.
    pub fn key(&'a self, key: &'a str) -> Place<'a> {
        self.hop(Hop::Key(key))
    }

    pub fn index(&'a self, index: usize) -> Place<'a> {
        self.hop(Hop::Index(index))
    }

    /// The items of the list that is here, each with its own place.
    pub fn items<I: IntoIterator>(&'a self, list: I) -> impl Iterator<Item = (Place<'a>, I::Item)> {
        list.into_iter().enumerate().map(|(index, item)| (self.index(index), item))
    }

    fn hop(&'a self, hop: Hop<'a>) -> Place<'a> {
        Place { problems: self.problems, trail: Some((self, hop)) }
    }

    pub fn path(&self) -> FieldPath {
        match self.trail {
            None => FieldPath::root(),
            Some((parent, Hop::Fields(names))) => {
                names.split('.').fold(parent.path(), |path, name| path.key(name))
            }
            Some((parent, Hop::Key(key))) => parent.path().key(key),
            Some((parent, Hop::Index(index))) => parent.path().index(index),
        }
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.path(), message)
    }

    pub fn report(&self, problem: Problem) {
        self.problems.borrow_mut().push(problem);
    }

    pub fn fail(&self, message: impl Into<String>) {
        self.report(self.problem(message));
    }

    pub fn fail_with_hint(&self, message: impl Into<String>, hint: impl Into<String>) {
        self.report(self.problem(message).with_hint(hint));
    }

    pub fn require(&self, holds: bool, message: &str) {
        if !holds {
            self.fail(message);
        }
    }

    pub fn require_shape(&self, text: &str, shape: Shape) {
        if !shape.fits(text) {
            let (noun, advice) = shape.description();
            self.fail_with_hint(format!("{} is not a valid {noun}", quoted(text)), advice);
        }
    }

    pub fn require_one_of(&self, text: &str, choices: &[&str]) {
        if !choices.contains(&text) {
            let listed = choices.iter().map(|choice| quoted(choice)).collect::<Vec<_>>().join(", ");
            let problem = self.problem(format!("{} is not one of {listed}", quoted(text)));
            self.report(problem.suggesting(text, choices));
        }
    }

    /// Adds `value` to those seen, and reports a problem if it was among them.
    pub fn require_new<T: Clone + Display + Eq + Hash>(&self, value: T, seen: &mut HashSet<T>) {
        if !seen.insert(value.clone()) {
            self.fail(format!("{} appears twice", quoted(&value.to_string())));
        }
    }
}

/// A user's text for a message: on one line, and cut short if it is long.
pub(crate) fn quoted(text: &str) -> String {
    const MAX_BYTES: usize = 80;
    let shown = &text[..text.floor_char_boundary(MAX_BYTES)];
    let ellipsis = if shown.len() < text.len() { "…" } else { "" };
    match shown {
        "" => "the empty string".to_owned(),
        _ => format!("`{}{ellipsis}`", shown.replace(char::is_control, "\u{fffd}")),
    }
}
