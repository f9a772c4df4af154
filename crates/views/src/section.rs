//! A part of an answer that can be set as text, as Markdown or as HTML.

use std::fmt;

use crate::text::{count, printable, table};

const MAX_NAMES: usize = 20;

pub enum Section {
    Table {
        title: &'static str,
        /// The titles of the columns, in which a line break may be set as a space.
        header: Vec<&'static str>,
        /// How many columns have names, and not figures.
        names: usize,
        rows: Vec<Vec<String>>,
    },
    List {
        title: &'static str,
        items: Vec<String>,
    },
}

impl Section {
    /// A list of the first few items, which counts the rest.
    pub fn list(title: &'static str, all: &[String]) -> Self {
        let more = (all.len() > MAX_NAMES)
            .then(|| format!("and {} more", count((all.len() - MAX_NAMES) as u64)));
        Self::List { title, items: all.iter().take(MAX_NAMES).cloned().chain(more).collect() }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Table { rows, .. } => rows.is_empty(),
            Self::List { items, .. } => items.is_empty(),
        }
    }

    /// The title of a column on one line, with one capital.
    pub fn heading(title: &str) -> String {
        let title = title.trim().replace('\n', " ");
        (title[..1].to_owned() + &title[1..].to_lowercase()).replace("Gpu", "GPU")
    }

    pub fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        match self {
            Self::Table { title, header, names, rows } => {
                let rules =
                    (0..header.len()).map(|at| if at < *names { "---" } else { "---:" }.into());
                let head = line(header.iter().map(|it| Self::heading(it)).collect())
                    + &line(rules.collect());
                let body: String = rows
                    .iter()
                    .map(|row| line(row.iter().map(|it| escaped(it)).collect()))
                    .collect();
                format!("\n#### {title}\n\n{head}{body}")
            }
            Self::List { title, items } => {
                let items: String = items.iter().map(|it| format!("- {}\n", escaped(it))).collect();
                format!("\n#### {title}\n\n{items}")
            }
        }
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Table { title, header, names, rows } => {
                writeln!(f, "\n{title}:\n{}", table(header, *names, rows.iter().cloned()))
            }
            Self::List { title, items } => {
                writeln!(f, "\n{title}:")?;
                items.iter().try_for_each(|it| writeln!(f, "  {}", printable(it)))
            }
        }
    }
}

/// Escapes text for Markdown, so that a name cannot become a link, a mention, a tag or the end of a cell.
fn escaped(text: &str) -> String {
    let each = |it: char| match it {
        '@' | '#' => format!("{it}&#8203;"),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '!' | '$' | ':' => {
            format!("\\{it}")
        }
        _ => it.into(),
    };
    printable(text).chars().map(each).collect()
}
