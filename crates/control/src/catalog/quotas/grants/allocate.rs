//! Whose quota each grant takes. No two grants that overlap in time are given the same quota.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::grant::{GrantShare, GrantSource, GrantSourceKind, QuotaGrantSpec};
use quotum_engine::{Amount, FlavorResource, QuotaNodeId};
use quotum_lifecycle::Capacity;

use super::transfer::{self, Transfer};
use super::{QuotaKey, Quotas};
use crate::amounts::{to_amount, to_quota};

/// The reason and the message of a false `Accepted` condition.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub reason: String,
    pub message: String,
}

fn reject<T>(reason: &str, message: String) -> Result<T, Rejection> {
    Err(Rejection { reason: reason.into(), message })
}

/// Quota that an accepted grant has taken.
struct Taken {
    grant: Arc<str>,
    period: Range<Timestamp>,
    from: QuotaKey,
    amount: Amount,
}

/// Gives grants their quota, one after another.
pub(super) struct Allocator<'a> {
    quotas: &'a Quotas,
    capacity: &'a mut Capacity,
    now: Timestamp,
    taken: Vec<Taken>,
}

impl<'a> Allocator<'a> {
    pub fn new(quotas: &'a Quotas, capacity: &'a mut Capacity, now: Timestamp) -> Self {
        Self { quotas, capacity, now, taken: Vec::new() }
    }

    pub fn allocate(
        &mut self,
        name: &Arc<str>,
        spec: &QuotaGrantSpec,
        problem: Option<&str>,
    ) -> Result<Vec<Transfer>, Rejection> {
        if let Some(problem) = problem {
            return reject("Invalid", format!("The grant is invalid: {problem}"));
        }
        let (period, mut transfers) = (self.period_of(spec), Vec::new());
        for ((to, flavor_resource), amount) in self.received_by(spec)? {
            let transfer = |from, amount| Transfer { from, to, flavor_resource, amount };
            match &spec.from {
                Some(source) => {
                    let parts = self.take(source, (to, flavor_resource), amount, &period)?;
                    transfers
                        .extend(parts.into_iter().map(|(from, part)| transfer(Some(from), part)));
                }
                None => transfers.push(transfer(None, amount)),
            }
        }
        self.note_taken(name, &period, &transfers);
        Ok(transfers)
    }

    /// Gives an accepted grant the quota that it had. Absent if that is no longer there. Dividing a Cohort's quota anew would
    /// move it between queues whenever another grant ends, and could take what a later grant has been given.
    pub fn keep(
        &mut self,
        name: &Arc<str>,
        spec: &QuotaGrantSpec,
        shares: &[GrantShare],
    ) -> Option<Vec<Transfer>> {
        let Some(source) = spec.from.as_ref().filter(|it| it.kind == GrantSourceKind::Cohort)
        else {
            return self.allocate(name, spec, None).ok();
        };
        let (period, (top, beneath)) = (self.period_of(spec), self.nodes_of(source)?);
        let givers: BTreeMap<_, _> = beneath
            .into_iter()
            .chain([top])
            .map(|it| (transfer::name_of(it, self.capacity), it))
            .collect();
        let mut transfers = Vec::new();
        for (((to, flavor_resource), wanted), of) in
            self.received_by(spec).ok()?.into_iter().zip(&spec.resources)
        {
            let mut parts = BTreeMap::new();
            for share in shares
                .iter()
                .filter(|it| (&it.resource.flavor, &it.resource.name) == (&of.flavor, &of.name))
            {
                let from = *givers.get(&share.from).filter(|it| **it != to)?;
                let amount = to_quota(&of.name, share.resource.quantity);
                let fits =
                    amount.is_positive() && amount <= self.spare((from, flavor_resource), &period);
                parts.insert(from, fits.then_some(amount)?);
            }
            if parts.values().copied().sum::<Amount>() != wanted {
                return None;
            }
            transfers.extend(parts.into_iter().map(|(from, amount)| Transfer {
                from: Some(from),
                to,
                flavor_resource,
                amount,
            }));
        }
        self.note_taken(name, &period, &transfers);
        Some(transfers)
    }

    /// Who gives how much to a grant from a Cohort, in the form in which its status keeps that.
    pub fn shares(&self, spec: &QuotaGrantSpec, transfers: &[Transfer]) -> Vec<GrantShare> {
        if spec.from.as_ref().is_none_or(|it| it.kind != GrantSourceKind::Cohort) {
            return Vec::new();
        }
        let listed = transfer::to_status(transfers, self.capacity).into_iter();
        listed.filter_map(|it| Some(GrantShare { from: it.from?, resource: it.resource })).collect()
    }

    /// What is left of a grant's period.
    fn period_of(&self, spec: &QuotaGrantSpec) -> Range<Timestamp> {
        spec.start.0.max(self.now)..spec.end.0
    }

    fn note_taken(&mut self, name: &Arc<str>, period: &Range<Timestamp>, transfers: &[Transfer]) {
        self.taken.extend(transfers.iter().filter_map(|it| {
            Some(Taken {
                grant: name.clone(),
                period: period.clone(),
                from: (it.from?, it.flavor_resource),
                amount: it.amount,
            })
        }));
    }

    /// The quotas that a grant raises, and by how much.
    pub fn received_by(
        &mut self,
        spec: &QuotaGrantSpec,
    ) -> Result<Vec<(QuotaKey, Amount)>, Rejection> {
        let name = &spec.cluster_queue;
        let Some(queue) = self.quotas.queue_id(name) else {
            return reject("ClusterQueueNotFound", format!("There is no ClusterQueue {name}"));
        };
        let quotas = spec.resources.iter().map(|it| {
            let (resource, flavor) = (self.capacity.resource(&it.name), self.capacity.flavor(&it.flavor));
            let key = (queue.into(), FlavorResource { resource, flavor });
            match self.quotas.declared(key, self.capacity) {
                Some(_) => Ok((key, to_quota(&it.name, it.quantity))),
                None => reject("ResourceNotCovered", format!(
                    "ClusterQueue {name} does not list {} in flavor {}. Add it, with a nominalQuota of 0 if it has none of its own",
                    it.name, it.flavor
                )),
            }
        });
        quotas.collect()
    }

    /// Takes from the source's own quota. What a Cohort lacks comes from the others beneath it, in proportion to what each has.
    fn take(
        &self,
        source: &GrantSource,
        (to, flavor_resource): QuotaKey,
        wanted: Amount,
        period: &Range<Timestamp>,
    ) -> Result<Vec<(QuotaNodeId, Amount)>, Rejection> {
        let GrantSource { kind, name } = source;
        let Some((top, beneath)) = self.nodes_of(source) else {
            return reject("SourceNotFound", format!("There is no {kind:?} {name}"));
        };
        let spare = |node| (node, self.spare((node, flavor_resource), period));
        let (own, others) = (
            spare(top).1,
            beneath.into_iter().filter(|it| *it != to).map(spare).collect::<Vec<_>>(),
        );
        let left = own + others.iter().map(|it| it.1).sum();
        let resource = self.capacity.resource_name(flavor_resource.resource);
        if left < wanted {
            let nodes: Vec<_> = others.iter().map(|it| it.0).chain([top]).collect();
            let competes = |it: &&Taken| {
                it.from.1 == flavor_resource
                    && nodes.contains(&it.from.0)
                    && overlap(&it.period, period)
            };
            let mut rivals: Vec<_> =
                self.taken.iter().filter(competes).map(|it| &*it.grant).collect();
            rivals.sort_unstable();
            rivals.dedup();
            let beside = if rivals.is_empty() {
                String::new()
            } else {
                format!(" beside QuotaGrant {}", rivals.join(" and "))
            };
            let [left, wanted] =
                [left, wanted].map(|it| self.capacity.quantity(flavor_resource.resource, it));
            let flavor = self.capacity.flavor_name(flavor_resource.flavor);
            return reject(
                "InsufficientQuota",
                format!(
                    "{kind:?} {name} has {left} of {resource} in flavor {flavor} to give in that period{beside}, and the grant needs {wanted}"
                ),
            );
        }
        let step = to_amount(resource, quotum_api::Quantity::from_milli(1)).max(1).into();
        let mut parts = in_proportion(wanted - own.min(wanted), others, step);
        parts.push((top, own.min(wanted)));
        parts.retain(|(_, part)| part.is_positive());
        Ok(parts)
    }

    /// A source, and the ClusterQueues and Cohorts beneath it in the order of their names.
    fn nodes_of(&self, source: &GrantSource) -> Option<(QuotaNodeId, Vec<QuotaNodeId>)> {
        if source.kind == GrantSourceKind::ClusterQueue {
            return Some((self.quotas.queue_id(&source.name)?.into(), Vec::new()));
        }
        let capacity = &*self.capacity;
        let is_source = |it: &QuotaNodeId| {
            capacity.as_queue(*it).is_none() && capacity.name_of(*it) == source.name
        };
        let all = self
            .quotas
            .queue_ids()
            .map(QuotaNodeId::from)
            .chain(self.quotas.cohort_ids().map(Into::into));
        let mut within: Vec<_> =
            all.filter(|it| capacity.path(*it).any(|above| is_source(&above))).collect();
        // A cohort needs no object.
        let top = capacity.path(*within.first()?).find(is_source)?;
        within.retain(|it| *it != top);
        Some((top, within))
    }

    /// What is left of a nominal quota at the time in a period at which grants have taken the most.
    fn spare(&self, key: QuotaKey, period: &Range<Timestamp>) -> Amount {
        let taken = || self.taken.iter().filter(|it| it.from == key && overlap(&it.period, period));
        let at = |time| {
            taken().filter(|it| it.period.contains(&time)).map(|it| it.amount).sum::<Amount>()
        };
        let most =
            taken().map(|it| at(it.period.start.max(period.start))).max().unwrap_or_default();
        self.quotas.declared(key, self.capacity).map_or(Amount::ZERO, |it| it.nominal) - most
    }
}

fn overlap(a: &Range<Timestamp>, b: &Range<Timestamp>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Divides an amount in whole steps. Rounding up leaves no remainder, and never takes more than a node has.
fn in_proportion(
    amount: Amount,
    mut spare: Vec<(QuotaNodeId, Amount)>,
    step: i128,
) -> Vec<(QuotaNodeId, Amount)> {
    let (mut rest, mut total) = (amount.get(), spare.iter().map(|it| it.1.get()).sum::<i128>());
    for (_, part) in &mut spare {
        let has = part.get();
        let exact = rest
            .checked_mul(has)
            .map_or(rest, |it| (it + total - 1).checked_div(total).unwrap_or(0).max(0));
        let taken = ((exact + step - 1) / step * step).min(has).min(rest);
        (*part, rest, total) = (Amount::new(taken), rest - taken, total - has);
    }
    spare
}
