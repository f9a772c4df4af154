//! The quota tree, with who borrows and who lends.

use std::collections::BTreeMap;

use quotum_api::{Kind, MILLI_PER_GPU, Resource};
use quotum_control::Census;
use quotum_engine::{Amount, FlavorResource, QuotaNodeId};
use quotum_lifecycle::Capacity;
use quotum_simulator::SimulatedCluster;
use quotum_views::{Account, Balance, Status};

use crate::outlook::outlook;
use crate::{names, quantity, seconds};

/// The quota trees of a cluster. With a namespace, only the trees that its LocalQueues feed.
pub fn status(cluster: &SimulatedCluster, namespace: Option<&str>) -> Status {
    let at = seconds(cluster.now());
    let control = cluster.control();
    let (engine, census) = (control.capacity(), control.census());
    let mut children = BTreeMap::<_, Vec<_>>::new();
    for id in
        census.cohorts.iter().copied().chain(census.cluster_queues.keys().map(|it| (*it).into()))
    {
        children.entry(engine.path(id).nth(1)).or_default().push(id);
    }
    children.values_mut().for_each(|it| it.sort_by_key(|id| engine.name_of(*id)));
    let is_shown = |root: &&QuotaNodeId| {
        let fed =
            census.local_queues.iter().filter(|(name, _)| Some(&*name.namespace) == namespace);
        namespace.is_none()
            || fed
                .filter_map(|(_, it)| it.cluster_queue)
                .any(|it| engine.path(it).last() == Some(**root))
    };
    let inactivity = |name: &str| control.catalog().quotas().inactivity_of(name).map(Into::into);
    let tree = Tree { engine, census: &census, children: &children, inactivity: &inactivity };
    let roots = children.get(&None).into_iter().flatten().filter(is_shown);
    let shown: Vec<_> = roots.clone().copied().collect();
    let outlook = outlook(cluster, |queue| match queue {
        Some(queue) if namespace.is_some() => {
            engine.path(queue).last().is_some_and(|it| shown.contains(&it))
        }
        _ => namespace.is_none(),
    });
    Status { at, outlook, trees: roots.map(|it| tree.account(*it, &Amounts::new()).0).collect() }
}

type Amounts = BTreeMap<FlavorResource, Amount>;

struct Tree<'a> {
    engine: &'a Capacity,
    census: &'a Census,
    children: &'a BTreeMap<Option<QuotaNodeId>, Vec<QuotaNodeId>>,
    inactivity: &'a dyn Fn(&str) -> Option<String>,
}

impl Tree<'_> {
    /// The account of a queue or a cohort, with the use and the nominal quota of its subtree. `lent` is what others use
    /// of that quota.
    fn account(&self, id: QuotaNodeId, lent: &Amounts) -> (Account, Amounts, Amounts) {
        let (engine, queue) = (self.engine, self.engine.as_queue(id));
        let count = queue.and_then(|it| self.census.cluster_queues.get(&it));
        let mut nominal: Amounts =
            engine.quotas_of(id).iter().map(|(pair, it)| (*pair, it.nominal)).collect();
        let mut used = Amounts::new();
        if count.is_some() {
            used.extend(engine.quota_usages(id).map(|it| (it.flavor_resource, it.usage)));
        }
        let name = engine.name_of(id);
        let mut account = Account {
            kind: if count.is_some() { Kind::ClusterQueue } else { Kind::Cohort }.name().into(),
            name: name.into(),
            inactive: count.and_then(|_| (self.inactivity)(name)),
            share: engine.policy().is_fair().then(|| engine.share(id).rounded_up()),
            running: queue.map_or(0, |it| engine.holder_count(it)) as u64,
            pending: count.map_or(0, |it| it.count.pending() as u64),
            ..Account::default()
        };
        let children = self.children.get(&Some(id)).map_or(&[][..], |it| it);
        for (child, lent) in children.iter().zip(self.loans(id, children, lent)) {
            let (child, their_use, their_quota) = self.account(*child, &lent);
            (account.running, account.pending) =
                (account.running + child.running, account.pending + child.pending);
            account.children.push(child);
            for (pair, amount) in their_use {
                *used.entry(pair).or_default() += amount;
            }
            for (pair, amount) in their_quota {
                *nominal.entry(pair).or_default() += amount;
            }
        }
        let balances = engine
            .quota_usages(id)
            .filter(|it| nominal.contains_key(&it.flavor_resource) || it.usage.is_positive())
            .map(|it| {
                let text = |amount: Option<&Amount>| {
                    quantity(engine, it.flavor_resource, amount.copied().unwrap_or(Amount::ZERO))
                        .to_string()
                };
                let (flavor, resource) = names(engine, it.flavor_resource);
                let borrowed = text(Some(&(it.usage - it.quota).max(Amount::ZERO)));
                Balance {
                    flavor,
                    resource,
                    used: text(used.get(&it.flavor_resource)),
                    nominal: text(nominal.get(&it.flavor_resource)),
                    borrowed,
                    lent: text(lent.get(&it.flavor_resource)),
                }
            });
        account.resources = balances.collect();
        let is_gpu = |name: &str| Resource::of(name).is_gpu();
        account.resources.sort_by(|a, b| {
            (!is_gpu(&a.resource), &a.resource, &a.flavor).cmp(&(
                !is_gpu(&b.resource),
                &b.resource,
                &b.flavor,
            ))
        });
        (account, used, nominal)
    }

    /// What each child of a cohort lends. Quota is pooled, so loans are attributed to the cohort's own quota first, and
    /// then to its children in proportion to what each has to spare.
    fn loans(
        &self,
        cohort: QuotaNodeId,
        children: &[QuotaNodeId],
        lent_out: &Amounts,
    ) -> Vec<Amounts> {
        let mut loans = vec![Amounts::new(); children.len()];
        for pair in self.engine.quota_usages(cohort).map(|it| it.flavor_resource) {
            let balances: Vec<_> = children
                .iter()
                .map(|it| self.engine.quota_usages(*it).find(|it| it.flavor_resource == pair))
                .collect();
            let spare = |at: usize| {
                balances[at]
                    .map_or(Amount::ZERO, |it| (it.quota - it.usage.max(it.kept)).max(Amount::ZERO))
            };
            let borrowed: Amount =
                balances.iter().flatten().map(|it| (it.usage - it.quota).max(Amount::ZERO)).sum();
            let own = self
                .engine
                .quotas_of(cohort)
                .iter()
                .find(|it| it.0 == pair)
                .map_or(Amount::ZERO, |it| it.1.nominal);
            let mut pool: Amount = (0..children.len()).map(spare).sum();
            let mut owed = (borrowed + lent_out.get(&pair).copied().unwrap_or_default() - own)
                .clamp(Amount::ZERO, pool);
            let (is_gpu, whole) =
                (self.engine.resource_type(pair.resource).is_gpu(), i128::from(MILLI_PER_GPU));
            let step = if is_gpu && owed.get() % whole == 0 { whole } else { 1 };
            for (at, loan) in
                loans.iter_mut().enumerate().filter(|(at, _)| spare(*at).is_positive())
            {
                let steps = owed.to_f64() * spare(at).to_f64() / pool.to_f64() / step as f64;
                let part = Amount::new(steps.round() as i128 * step);
                (owed, pool) = (owed - part.min(owed), pool - spare(at));
                loan.insert(pair, part);
            }
        }
        loans
    }
}
