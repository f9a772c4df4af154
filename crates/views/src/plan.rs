//! What a change would do. `docs/answers.md` defines each field.

use std::fmt;

use serde::Serialize;

use crate::text::{count, counted, duration, printable, table};
use crate::{Edit, Figures, Qualified};

const MAX_NAMES: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub at: String,
    pub quotas: Vec<Edit>,
    pub starts: Vec<String>,
    pub evicts: Vec<String>,
    /// Jobs that the change leaves with no way to start.
    pub strands: Vec<String>,
    /// ClusterQueues that the change makes inactive.
    pub deactivates: Vec<String>,
    /// A comparison for each queue, if there is a job log to replay.
    pub teams: Vec<Comparison>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub name: String,
    pub before: Figures,
    pub after: Figures,
}

/// A part of a plan, ready to be set in any markup.
pub enum Section {
    Table {
        title: &'static str,
        header: &'static [&'static str],
        names: usize,
        rows: Vec<Vec<String>>,
    },
    List {
        title: &'static str,
        items: Vec<String>,
    },
}

impl Plan {
    pub fn headline(&self) -> String {
        let [starts, evicts] = [&self.starts, &self.evicts].map(|it| it.len() as u64);
        format!("{} would start, and {} would be evicted.", counted(starts, "job"), count(evicts))
    }

    pub fn sections(&self) -> Vec<Section> {
        let quotas = self.quotas.iter().map(|it| {
            let [from, to] = [&it.from, &it.to].map(|it| it.clone().unwrap_or("-".into()));
            vec![format!("{} {}", it.kind, it.name).trim().to_owned(), it.subject(), from, to]
        });
        let list = |title, names: &[String]| {
            let more = names
                .len()
                .checked_sub(MAX_NAMES + 1)
                .map(|it| format!("and {} more", count(it as u64 + 1)));
            Section::List {
                title,
                items: names.iter().take(MAX_NAMES).cloned().chain(more).collect(),
            }
        };
        let header = &["QUEUE", "MEAN WAIT", "P95 WAIT", "QUOTA USED", "EVICTIONS", "UNFINISHED"];
        let mut all = vec![
            Section::Table {
                title: "Quota",
                header: &["OBJECT", "FIELD", "BEFORE", "AFTER"],
                names: 2,
                rows: quotas.collect(),
            },
            list("Would start", &self.starts),
            list("Would be evicted", &self.evicts),
            list("Could never start", &self.strands),
            list("Would admit nothing", &self.deactivates),
            Section::Table {
                title: "Over the job log",
                header,
                names: 1,
                rows: self.teams.iter().map(Comparison::row).collect(),
            },
        ];
        all.retain(|it| match it {
            Section::Table { rows, .. } => !rows.is_empty(),
            Section::List { items, .. } => !items.is_empty(),
        });
        all
    }

    /// The plan as Markdown, for a pull request.
    pub fn markdown(&self) -> String {
        let line = |cells: &mut dyn Iterator<Item = String>| {
            cells.map(|it| format!("| {it} ")).collect::<String>() + "|\n"
        };
        let sections = self.sections().into_iter().map(|section| match section {
            Section::Table { title, header, names, rows } => {
                let rules =
                    (0..header.len()).map(|at| if at < names { "---" } else { "---:" }.to_owned());
                let head =
                    line(&mut header.iter().map(|it| it[..1].to_owned() + &it[1..].to_lowercase()))
                        + &line(&mut { rules });
                let body: String =
                    rows.iter().map(|row| line(&mut row.iter().map(|it| escaped(it)))).collect();
                format!("\n#### {title}\n\n{head}{body}")
            }
            Section::List { title, items } => {
                format!(
                    "\n#### {title}\n\n{}",
                    items.iter().map(|it| format!("- {}\n", escaped(it))).collect::<String>()
                )
            }
        });
        format!("### {}\n{}", self.headline(), sections.collect::<String>())
    }
}

impl Qualified<&Plan> {
    pub fn markdown(&self) -> String {
        let items: String = self.unknown.iter().map(|it| format!("- {}\n", escaped(it))).collect();
        let title = if items.is_empty() { "" } else { "\n#### Not known\n\n" };
        format!("{}{title}{items}", self.view.markdown())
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

impl Comparison {
    fn row(&self) -> Vec<String> {
        let cells = |it: &Figures| {
            let used = it.utilisation.map_or("-".into(), |it| format!("{:.0}%", it * 100.0));
            [
                duration(it.mean_wait_seconds),
                duration(it.p95_wait_seconds),
                used,
                count(it.evictions),
                count(it.unfinished),
            ]
        };
        let pairs = cells(&self.before).into_iter().zip(cells(&self.after));
        let changes =
            pairs.map(
                |(before, after)| {
                    if before == after { before } else { format!("{before} → {after}") }
                },
            );
        [self.name.clone()].into_iter().chain(changes).collect()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "Applied at {}: {}", self.at, self.headline())?;
        self.sections().into_iter().try_for_each(|section| match section {
            Section::Table { title, header, names, rows } => {
                writeln!(f, "\n{title}:\n{}", table(header, names, rows.into_iter()))
            }
            Section::List { title, items } => {
                writeln!(f, "\n{title}:")?;
                items.iter().try_for_each(|it| writeln!(f, "  {}", printable(it)))
            }
        })
    }
}
