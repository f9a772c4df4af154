//! The loans in one cohort tree, kept up to date as its queues' use changes.
//!
//! Any change of use changes the tree's use, which every member's record follows. Only its peaks matter, so they are kept
//! here once, and each record reads them when it is next looked at.

use std::collections::BTreeMap;

use crate::cohorts::{Lending, Loan, Member};
use crate::pool::{Cell, Node, Pool};

/// An amount of use that has not been reached again since.
#[derive(Clone, Copy)]
pub(crate) struct Peak {
    pub amount: i64,
    /// When the peak before it ended, in milliseconds.
    pub since: i64,
    /// The update in which it was reached.
    update: u64,
}

/// One line of quota. Each list is in the order of the nodes.
#[derive(Clone)]
struct Line {
    cells: Vec<Option<Cell>>,
    is_offered: Vec<bool>,
    /// See [`Pool::top_of`].
    tops: Vec<usize>,
    lent: Vec<i128>,
    /// The quota of each top, and the peaks of its use. They fall, and the last is the present use.
    pooled: BTreeMap<usize, (i128, Vec<Peak>)>,
}

#[derive(Clone)]
pub(crate) struct TreeLoans {
    root: String,
    nodes: Vec<Node>,
    /// The name of each node that is a queue.
    names: Vec<Option<String>>,
    positions: BTreeMap<String, usize>,
    lines: BTreeMap<String, Line>,
    has_waiting_borrower: Vec<bool>,
    updates: u64,
}

/// What an update has changed.
pub(crate) struct LoanChanges {
    /// The queues whose lending has changed in more than the tree's use.
    pub queues: Vec<String>,
    pub has_use_risen: bool,
    /// The tree has been worked out afresh, so no earlier loan is from it.
    pub is_first: bool,
}

impl TreeLoans {
    /// `members` has every parent before its children. Each has its parent's position, and its name if it is a queue.
    pub fn new(root: &str, members: &[(usize, Option<&String>, Option<&Member>)]) -> Self {
        let nodes = members.iter().map(|&(parent, name, member)| Node {
            parent,
            is_queue: name.is_some(),
            has_waiting_jobs: member.is_some_and(|it| it.has_waiting_jobs),
        });
        let (nodes, mut lines): (Vec<_>, _) = (nodes.collect(), BTreeMap::new());
        for name in members.iter().filter_map(|it| it.2).flat_map(|it| it.cells.keys()) {
            if lines.contains_key(name) {
                continue;
            }
            let cells: Vec<_> = members.iter().map(|it| it.2?.cells.get(name).copied()).collect();
            let pool = Pool::new(&nodes, &cells);
            let offered = pool.offered().into_iter().zip(&cells);
            let is_offered =
                offered.map(|(it, cell)| it && cell.is_some_and(|it| it.nominal > 0)).collect();
            let tops: Vec<_> = (0..nodes.len()).map(|at| pool.top_of(at)).collect();
            let pooled = tops.iter().map(|top| (*top, (pool.totals[*top].0, Vec::new()))).collect();
            let lent = vec![0; nodes.len()];
            lines.insert(name.clone(), Line { cells, is_offered, tops, lent, pooled });
        }
        let names: Vec<_> = members.iter().map(|it| it.1.cloned()).collect();
        let positions =
            names.iter().zip(0..).filter_map(|(name, at)| Some((name.clone()?, at))).collect();
        let has_waiting_borrower = vec![false; nodes.len()];
        Self { root: root.into(), nodes, names, positions, lines, has_waiting_borrower, updates: 0 }
    }

    pub fn queues(&self) -> impl Iterator<Item = &String> {
        self.positions.keys()
    }

    /// Takes in a queue whose quotas and cohort are as they were.
    pub fn set_use(&mut self, queue: &str, member: &Member) {
        let Some(&at) = self.positions.get(queue) else { return };
        self.nodes[at].has_waiting_jobs = member.has_waiting_jobs;
        for (name, line) in &mut self.lines {
            line.cells[at] = member.cells.get(name).copied();
        }
    }

    /// Works the loans out again. At the first update, every queue's have changed.
    pub fn update(&mut self, now: i64) -> LoanChanges {
        self.updates += 1;
        let (mut has_changed, mut has_use_risen) =
            (vec![self.updates == 1; self.nodes.len()], false);
        let mut is_wanted = vec![false; self.nodes.len()];
        let do_jobs_wait = self.nodes.iter().any(|it| it.has_waiting_jobs);
        for line in self.lines.values_mut() {
            let pool = Pool::new(&self.nodes, &line.cells);
            let old = std::mem::replace(&mut line.lent, pool.loans());
            for (at, lent) in line.lent.iter().enumerate() {
                has_changed[at] |= old[at] != *lent;
            }
            for (at, wanted) in
                do_jobs_wait.then(|| pool.wanted()).into_iter().flatten().enumerate()
            {
                is_wanted[at] |= wanted && line.is_offered[at];
            }
            for (top, (_, peaks)) in &mut line.pooled {
                let amount = narrow(pool.totals[*top].1 + line.lent[*top]);
                let passed = peaks.partition_point(|it| it.amount > amount);
                has_use_risen |= peaks.last().is_some_and(|it| it.amount < amount);
                let since = peaks.drain(passed..).next().map_or(now, |it| it.since);
                peaks.push(Peak { amount, since, update: self.updates });
            }
        }
        let was_wanted = std::mem::replace(&mut self.has_waiting_borrower, is_wanted);
        let changed = (0..self.nodes.len())
            .filter(|&at| has_changed[at] || was_wanted[at] != self.has_waiting_borrower[at]);
        LoanChanges {
            queues: changed.filter_map(|at| self.names[at].clone()).collect(),
            has_use_risen,
            is_first: self.updates == 1,
        }
    }

    /// What a queue lends, as of the last update.
    pub fn lending_of(&self, queue: &str) -> Option<Lending> {
        let at = *self.positions.get(queue)?;
        let loans = self.lines.iter().filter_map(|(name, line)| {
            let (own, (quota, peaks)) = (line.cells[at]?, line.pooled.get(&line.tops[at])?);
            let kept = own.kept_of(own.nominal);
            let kept_use = narrow(own.used.min(kept));
            let loan = Loan {
                lent: narrow(line.lent[at]),
                is_offered: line.is_offered[at],
                tree_use: peaks.last()?.amount.saturating_add(kept_use),
                tree_quota: narrow(quota + kept),
                kept_use,
                update: self.updates,
            };
            Some((name.clone(), loan))
        });
        let has_waiting_borrower = self.has_waiting_borrower[at];
        Some(Lending { root: self.root.clone(), has_waiting_borrower, loans: loans.collect() })
    }

    /// Brings the tree's use in a queue's loan up to date, and returns the peaks that it has had meanwhile.
    pub fn take_peaks(&self, queue: &str, line: &str, loan: &mut Loan) -> Vec<Peak> {
        let Some((at, line)) = self.positions.get(queue).zip(self.lines.get(line)) else {
            return Vec::new();
        };
        let peaks = line.pooled.get(&line.tops[*at]).map_or(&[][..], |(_, it)| it);
        let new = peaks[peaks.partition_point(|it| it.update <= loan.update)..].iter();
        let new: Vec<_> =
            new.map(|it| Peak { amount: it.amount.saturating_add(loan.kept_use), ..*it }).collect();
        (loan.tree_use, loan.update) =
            (new.last().map_or(loan.tree_use, |it| it.amount), self.updates);
        new
    }
}

fn narrow(amount: i128) -> i64 {
    amount.try_into().unwrap_or(i64::MAX)
}
