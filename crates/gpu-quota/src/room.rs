//! Who fits under a namespace's ceilings.

use std::sync::Arc;

use foldhash::HashMap;
use quotum_api::tensor_fusion::{Claim, Measure, Usage, Verdict};
use quotum_reconcile::Name;

use crate::GpuQuotaLedger;
use crate::account::{Account, Standing, Worker};

/// What the gate does next.
#[derive(Default)]
pub struct Release {
    pub pods: Vec<Arc<str>>,
    /// What those take that no Workload has reserved.
    pub unpaid: Usage,
    /// A pod is left that would take freed room.
    pub is_contended: bool,
}

/// Charges that no Workload's books have yet, by whether a reservation pays for them.
#[derive(Default)]
struct Spending<'a> {
    paid: HashMap<&'a str, Usage>,
    unpaid: Usage,
}

impl<'a> Spending<'a> {
    /// Returns the part that the Workload has nothing left for.
    fn add(
        &mut self,
        account: Option<&Account>,
        workload: Option<&'a str>,
        charge: Usage,
    ) -> Usage {
        let mut unpaid = charge;
        if let Some((workload, payer)) =
            workload.and_then(|it| Some((it, account?.payers.get(it)?)))
        {
            let paid = self.paid.entry(workload).or_default();
            unpaid = charge.beyond(payer.unspent().beyond(*paid));
            *paid = *paid + charge - unpaid;
        }
        self.unpaid = self.unpaid + unpaid;
        unpaid
    }

    fn total(&self) -> Usage {
        self.paid.values().copied().sum::<Usage>() + self.unpaid
    }
}

fn fits(charge: Usage, used: Usage, ceilings: Usage) -> bool {
    Measure::ALL.into_iter().all(|it| charge[it] == 0 || used[it] + charge[it] <= ceilings[it])
}

impl GpuQuotaLedger {
    /// Released pods, granted claims, and what admitted Workloads have yet to spend.
    pub fn used(&self, namespace: &str) -> Usage {
        self.accounts.get(namespace).map(|it| it.charged + it.unspent()).unwrap_or_default()
            + self.claimed(namespace).unpaid
    }

    fn claimed<'a>(&'a self, namespace: &'a str) -> Spending<'a> {
        let claims = self.rules.of(namespace).flat_map(|(_, it)| &it.claims);
        let mut claimed = Spending::default();
        for (uid, claim) in claims.filter(|(_, it)| it.verdict == Some(Verdict::Granted)) {
            let growth = self.growth(namespace, uid, claim);
            claimed.add(self.accounts.get(namespace), claim.workload.as_deref(), growth);
        }
        claimed
    }

    /// What a claim is for, beyond what its pod is charged already.
    fn growth(&self, namespace: &str, uid: &str, claim: &Claim) -> Usage {
        let worker = self.accounts.get(namespace).and_then(|it| it.workers.get(&*claim.pod));
        let charged = worker.filter(|it| *it.uid == *uid && it.standing == Standing::Charged);
        let wanted = self.price(&claim.ask, self.model_of_node(claim.node.as_deref())).charge;
        wanted.beyond(charged.map(|it| it.price.charge).unwrap_or_default())
    }

    pub(crate) fn has_come_true(&self, namespace: &str, uid: &str, claim: &Claim) -> bool {
        let worker = self.accounts.get(namespace).and_then(|it| it.workers.get(&*claim.pod));
        worker.is_some_and(|it| *it.uid == *uid && it.ask == claim.ask)
    }

    pub fn judge(&self, namespace: &str, uid: &str, claim: &Claim) -> Verdict {
        let model = self.rules.size_for(&claim.ask, self.model_of_node(claim.node.as_deref()));
        let (account, release) = (self.accounts.get(namespace), self.release(namespace));
        let mut spending = self.claimed(namespace);
        for worker in release.pods.iter().filter_map(|it| account?.workers.get(it)) {
            spending.add(account, worker.workload.as_deref(), worker.price.charge);
        }
        let (charged, unspent) = account.map(|it| (it.charged, it.unspent())).unwrap_or_default();
        let (reserved, running) = (charged + unspent + spending.unpaid, charged + spending.total());
        let growth = self.growth(namespace, uid, claim);
        let unpaid = spending.add(account, claim.workload.as_deref(), growth);
        // A pod that is paid for still waits for those that are on their way out.
        let shortage = || {
            (self.rules.shortage(namespace, reserved, unpaid))
                .or_else(|| self.rules.shortage(namespace, running, growth))
        };
        self.rules
            .breach(namespace, &claim.ask, &model)
            .or_else(shortage)
            .map_or(Verdict::Granted, Verdict::Refused)
    }

    /// Pods that a Workload has paid for go first. One that does not fit holds up no other.
    pub fn release(&self, namespace: &str) -> Release {
        let mut release = Release::default();
        let Some(account) = self.accounts.get(namespace).filter(|it| !it.line.is_empty()) else {
            return release;
        };
        let claimed = self.claimed(namespace);
        let (ceilings, mut used) = (self.ceilings(namespace), account.charged + claimed.total());
        let (mut spent, mut unpaid) = (claimed.paid, Vec::new());
        for (name, worker) in account.line.iter().map(|(_, name)| (name, &account.workers[name])) {
            let charge = worker.price.charge;
            match account
                .budget_of(worker)
                .map(|(payer, budget)| (spent.entry(payer).or_default(), budget))
            {
                Some((spent, budget)) if fits(charge, *spent, budget) => {
                    if fits(charge, used, ceilings) && self.objection(namespace, worker).is_none() {
                        (used, *spent) = (used + charge, *spent + charge);
                        release.pods.push(name.clone());
                    }
                }
                _ => unpaid.push((name, worker)),
            }
        }
        used = used + account.unspent() - spent.into_values().sum();
        for (name, worker) in unpaid {
            let charge = worker.price.charge;
            let may_run = || self.objection(namespace, worker).is_none();
            if !fits(charge, used, ceilings) {
                release.is_contended =
                    release.is_contended || (fits(charge, Usage::default(), ceilings) && may_run());
            } else if may_run() {
                (used, release.unpaid) = (used + charge, release.unpaid + charge);
                release.pods.push(name.clone());
            }
        }
        release
    }

    /// What keeps it gated however much is free.
    fn objection(&self, namespace: &str, worker: &Worker) -> Option<String> {
        self.rules.quotas.get(namespace)?;
        worker.problem.clone().or_else(|| {
            self.rules.breach(namespace, &worker.ask, &self.rules.size_for(&worker.ask, None))
        })
    }

    /// With whether freed room would not help. Absent unless the pod waits for this quota alone.
    pub fn why_gated(&self, pod: &Name) -> Option<(String, bool)> {
        let (namespace, rules) = (&pod.namespace, &self.rules);
        let worker = self.worker_of(pod).filter(|it| it.standing == Standing::Gated)?;
        let charge = worker.price.charge;
        let is_too_large = !fits(charge, Usage::default(), self.ceilings(namespace));
        let shortage =
            || Some((rules.shortage(namespace, self.used(namespace), charge)?, is_too_large));
        self.objection(namespace, worker).map(|it| (it, true)).or_else(shortage)
    }

    /// What is charged beyond the reservations of Workloads. The pods of one that `has_let_go`
    /// are on their way out, and the gate makes their successors wait for them.
    pub fn foreign(&self, namespace: &str, has_let_go: impl Fn(&str) -> bool) -> Usage {
        let claimed = self.claimed(namespace).unpaid;
        let Some(account) = self.accounts.get(namespace) else { return claimed };
        let paid = account.payers.iter().map(|(name, it)| {
            match it.reservation.is_empty() && has_let_go(name) {
                true => it.spent,
                false => it.spent - it.spent.beyond(it.reserved),
            }
        });
        account.charged - paid.sum() + claimed
    }
}

impl Account {
    /// Its Workload, and what that has left.
    fn budget_of<'a>(&self, worker: &'a Worker) -> Option<(&'a str, Usage)> {
        let workload = worker.workload.as_deref()?;
        Some((workload, self.payers.get(workload)?.unspent()))
    }
}
