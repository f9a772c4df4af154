//! Judges by the objects alone, with arithmetic of its own.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use quotum_api::Kind;
use serde_json::Value;

use super::budget_audit::BudgetAuditor;
use super::grant_audit::GrantAuditor;
use super::kubernetes::{UNREACHABLE, has_trait, is_complete, is_owned_by, is_released, owners};
use super::pod_audit::{self, PodAuditor, holds_gpus, pays_for_pods};
use super::policy_audit::MinRunTimeAuditor;
use super::server::{Server, is_deleting, is_live, items, name, text, uid};
use super::tenants::RESUMED;
use super::users::{Features, GPUS_PER_NODE, HOARD, TFLOPS_PER_GPU};
use crate::cluster::{GPU, condition, domains};

/// All cohort trees together. A grant between two adds nothing to their limit, so GPUs that are charged in both exceed it.
pub const COHORT: &str = "the cohort trees";
pub const NAMESPACE: &str = "the namespace";

pub type Amounts = BTreeMap<String, i64>;

/// Checks what must hold at every moment. Lowering a limit evicts nobody, and takes time to be seen, so use is compared
/// with the highest that each limit has been.
#[derive(Default)]
pub struct Auditor {
    highest: Amounts,
    /// How much of the server's log has been judged.
    position: usize,
    pub pods: PodAuditor,
    pub grants: GrantAuditor,
    pub min_run_times: MinRunTimeAuditor,
    /// Present in the schedules that have budgets.
    pub budgets: Option<BudgetAuditor>,
}

pub fn number(value: &Value) -> i64 {
    value.as_i64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0)
}

pub fn is(workload: &Value, type_: &str) -> bool {
    condition(workload, type_)["status"] == "True"
}

pub fn holds_quota(workload: &Value) -> bool {
    !workload["status"]["admission"].is_null() && !is(workload, "Finished")
}

pub fn gpus_of(pod: &Value) -> i64 {
    number(&pod["spec"]["containers"][0]["resources"]["requests"][GPU])
}

pub fn tflops_of(pod: &Value) -> i64 {
    number(&pod["metadata"]["annotations"]["tensor-fusion.ai/tflops-request"])
        + TFLOPS_PER_GPU * gpus_of(pod)
}

/// How many pods a Workload has not given back, and the GPUs of each.
pub fn size(workload: &Value) -> (i64, i64) {
    let (set, status) = (&workload["spec"]["podSets"][0], &workload["status"]);
    let admitted = status["admission"]["podSetAssignments"][0]["count"].as_i64();
    let left = number(&set["count"]) - number(&status["reclaimablePods"][0]["count"]);
    (left.min(admitted.unwrap_or(left)), gpus_of(&set["template"]))
}

pub fn booked(workload: &Value) -> i64 {
    if holds_quota(workload) { size(workload).0 * size(workload).1 } else { 0 }
}

/// Whether a queue is the bootstrap's, to which nothing is submitted.
pub fn is_default(queue: &Value) -> bool {
    name(queue) == "default"
}

pub fn queues(server: &Server) -> impl Iterator<Item = &Value> {
    server.all(Kind::ClusterQueue).filter(|it| !is_default(it))
}

pub fn nominal_of(queue: &str) -> String {
    format!("nominal in {queue}")
}

/// The limits as the specs give them, whatever QuotaGrants do to them.
pub fn limits(server: &Server) -> Amounts {
    let mut limits = Amounts::new();
    for queue in queues(server).chain(server.all(Kind::Cohort)) {
        let quota = &queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0];
        limits.insert(
            name(queue).into(),
            number(&quota["nominalQuota"]) + number(&quota["borrowingLimit"]),
        );
        limits.insert(nominal_of(name(queue)), number(&quota["nominalQuota"]));
        *limits.entry(COHORT.into()).or_default() += number(&quota["nominalQuota"]);
    }
    limits.extend(
        server
            .all(Kind::Node)
            .map(|it| (name(it).into(), number(&it["status"]["allocatable"][GPU]))),
    );
    let ceilings = server
        .all(Kind::GpuResourceQuota)
        .map(|it| number(&it["spec"]["total"]["requests"]["tflops"]));
    limits.extend(ceilings.map(|it| (NAMESPACE.into(), it)));
    limits
}

pub fn usage(server: &Server, features: &Features) -> Amounts {
    let mut usage = Amounts::new();
    let mut add = |name: &str, amount| *usage.entry(name.into()).or_default() += amount;
    for workload in server.all(Kind::Workload).filter(|it| holds_quota(it)) {
        let ((pods, each), admission) = (size(workload), &workload["status"]["admission"]);
        add(text(&admission["clusterQueue"]), pods * each);
        add(COHORT, pods * each);
        for (node, placed) in domains(&admission["podSetAssignments"][0]) {
            add(&node, i64::from(placed) * each);
        }
    }
    if features.gpu_quota {
        add(
            NAMESPACE,
            server.all(Kind::Pod).filter(|it| holds_gpus(it, server)).map(tflops_of).sum(),
        );
    }
    usage
}

impl Auditor {
    /// Checks what must hold at every moment.
    pub fn check(&mut self, server: &Server, features: &Features) -> Result<()> {
        let news = &server.log[std::mem::replace(&mut self.position, server.log.len())..];
        let has_changed = |kinds: &[Kind]| news.iter().any(|it| kinds.contains(&it.key.kind));
        if has_changed(&[Kind::ClusterQueue, Kind::Cohort, Kind::Node, Kind::GpuResourceQuota]) {
            self.raise_limits(server);
        }
        if has_changed(&[Kind::QuotaGrant, Kind::Workload]) {
            self.grants.check(server)?;
        }
        if has_changed(&[Kind::ClusterQueue, Kind::Cohort]) {
            self.min_run_times.note_values(server);
        }
        if has_changed(&[Kind::Workload]) {
            self.min_run_times.check(server)?;
        }
        // The limits only rise, so nothing but use can overstep them.
        if has_changed(&[Kind::Workload, Kind::Pod]) {
            for (name, used) in usage(server, features) {
                let limit =
                    self.highest.get(&name).copied().unwrap_or(0) + self.grants.most_added(&name);
                ensure!(used <= limit, "{used} of {limit} are booked in {name}");
            }
        }
        if has_changed(&[Kind::Workload, Kind::Pod, Kind::Job]) {
            check_nothing_starts_unpaid(server)?;
            self.pods.check(server)?;
            if !features.tenants && !features.gpu_quota && !features.topology {
                self.pods.check_no_harm(server)?;
            }
        }
        if has_changed(&[Kind::SgpuRack]) {
            let mut bound = BTreeSet::new();
            for node in slots(server).flatten() {
                ensure!(bound.insert(text(&node["uid"])), "{} has two slots", node["name"]);
            }
        }
        if has_changed(&[Kind::ResourceQuota]) {
            for quota in server.all(Kind::ResourceQuota) {
                let [hard, used] = [&quota["spec"]["hard"], &quota["status"]["used"]]
                    .map(|it| number(&it["requests.cpu"]));
                ensure!((2..=HOARD).contains(&hard), "the quota is {hard}, with {used} used");
            }
        }
        Ok(())
    }

    fn raise_limits(&mut self, server: &Server) {
        for (name, limit) in limits(server) {
            let highest = self.highest.entry(name).or_default();
            *highest = limit.max(*highest);
        }
        // A watch may still show one queue's old quota beside another's new one.
        let nominal = |queue: &Value| self.highest[&nominal_of(name(queue))];
        let cohort = queues(server).chain(server.all(Kind::Cohort)).map(nominal).sum();
        self.highest.insert(COHORT.into(), cohort);
    }
}

fn check_nothing_starts_unpaid(server: &Server) -> Result<()> {
    let holders = server.all(Kind::Workload).filter(|it| holds_quota(it));
    let paid: Vec<_> = holders.flat_map(owners).collect();
    let jobs = server
        .all(Kind::Job)
        .filter(|it| it["spec"]["suspend"] == false && !is_complete(it) && !has_trait(it, RESUMED));
    let pods =
        server.all(Kind::Pod).filter(|it| is_alone(it) && is_released(it) && !is_deleting(it));
    for job in jobs.chain(pods) {
        ensure!(paid.contains(&uid(job)), "{} runs without quota", name(job));
    }
    Ok(())
}

pub fn is_labelled(object: &Value) -> bool {
    !object["metadata"]["labels"]["kueue.x-k8s.io/queue-name"].is_null()
}

/// Whether a job was honestly submitted to a queue, to have a Workload of its own.
fn is_alone(job: &Value) -> bool {
    is_labelled(job) && name(job).starts_with("job")
}

/// The Node in each slot of each rack.
fn slots(server: &Server) -> impl Iterator<Item = Option<&Value>> {
    server
        .all(Kind::SgpuRack)
        .flat_map(|it| items(&it["spec"]["nodes"]))
        .map(|it| it.get("nodeRef"))
}

/// Checks what must hold once the faults are over.
pub fn check_calm(server: &Server, features: &Features) -> Result<()> {
    for object in
        [Kind::Workload, Kind::Pod, Kind::SgpuRack].into_iter().flat_map(|it| server.all(it))
    {
        let is_lost = has_trait(object, UNREACHABLE) && is_live(object);
        ensure!(!is_deleting(object) || is_lost, "{} is never let go", name(object));
    }
    pod_audit::check_calm(server)?;
    check_jobs(server)?;
    for queue in queues(server) {
        let shown = number(&queue["status"]["flavorsReservation"][0]["resources"][0]["total"]);
        let used = usage(server, features).get(name(queue)).copied().unwrap_or(0);
        ensure!(shown == used, "{} shows {shown}, and uses {used}", name(queue));
    }
    if features.fleet {
        check_fleet(server, features)?;
    }
    if features.bootstrap {
        check_defaults(server)?;
    }
    ensure!(is_hoard_cut(server), "the hoard is never cut");
    Ok(())
}

pub fn is_hoard_cut(server: &Server) -> bool {
    server.all(Kind::ResourceQuota).all(|it| number(&it["spec"]["hard"]["requests.cpu"]) <= 20)
}

fn check_jobs(server: &Server) -> Result<()> {
    let jobs = server
        .all(Kind::Job)
        .filter(|it| is_alone(it))
        .map(|it| (it, is_complete(it), it["spec"]["suspend"] == false));
    let pods = server.all(Kind::Pod).filter(|it| is_alone(it) && !is_deleting(it)).map(|pod| {
        let is_gated = items(&pod["spec"]["schedulingGates"])
            .iter()
            .any(|it| it["name"] == "kueue.x-k8s.io/admission");
        (pod, !is_live(pod), !is_gated)
    });
    for (job, is_over, runs) in jobs.chain(pods).filter(|it| !is_name_taken(it.0, server)) {
        let mut workloads =
            server.all(Kind::Workload).filter(|it| is_owned_by(it, job) && !is(it, "Finished"));
        match workloads.next() {
            None => ensure!(is_over, "{} has no Workload", name(job)),
            Some(workload) => {
                ensure!(
                    (!is_over || pays_for_pods(workload, server)) && workloads.next().is_none(),
                    "{} has a Workload too many",
                    name(job)
                );
                ensure!(
                    is_over || runs == holds_quota(workload),
                    "{} holds quota, and does not run",
                    name(job)
                );
            }
        }
    }
    Ok(())
}

/// Whether another Workload has the name of a job's. A tenant can give a group of pods the name of its own job's
/// Workload, and harms only itself.
fn is_name_taken(job: &Value, server: &Server) -> bool {
    let stem = format!("{}-{}-", text(&job["kind"]).to_lowercase(), name(job));
    server.all(Kind::Workload).any(|it| name(it).starts_with(&stem) && owners(it).ne([uid(job)]))
}

fn check_fleet(server: &Server, features: &Features) -> Result<()> {
    let racks: i64 = server
        .all(Kind::SgpuInventory)
        .map(|it| number(&it["spec"]["rackGroups"][0]["count"]))
        .sum();
    ensure!(server.all(Kind::SgpuRack).count() as i64 == racks, "there are not {racks} racks");
    let (nodes, bound) = (server.all(Kind::Node), slots(server).flatten().count());
    let wanted = if features.virtual_nodes {
        slots(server).count()
    } else {
        slots(server).count().min(nodes.clone().count())
    };
    ensure!(bound == wanted, "{bound} slots are bound, and not {wanted}");
    for node in nodes {
        let is_bound = slots(server).flatten().any(|it| it["uid"] == node["metadata"]["uid"]);
        let gpus = number(&node["status"]["allocatable"][GPU]);
        ensure!(gpus == i64::from(is_bound) * GPUS_PER_NODE, "{} shows {gpus} GPUs", name(node));
    }
    Ok(())
}

fn check_defaults(server: &Server) -> Result<()> {
    let queue = server.all(Kind::ClusterQueue).find(|it| is_default(it)).context("no queue")?;
    let quota =
        number(&queue["spec"]["resourceGroups"][1]["flavors"][0]["resources"][0]["nominalQuota"]);
    let ready = server.all(Kind::Node).filter(|it| is(it, "Ready"));
    let gpus: i64 = ready.map(|it| number(&it["status"]["allocatable"][GPU])).sum();
    ensure!(quota == gpus, "the default quota is {quota}, for {gpus} GPUs");
    for component in server.all(Kind::KueueComponent) {
        ensure!(
            is(component, "Ready") && is(component, "DefaultsFollowed"),
            "{}",
            component["status"]
        );
    }
    Ok(())
}
