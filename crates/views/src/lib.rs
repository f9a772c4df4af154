//! What commands print. A view model is the JSON contract, and its table is made from it alone.

mod summary;
mod summary_table;
mod text;

pub use summary::{Figures, NeverStarted, QueueSummary, Summary};
