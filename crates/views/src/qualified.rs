//! An answer, with what it could not know.

use std::fmt;

use serde::Serialize;

use crate::text::printable;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Qualified<View> {
    #[serde(flatten)]
    pub view: View,
    /// Sentences that say what the answer could not know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unknown: Vec<String>,
}

impl<View: fmt::Display> fmt::Display for Qualified<View> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.view.fmt(f)?;
        if !self.unknown.is_empty() {
            writeln!(f, "\nNot known:")?;
        }
        self.unknown.iter().try_for_each(|it| writeln!(f, "  {}", printable(it)))
    }
}
