//! Which pods and claims fit within a namespace's limits.

use std::sync::Arc;

use foldhash::HashMap;
use quotum_api::tensor_fusion::{Claim, Measure, Usage, Verdict};
use quotum_reconcile::Name;

use crate::GpuQuotaLedger;
use crate::namespace::{GateState, NamespaceLedger, Worker};

/// The gated pods that may start now.
#[derive(Default)]
pub struct Release {
    pub pods: Vec<Arc<str>>,
    /// The part of what the released pods take that no Workload has reserved.
    pub unpaid: Usage,
    /// Whether a pod is still gated that would take any room that is freed.
    pub is_contended: bool,
}

/// Charges that are not yet in any Workload's budget, split by whether a reservation pays for them.
#[derive(Default)]
struct Spending<'a> {
    paid: HashMap<&'a str, Usage>,
    unpaid: Usage,
}

impl<'a> Spending<'a> {
    /// Adds a charge, and returns the part that the Workload has nothing left for.
    fn add(
        &mut self,
        ledger: Option<&NamespaceLedger>,
        workload: Option<&'a str>,
        charge: Usage,
    ) -> Usage {
        let mut unpaid = charge;
        if let Some((workload, payer)) =
            workload.and_then(|it| Some((it, ledger?.budgets.get(it)?)))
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

fn fits(charge: Usage, used: Usage, limits: Usage) -> bool {
    Measure::ALL.into_iter().all(|it| charge[it] == 0 || used[it] + charge[it] <= limits[it])
}

impl GpuQuotaLedger {
    /// A namespace's use: released pods, granted claims, and what Workloads have yet to spend.
    pub fn used(&self, namespace: &str) -> Usage {
        self.by_namespace.get(namespace).map(|it| it.charged + it.unspent()).unwrap_or_default()
            + self.claimed(namespace).unpaid
    }

    fn claimed<'a>(&'a self, namespace: &'a str) -> Spending<'a> {
        let claims = self.rules.of(namespace).flat_map(|(_, it)| &it.claims);
        let mut claimed = Spending::default();
        for (uid, claim) in claims.filter(|(_, it)| it.verdict == Some(Verdict::Granted)) {
            let growth = self.growth(namespace, uid, claim);
            claimed.add(self.by_namespace.get(namespace), claim.workload.as_deref(), growth);
        }
        claimed
    }

    /// What a claim is for, beyond what its pod is charged already.
    fn growth(&self, namespace: &str, uid: &str, claim: &Claim) -> Usage {
        let worker = self.by_namespace.get(namespace).and_then(|it| it.workers.get(&*claim.pod));
        let charged = worker.filter(|it| *it.uid == *uid && it.state == GateState::Charged);
        let wanted = self.charge_for(&claim.ask, self.model_of_node(claim.node.as_deref())).usage;
        wanted.beyond(charged.map(|it| it.charge.usage).unwrap_or_default())
    }

    pub(crate) fn is_fulfilled(&self, namespace: &str, uid: &str, claim: &Claim) -> bool {
        let worker = self.by_namespace.get(namespace).and_then(|it| it.workers.get(&*claim.pod));
        worker.is_some_and(|it| *it.uid == *uid && it.ask == claim.ask)
    }

    pub fn judge(&self, namespace: &str, uid: &str, claim: &Claim) -> Verdict {
        let model = self.rules.size_for(&claim.ask, self.model_of_node(claim.node.as_deref()));
        let (ledger, release) = (self.by_namespace.get(namespace), self.release(namespace));
        let mut spending = self.claimed(namespace);
        for worker in release.pods.iter().filter_map(|it| ledger?.workers.get(it)) {
            spending.add(ledger, worker.workload.as_deref(), worker.charge.usage);
        }
        let (charged, unspent) = ledger.map(|it| (it.charged, it.unspent())).unwrap_or_default();
        let (reserved, running) = (charged + unspent + spending.unpaid, charged + spending.total());
        let growth = self.growth(namespace, uid, claim);
        let unpaid = spending.add(ledger, claim.workload.as_deref(), growth);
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

    /// Chooses the pods to release. Those that a Workload has paid for go first, and one that does
    /// not fit holds up no other.
    pub fn release(&self, namespace: &str) -> Release {
        let mut release = Release::default();
        let Some(ledger) = self.by_namespace.get(namespace).filter(|it| !it.gated.is_empty())
        else {
            return release;
        };
        let claimed = self.claimed(namespace);
        let (limits, mut used) = (self.total_limits(namespace), ledger.charged + claimed.total());
        let (mut spent, mut unpaid) = (claimed.paid, Vec::new());
        for (name, worker) in ledger.gated.iter().map(|(_, name)| (name, &ledger.workers[name])) {
            let charge = worker.charge.usage;
            match ledger
                .budget_of(worker)
                .map(|(payer, budget)| (spent.entry(payer).or_default(), budget))
            {
                Some((spent, budget)) if fits(charge, *spent, budget) => {
                    if fits(charge, used, limits)
                        && self.permanent_refusal(namespace, worker).is_none()
                    {
                        (used, *spent) = (used + charge, *spent + charge);
                        release.pods.push(name.clone());
                    }
                }
                _ => unpaid.push((name, worker)),
            }
        }
        used = used + ledger.unspent() - spent.into_values().sum();
        for (name, worker) in unpaid {
            let charge = worker.charge.usage;
            let may_run = || self.permanent_refusal(namespace, worker).is_none();
            if !fits(charge, used, limits) {
                release.is_contended =
                    release.is_contended || (fits(charge, Usage::default(), limits) && may_run());
            } else if may_run() {
                (used, release.unpaid) = (used + charge, release.unpaid + charge);
                release.pods.push(name.clone());
            }
        }
        release
    }

    /// Why a pod stays gated however much quota is free, if it does.
    fn permanent_refusal(&self, namespace: &str, worker: &Worker) -> Option<String> {
        self.rules.quotas.get(namespace)?;
        worker.problem.clone().or_else(|| {
            self.rules.breach(namespace, &worker.ask, &self.rules.size_for(&worker.ask, None))
        })
    }

    /// Why a pod waits, and whether that is for good. Absent unless it waits for this quota alone.
    pub fn why_gated(&self, pod: &Name) -> Option<(String, bool)> {
        let (namespace, rules) = (&pod.namespace, &self.rules);
        let worker = self.worker_of(pod).filter(|it| it.state == GateState::Gated)?;
        let charge = worker.charge.usage;
        let is_too_large = !fits(charge, Usage::default(), self.total_limits(namespace));
        let shortage =
            || Some((rules.shortage(namespace, self.used(namespace), charge)?, is_too_large));
        self.permanent_refusal(namespace, worker).map(|it| (it, true)).or_else(shortage)
    }

    /// What is charged beyond the reservations of Workloads. The pods of a Workload that `has_let_go` of its quota are
    /// left out: they are stopping, and the gate makes their successors wait for them.
    pub fn foreign(&self, namespace: &str, has_let_go: impl Fn(&str) -> bool) -> Usage {
        let claimed = self.claimed(namespace).unpaid;
        let Some(ledger) = self.by_namespace.get(namespace) else { return claimed };
        let paid = ledger.budgets.iter().map(|(name, it)| {
            match it.reservation.is_empty() && has_let_go(name) {
                true => it.spent,
                false => it.spent - it.spent.beyond(it.reserved),
            }
        });
        ledger.charged - paid.sum() + claimed
    }
}

impl NamespaceLedger {
    /// A pod's Workload, and what is left of that Workload's reservation.
    fn budget_of<'a>(&self, worker: &'a Worker) -> Option<(&'a str, Usage)> {
        let workload = worker.workload.as_deref()?;
        Some((workload, self.budgets.get(workload)?.unspent()))
    }
}
