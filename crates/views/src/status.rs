//! The quota tree at one moment. `docs/answers.md` defines each field.

use std::fmt;

use serde::Serialize;

use crate::Outlook;
use crate::text::{count, table};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Status {
    pub at: String,
    /// Cohorts without a parent, and ClusterQueues without a cohort.
    pub trees: Vec<Account>,
    #[serde(flatten)]
    pub outlook: Outlook,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Account {
    pub kind: String,
    pub name: String,
    /// Why the queue admits nothing.
    pub inactive: Option<String>,
    /// The fair share. Absent without fair sharing.
    pub share: Option<i64>,
    pub running: u64,
    pub pending: u64,
    pub resources: Vec<Balance>,
    pub children: Vec<Account>,
}

/// The use and the quota of one resource in one flavor, as Kubernetes quantities. A cohort's are those of all beneath
/// it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Balance {
    pub flavor: String,
    pub resource: String,
    pub used: String,
    pub nominal: String,
    pub borrowed: String,
    pub lent: String,
}

impl Status {
    /// The accounts, parents first, each with the tree lines that are drawn before it and those that continue beneath
    /// it.
    pub fn accounts(&self) -> Vec<(&Account, String, String)> {
        let (mut all, mut stack) = (Vec::new(), Vec::new());
        stack.extend(self.trees.iter().rev().map(|it| (it, String::new(), String::new())));
        while let Some((account, branch, trunk)) = stack.pop() {
            for (at, child) in account.children.iter().rev().enumerate() {
                let [branch, rest] =
                    if at == 0 { ["└─ ", "   "] } else { ["├─ ", "│  "] };
                stack.push((child, format!("{trunk}{branch}"), format!("{trunk}{rest}")));
            }
            all.push((
                account,
                branch,
                format!("{trunk}{}", if account.children.is_empty() { "" } else { "│" }),
            ));
        }
        all
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.trees.is_empty() {
            return writeln!(f, "There is no ClusterQueue.");
        }
        let (accounts, mut rows) = (self.accounts(), Vec::new());
        for (account, branch, trunk) in &accounts {
            let share = account.share.map_or("-".into(), |it| {
                if it == i64::MAX { "inf".into() } else { it.to_string() }
            });
            let mut own = Some((
                format!("{branch}{}", account.name),
                [share, count(account.running), count(account.pending)],
            ));
            let balances = account.resources.iter().map(|it| {
                [&it.flavor, &it.resource, &it.used, &it.nominal, &it.borrowed, &it.lent]
                    .map(String::clone)
            });
            for cells in balances.chain(account.resources.is_empty().then(Default::default)) {
                let (name, counts) = own.take().unwrap_or((trunk.clone(), Default::default()));
                rows.push([name].into_iter().chain(cells).chain(counts).collect::<Vec<_>>());
            }
        }
        let header = [
            "NAME", "FLAVOR", "RESOURCE", "USED", "NOMINAL", "BORROWED", "LENT", "SHARE",
            "RUNNING", "PENDING",
        ];
        writeln!(f, "{}", table(header, 3, rows.into_iter()))?;
        let mut inactive =
            accounts.iter().filter_map(|(it, ..)| Some((&it.name, it.inactive.as_ref()?)));
        inactive.try_for_each(|(name, why)| {
            writeln!(f, "\n{}", crate::text::printable(&format!("{name}: {why}")))
        })?;
        self.outlook.sections().iter().try_for_each(|it| it.fmt(f))
    }
}
