//! One self-contained page, with no script. The templates escape every value.

mod chart;
mod dashboard;
mod page;

pub use dashboard::{Cluster, serve};
pub use page::render;
