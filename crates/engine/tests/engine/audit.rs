//! The quota tree, recomputed from nothing but the declared quotas and the holders.

use std::collections::{BTreeMap, BTreeSet};

use quotum_engine::{
    Admission, Amount, Decision, Domain, Extent, FlavorResource, Lifetime, PreemptionPolicy, Quota,
    QuotaNodeId, ResourceId, WaitCause, WorkloadId,
};

use crate::world::World;

struct Recount {
    quota: Amount,
    kept: Amount,
    usage: Amount,
    limit: Amount,
}

fn declared(world: &World, id: QuotaNodeId, flavor_resource: FlavorResource) -> Quota {
    let quotas = &world.quota_nodes[&id].quotas;
    quotas
        .iter()
        .find(|(it, _)| *it == flavor_resource)
        .map(|(_, quota)| *quota)
        .unwrap_or_default()
}

fn admissions(world: &World) -> Vec<&Admission> {
    let holds =
        world.jobs.keys().filter_map(|job| world.engine.workload(*job)?.quota_reservation());
    holds.map(|reserved| &reserved.admission).collect()
}

fn recount(
    world: &World,
    all: &[&Admission],
    id: QuotaNodeId,
    flavor_resource: FlavorResource,
) -> Recount {
    let own = declared(world, id, flavor_resource);
    let admissions = all.iter().filter(|it| id == it.queue.into());
    let (mut quota, mut usage) =
        (own.nominal, admissions.map(|it| it.amount_of(flavor_resource)).sum());
    for (child, _) in world.quota_nodes.iter().filter(|(_, it)| it.parent == Some(id)) {
        let child = recount(world, all, *child, flavor_resource);
        quota += child.quota - child.kept;
        usage += Amount::max(Amount::ZERO, child.usage - child.kept);
    }
    let kept = own.lending_limit.map_or(Amount::ZERO, |limit| (quota - limit).max(Amount::ZERO));
    let may_borrow = world.quota_nodes[&id]
        .parent
        .map_or(Amount::ZERO, |_| own.borrowing_limit.unwrap_or(Amount::UNLIMITED));
    Recount { quota, kept, usage, limit: quota + may_borrow }
}

/// Checks usage against a recount. Returns each overdraft, which only lowering a quota may cause and nothing may
/// deepen.
pub fn check(world: &World, before: Option<&[Amount]>) -> Vec<Amount> {
    let admissions = admissions(world);
    let cells = world.quota_nodes.keys().flat_map(|id| {
        world.flavor_resources.iter().map(|flavor_resource| (*id, *flavor_resource))
    });
    let overdrafts = cells.enumerate().map(|(index, (id, flavor_resource))| {
        let Recount { usage, limit, .. } = recount(world, &admissions, id, flavor_resource);
        assert_eq!(world.engine.usage(id, flavor_resource), usage, "usage of {id:?}");
        let allowed = before.is_none_or(|before| usage - limit <= before[index]);
        assert!(allowed, "{id:?} uses {usage:?}, over its limit of {limit:?}");
        (usage - limit).max(Amount::ZERO)
    });
    overdrafts.collect()
}

/// Checks that no workload waits that may evict any borrower, and whose queue's own quota has room in some flavor.
pub fn every_owner_runs(world: &World) {
    every_owner_runs_but(world, &[]);
}

pub fn every_owner_runs_but(world: &World, excused: &[WorkloadId]) {
    let (engine, all) = (&world.engine, admissions(world));
    for queue in &world.queues {
        let spec = engine.queue_spec(*queue);
        let served = if spec.strict_fifo { 1 } else { usize::MAX };
        let may_reclaim = spec.active && spec.preemption.within_cohort == PreemptionPolicy::Anybody;
        for id in engine.pending(*queue).into_iter().take(served).filter(|_| may_reclaim) {
            let sets = world.jobs[&id].1.pod_sets();
            let has_room = |flavor_resource: FlavorResource| {
                let wanted = sets.iter().flat_map(|set| {
                    let each =
                        set.per_pod.iter().filter(move |it| it.0 == flavor_resource.resource);
                    each.map(|(_, each)| Amount::from(*each) * set.count)
                });
                let Recount { usage, quota, .. } =
                    recount(world, &all, (*queue).into(), flavor_resource);
                usage + wanted.sum::<Amount>() <= quota
            };
            let is_owner = spec.groups.iter().all(|group| {
                let fits = |&flavor| {
                    group
                        .resources
                        .iter()
                        .all(|&resource| has_room(FlavorResource { resource, flavor }))
                };
                // Pod sets choose one by one, and an earlier one can take what a later one needed.
                if sets.len() == 1 {
                    group.flavors.iter().any(fits)
                } else {
                    group.flavors.iter().all(fits)
                }
            });
            assert!(!is_owner || excused.contains(&id), "{id:?} cannot reclaim");
        }
    }
}

/// Checks that none of the decisions that followed one input took back another.
pub fn nothing_is_undone(
    world: &World,
    before: &BTreeMap<WorkloadId, Admission>,
    decided: &[Decision],
) {
    for (index, decision) in decided.iter().enumerate() {
        let Decision::Evicted { victim, .. } = *decision else { continue };
        assert!(
            !decided[..index].contains(&Decision::Reserved(victim)),
            "{victim:?} had just started"
        );
        let held = world
            .engine
            .workload(victim)
            .and_then(|it| it.quota_reservation())
            .map(|it| &it.admission);
        assert!(held != before.get(&victim), "{victim:?} is back where it was");
    }
}

/// Checks that every workload that fits runs. Only a strict queue, which blocks and holds room by design, may keep one
/// out.
pub fn whatever_fits_runs(world: &mut World) {
    let engine = &world.engine;
    if world
        .queues
        .iter()
        .any(|it| engine.queue_spec(*it).strict_fifo && engine.pending_count(*it) > 0)
    {
        return;
    }
    // Pod sets choose greedily, so with several a flavor filling up can make a workload fit.
    for (id, _) in world.jobs.iter().filter(|(_, (_, shape))| shape.pod_sets().len() == 1) {
        let wait = world.engine.why_pending(*id);
        assert!(
            wait.is_none_or(|it| !it.shortages.is_empty() || it.cause == WaitCause::QueueInactive),
            "{id:?} fits and waits"
        );
    }
}

/// Checks that nodes and namespace limits are charged for the holders and the reservations, and nothing else. [`check`]
/// shows that between rounds quota is charged for the holders alone.
pub fn reservations(world: &World) {
    let (engine, holders) = (&world.engine, admissions(world));
    let reservations = engine.reservations();
    for it in reservations {
        assert!(
            !matches!(it.lifetime, Lifetime::Round | Lifetime::Cycle),
            "{it:?} outlived its round"
        );
    }
    for id in &world.limits {
        let held = holders.iter().flat_map(|it| &it.charges);
        let all = held.chain(reservations.iter().flat_map(|it| it.charges()));
        let total: Amount = all.filter(|(it, _)| it == id).map(|(_, amount)| *amount).sum();
        assert_eq!(engine.limit_usage(*id), total, "usage of {id:?}");
    }
    let mut taken = BTreeMap::<(&str, ResourceId), Amount>::new();
    let held = holders.iter().flat_map(|it| &*it.placements);
    for placement in held.chain(reservations.iter().flat_map(|it| it.placements())) {
        for (domain, pods) in &placement.domains {
            let Domain::Host(host) = domain else { panic!("every topology ends in hosts") };
            for (resource, each) in &placement.size {
                *taken.entry((host, *resource)).or_default() += Amount::from(*each) * *pods;
            }
        }
    }
    for node in engine.nodes() {
        for &(resource, has) in &node.node.allocatable {
            let taken = taken.get(&(&**node.name, resource)).copied().unwrap_or_default();
            assert_eq!(node.free(resource), Amount::from(has) - taken, "free on {}", node.name);
        }
    }
}

/// Checks that every pod of a holder has a node, as close to the others as it asked, and no node is overbooked.
pub fn placements(world: &World) {
    let mut used = BTreeMap::<_, i64>::new();
    for (id, (_, shape)) in world.jobs.iter().filter(|_| !world.nodes.is_empty()) {
        let Some(reserved) = world.engine.workload(*id).and_then(|it| it.quota_reservation())
        else {
            continue;
        };
        let sets = shape.pod_sets().iter().enumerate();
        for (index, set) in sets.filter(|(_, set)| !set.per_pod.is_empty()) {
            let placement = reserved.admission.placements.iter().find(|it| it.pod_set == index);
            let domains = &placement.expect("a placement").domains;
            assert_eq!(
                domains.iter().map(|(_, pods)| pods).sum::<u32>(),
                reserved.admission.counts[index]
            );
            let mut required = BTreeSet::new();
            for (domain, pods) in domains {
                let host = domain.values().concat();
                if let Some(Extent::Required(level)) =
                    set.topology_request.as_ref().map(|it| &it.extent)
                {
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
