//! The quota tree, recomputed from nothing but the declared quotas and the holders.

use std::collections::{BTreeMap, BTreeSet};

use quotum_engine::{AccountId, Admission, Amount, Cause, Extent, Pair, Quota, UNLIMITED};

use crate::world::World;

struct Recount {
    quota: Amount,
    kept: Amount,
    usage: Amount,
    limit: Amount,
}

fn declared(world: &World, id: AccountId, pair: Pair) -> Quota {
    let quotas = &world.accounts[&id].quotas;
    quotas.iter().find(|(it, _)| *it == pair).map(|(_, quota)| *quota).unwrap_or_default()
}

fn admissions(world: &World) -> Vec<&Admission> {
    let holds = world.jobs.keys().filter_map(|job| world.engine.workload(*job)?.hold());
    holds.map(|hold| &hold.admission).collect()
}

fn recount(world: &World, all: &[&Admission], id: AccountId, pair: Pair) -> Recount {
    let own = declared(world, id, pair);
    let admissions = all.iter().filter(|it| it.queue == id);
    let (mut quota, mut usage) = (own.nominal, admissions.map(|it| it.amount_of(pair)).sum());
    for (child, _) in world.accounts.iter().filter(|(_, it)| it.parent == Some(id)) {
        let child = recount(world, all, *child, pair);
        quota += child.quota - child.kept;
        usage += Amount::max(0, child.usage - child.kept);
    }
    let kept = own.lending_limit.map_or(0, |limit| (quota - limit).max(0));
    let may_borrow =
        world.accounts[&id].parent.map_or(0, |_| own.borrowing_limit.unwrap_or(UNLIMITED));
    Recount { quota, kept, usage, limit: quota + may_borrow }
}

/// Returns each overdraft, which only lowering a quota may cause and nothing may deepen.
pub fn check(world: &World, before: Option<&[Amount]>) -> Vec<Amount> {
    let admissions = admissions(world);
    let cells = world.accounts.keys().flat_map(|id| world.pairs.iter().map(|pair| (*id, *pair)));
    let overdrafts = cells.enumerate().map(|(index, (id, pair))| {
        let Recount { usage, limit, .. } = recount(world, &admissions, id, pair);
        assert_eq!(world.engine.usage(id, pair), usage, "usage of {id:?}");
        let allowed = before.is_none_or(|before| usage - limit <= before[index]);
        assert!(allowed, "{id:?} uses {usage}, over its limit of {limit}");
        (usage - limit).max(0)
    });
    overdrafts.collect()
}

/// No workload is kept waiting to end a ring while it fits its queue's own quota in every flavor.
pub fn no_owner_is_held_by_a_truce(world: &mut World) {
    for (id, (queue, shape)) in world.jobs.clone() {
        if world.engine.why_waiting(id).is_none_or(|wait| wait.cause != Cause::Truce) {
            continue;
        }
        let fits_nominal = world.pairs.iter().all(|pair| {
            let per_pod = shape.pod_sets().iter().flat_map(|set| {
                let wanted = set.per_pod.iter().filter(|(resource, _)| *resource == pair.resource);
                wanted.map(|(_, each)| Amount::from(*each) * Amount::from(set.count))
            });
            let Recount { usage, quota, .. } = recount(world, &admissions(world), queue, *pair);
            usage + per_pod.sum::<Amount>() <= quota
        });
        assert!(!fits_nominal, "{id:?} cannot reclaim");
    }
}

/// Only a strict queue, which blocks and holds room by design, may keep out a workload that fits.
pub fn whatever_fits_runs(world: &mut World) {
    let engine = &world.engine;
    if world
        .queues
        .iter()
        .any(|it| engine.queue_spec(*it).strict_fifo && engine.waiting_count(*it) > 0)
    {
        return;
    }
    // Pod sets choose greedily, so with several a flavor filling up can make a workload fit.
    for (id, _) in world.jobs.iter().filter(|(_, (_, shape))| shape.pod_sets().len() == 1) {
        let wait = world.engine.why_waiting(*id);
        assert!(wait.is_none_or(|wait| !wait.shortages.is_empty()), "{id:?} fits and waits");
    }
}

/// Every pod of a holder has a node, as close to the others as it asked, and no node is overbooked.
pub fn placements(world: &World) {
    let mut used = BTreeMap::<_, i64>::new();
    for (id, (_, shape)) in world.jobs.iter().filter(|_| !world.nodes.is_empty()) {
        let Some(hold) = world.engine.workload(*id).and_then(|it| it.hold()) else { continue };
        let sets = shape.pod_sets().iter().enumerate();
        for (index, set) in sets.filter(|(_, set)| !set.per_pod.is_empty()) {
            let placement = hold.admission.placements.iter().find(|it| it.pod_set == index);
            let sites = &placement.expect("a placement").sites;
            assert_eq!(
                sites.iter().map(|(_, pods)| pods).sum::<u32>(),
                hold.admission.counts[index]
            );
            let mut required = BTreeSet::new();
            for (site, pods) in sites {
                let host = site.values().concat();
                if let Some(Extent::Required(level)) = set.closeness.as_ref().map(|it| &it.extent) {
                    let is_led = set.group.is_some() && shape.pod_sets().len() > 1;
                    required.extend(
                        (!is_led).then(|| world.nodes[&host].labels.get(level).expect("a level")),
                    );
                }
                for (resource, each) in set.size() {
                    *used.entry((host.clone(), resource)).or_default() += each * i64::from(*pods);
                }
            }
            assert!(required.len() <= 1, "{id:?} is in {required:?}");
        }
    }
    for ((host, resource), amount) in used {
        let has = world.nodes[&host].allocatable.iter().find(|(it, _)| *it == resource);
        assert!(has.is_some_and(|(_, has)| amount <= *has), "{host} is overbooked");
    }
}
