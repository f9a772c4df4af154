//! Builds kustomizations from local files, as `kubectl kustomize` does, and keeps the place of each value.

mod build;
mod fields;
mod files;
mod generators;
mod merge;
mod metadata;
mod names;
mod overlays;
mod patches;
mod resource;
mod target;

pub(crate) use files::{Kustomizations, is_kustomization, kustomization_in};
pub(crate) use overlays::build;

use crate::diagnostics::Diagnostic;
use crate::source::Location;

/// The outcome of a step. A mistake ends the build, as it ends kustomize's.
type Built<'a, T> = Result<T, Box<Diagnostic<'a>>>;

fn mistake<'a>(at: Location<'a>, message: impl Into<String>, hint: &str) -> Box<Diagnostic<'a>> {
    Box::new(Diagnostic::error(message).at(at).hint(hint))
}
