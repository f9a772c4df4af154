//! The quota that `bootstrap` proposes.

use std::fmt;

use crate::text::{table, without_millis};

pub struct QuotaRow {
    pub queue: String,
    pub flavor: String,
    pub nodes: usize,
    /// The amount of each resource. Absent where the flavor does not cover it.
    pub amounts: Vec<Option<String>>,
}

pub struct QuotaTable {
    pub resources: Vec<String>,
    pub rows: Vec<QuotaRow>,
}

impl fmt::Display for QuotaTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let header =
            ["QUEUE", "FLAVOR", "NODES"].into_iter().chain(self.resources.iter().map(|it| &**it));
        let rows = self.rows.iter().map(|row| {
            let amounts = row.amounts.iter().map(|it| without_millis(it.as_deref().unwrap_or("-")));
            [row.queue.clone(), row.flavor.clone(), row.nodes.to_string()]
                .into_iter()
                .chain(amounts)
        });
        writeln!(f, "{}", table(header, 2, rows))
    }
}
