//! What a cluster would accept, and is probably not meant.

use quotum_api::Kind;
use quotum_control::{Control, WaitCategory, WaitReason};
use quotum_engine::{Amount, Engine, PreemptionPolicy, QueueId, QuotaNodeId};
use quotum_lifecycle::Capacity;
use quotum_reconcile::{Key, Name};
use quotum_simulator::SimulatedCluster;
use quotum_views::Severity;

use crate::admission_checks;
use crate::hardware::{Balance, balances};
use crate::job_status::{JobStatus, job_status, workload_of};
use crate::pod_refusals::refusal;
use crate::{names, outlook, quantity};

/// The reasons of false conditions that mean a mistake in the object, which reading it may not have found.
const FAULTS: [&str; 19] = [
    "AdmissionCheckNotFound",
    "TopologyNotFound",
    "CapacityExceeded",
    "InvalidProfile",
    "ProfileNotFound",
    "RackOwnershipConflict",
    "PlacementConflicts",
    "TargetNotFound",
    "InvalidTarget",
    "Conflicted",
    "InvalidSpec",
    "QuotaNotFound",
    "InvalidStrategy",
    "InvalidQuotaKind",
    "InvalidSettings",
    "DuplicateDescriptor",
    "KueueOperatorAlreadyInstalled",
    "InvalidConfigMap",
    "NoTeam",
];

pub struct Lint {
    pub about: Key,
    pub severity: Severity,
    pub message: String,
    pub hint: Option<String>,
}

impl Lint {
    pub fn error(about: Key, message: String) -> Self {
        Self { about, severity: Severity::Error, message, hint: None }
    }

    pub fn warning(about: Key, message: String, hint: Option<&str>) -> Self {
        Self { about, severity: Severity::Warning, message, hint: hint.map(Into::into) }
    }
}

pub fn lints<'a>(
    cluster: &mut SimulatedCluster,
    written: impl Iterator<Item = &'a Key>,
) -> Vec<Lint> {
    let mut all: Vec<_> = written
        .filter_map(|key| {
            if key.kind.is_job() || key.kind == Kind::Workload {
                job_that_never_starts(cluster, key)
            } else {
                fault(cluster, key)
            }
        })
        .collect();
    let control = cluster.control();
    let (engine, census) = (control.capacity(), control.census());
    for queue in control.catalog().quotas().queue_ids() {
        all.extend(unreachable(
            control,
            queue,
            census
                .local_queues
                .iter()
                .filter(|(_, it)| it.cluster_queue == Some(queue))
                .map(|(name, _)| name),
        ));
        all.extend(cannot_reclaim(control, queue));
        all.extend(mixes_topologies(engine, queue));
    }
    all.extend(census.cohorts.iter().filter_map(|it| mistaken_for_a_cap(control, *it)));
    all.extend(admission_checks::unanswered(cluster, false));
    all.extend(beyond_the_hardware(engine));
    all.extend(outlook::lints(cluster));
    all.extend(crate::budgets::lints(cluster));
    all
}

/// Warnings about what would make the figures of a run mislead: racks that were not made, so that there only seem to be
/// too few Nodes, admission checks that nothing answers, and rows that are in no figure.
pub fn run_warnings(cluster: &SimulatedCluster) -> impl Iterator<Item = String> {
    let inventories = cluster.objects_of(Kind::SgpuInventory);
    let faults = inventories.filter_map(|(key, _)| fault(cluster, key));
    let faults = faults.chain(admission_checks::unanswered(cluster, true));
    let of_rows = cluster.unmanaged_namespaces_of_rows().map(|namespace| {
        format!(
            "rows of namespace {namespace} ran outside every queue and are not counted, because \
             managedJobsNamespaceSelector does not select it"
        )
    });
    faults.map(|it| format!("{}: {}", it.about, it.message)).chain(of_rows)
}

fn account(engine: &Engine, kind: Kind, id: impl Into<QuotaNodeId>) -> Key {
    Name::global(engine.name_of(id)).key(kind)
}

fn fault(cluster: &SimulatedCluster, key: &Key) -> Option<Lint> {
    let mut conditions = cluster.object(key)?["status"]["conditions"].as_array()?.iter();
    let fault = conditions.find(|it| {
        it["status"] == "False" && FAULTS.iter().any(|reason| it["reason"] == *reason)
    })?;
    Some(Lint::warning(key.clone(), fault["message"].as_str()?.into(), None))
}

fn job_that_never_starts(cluster: &mut SimulatedCluster, key: &Key) -> Option<Lint> {
    if let Some(why) = workload_of(cluster, key).and_then(|it| refusal(cluster, &it)) {
        return Some(Lint::warning(
            key.clone(),
            why,
            Some("set it in each container, or give the namespace a LimitRange with a default"),
        ));
    }
    let JobStatus::Waiting(why) = job_status(cluster, key) else { return None };
    let is_said_elsewhere = why.reason.is_fault_of_queue() || why.reason == WaitReason::NoWorkload;
    match why.reason.category() {
        _ if cluster.object(key).is_none() => Some(Lint::error(key.clone(), why.message)),
        WaitCategory::NeverFits | WaitCategory::Inadmissible if !is_said_elsewhere => {
            Some(Lint::warning(
                key.clone(),
                format!("it can never start: {}", why.message),
                Some("`quotum explain` says what would start it"),
            ))
        }
        _ => None,
    }
}

fn unreachable<'a>(
    control: &Control,
    queue: QueueId,
    feeders: impl Iterator<Item = &'a Name> + Clone,
) -> Option<Lint> {
    let key = account(control.capacity(), Kind::ClusterQueue, queue);
    let (message, hint) = match feeders.clone().next() {
        None => (
            "no LocalQueue points at it, so no job can reach it",
            "add a LocalQueue in the team's namespace",
        ),
        Some(_)
            if feeders
                .clone()
                .any(|it| control.catalog().admits_from(&key.name.name, &it.namespace)) =>
        {
            return None;
        }
        Some(_) => (
            "spec.namespaceSelector matches no namespace that has a LocalQueue for it",
            "a missing selector matches nothing, and `namespaceSelector: {}` matches all",
        ),
    };
    Some(Lint::warning(key, message.into(), Some(hint)))
}

fn cannot_reclaim(control: &Control, queue: QueueId) -> Option<Lint> {
    let engine = control.capacity();
    if engine.queue_spec(queue).preemption.within_cohort != PreemptionPolicy::Nobody {
        return None;
    }
    let root = engine.path(queue).last();
    let lent = engine
        .quotas_of(queue)
        .iter()
        .filter(|(_, it)| it.nominal.is_positive() && it.lending_limit != Some(Amount::ZERO));
    let (pair, borrower) = lent.into_iter().find_map(|(pair, _)| {
        let mut others = control
            .catalog()
            .quotas()
            .queue_ids()
            .filter(|it| *it != queue && engine.path(*it).last() == root);
        let may_borrow = |it: &QueueId| {
            engine
                .quotas_of(*it)
                .iter()
                .any(|(own, it)| own == pair && it.borrowing_limit != Some(Amount::ZERO))
        };
        Some((*pair, others.find(may_borrow)?))
    })?;
    let (flavor, resource) = names(engine, pair);
    let message = format!(
        "it lends {resource} in {flavor} to {}, and can never reclaim it",
        engine.name_of(borrower)
    );
    let hint = "set spec.preemption.reclaimWithinCohort, or keep some with a lendingLimit of 0";
    Some(Lint::warning(account(engine, Kind::ClusterQueue, queue), message, Some(hint)))
}

/// Warns of a flavor with a topology beside one without. As in Kueue, only a job that asks for a topology
/// gets the first.
fn mixes_topologies(engine: &Engine, queue: QueueId) -> Option<Lint> {
    let flavors = engine.queue_spec(queue).groups.iter().flat_map(|it| &it.flavors);
    let (with, without): (Vec<_>, Vec<_>) =
        flavors.copied().partition(|it| engine.flavor_spec(*it).topology.is_some());
    let [with, without] = [with.first()?, without.first()?].map(|it| engine.flavor_name(*it));
    let message = format!(
        "a job without a topology annotation can never start on {with}, which has a topology, because {without} has none"
    );
    let hint = "give every flavor of the queue a topologyName, or annotate jobs with kueue.x-k8s.io/podset-unconstrained-topology";
    Some(Lint::warning(account(engine, Kind::ClusterQueue, queue), message, Some(hint)))
}

/// Warns of a cohort's quota that looks meant as a cap on its members, though it adds to their quotas. A shared pool is
/// taken to be smaller than any cap on them could be.
fn mistaken_for_a_cap(control: &Control, cohort: QuotaNodeId) -> Option<Lint> {
    let engine = control.capacity();
    engine.quotas_of(cohort).iter().find_map(|(pair, own)| {
        let members = control.catalog().quotas().queue_ids().filter(|it| engine.path(*it).any(|it| it == cohort));
        let theirs: Vec<_> = members.flat_map(|it| engine.quotas_of(it)).filter(|it| it.0 == *pair).map(|it| it.1.nominal).collect();
        theirs.iter().max().filter(|most| most.is_positive() && **most <= own.nominal)?;
        let (flavor, resource) = names(engine, *pair);
        let [own, all] = [own.nominal, own.nominal + theirs.iter().copied().sum::<Amount>()].map(|it| quantity(engine, *pair, it));
        let message = format!("its nominalQuota of {own} {resource} in {flavor} is no cap: it adds to its queues' quotas, which makes {all}");
        let hint = "a cohort's quota is a shared pool; to cap a cohort, give it a parent and a borrowingLimit";
        Some(Lint::warning(account(engine, Kind::Cohort, cohort), message, Some(hint)))
    })
}

fn beyond_the_hardware(capacity: &Capacity) -> impl Iterator<Item = Lint> {
    let mut all = balances(capacity);
    all.retain(|it| it.is_on_any_node && it.excess.is_positive());
    // Flavors with the same Nodes have the same balance.
    all.dedup_by(|a, b| a.view == b.view);
    all.into_iter().map(|Balance { pair, view, .. }| {
        let flavor = Name::global(capacity.flavor_name(pair.flavor)).key(Kind::ResourceFlavor);
        Lint::warning(
            flavor,
            view.to_string(),
            Some("jobs that fit the quota may find no Node with room"),
        )
    })
}
