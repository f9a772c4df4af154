//! Adds up the pods that run, and compares them with what their Workloads have booked.
//!
//! A pod that nothing pays for can exist until the leader hears of it. So each is held to its
//! Workload from the moment that the leader knows of both, and in the end there may be no other.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use quotum_api::Kind;
use quotum_reconcile::Key;
use serde_json::Value;

use super::audit::{booked, gpus_of, size};
use super::kubernetes::{UNREACHABLE, has_node, has_trait, is_complete, is_owned_by, is_released};
use super::replica::Replica;
use super::server::{Server, deadline, is_live, key_of, name, text, uid};
use super::tenants::queued_since;
use super::users::PRODUCT;

#[derive(Default)]
pub struct PodAuditor {
    /// The UID of the Workload that was seen to pay for each pod, by the pod's UID.
    payers: BTreeMap<String, String>,
    /// The UIDs of the pods that have been among too many, outlasted their job or replaced a lost one.
    suspects: BTreeSet<String>,
}

/// Whether a pod has its GPUs, or is free to take them.
pub fn holds_gpus(pod: &Value, server: &Server) -> bool {
    is_released(pod)
        && deadline(pod).is_none_or(|at| {
            server.now < at && pod["status"]["phase"] == "Running" && has_node(pod, server)
        })
}

fn running(server: &Server) -> impl Iterator<Item = &Value> {
    server.all(Kind::Pod).filter(|it| gpus_of(it) > 0 && holds_gpus(it, server))
}

/// A pod's Workload: the one that it names if that has quota, or else that of its nearest owner.
fn workload_of<'a>(pod: &'a Value, server: &'a Server) -> Option<&'a Value> {
    let named = &pod["metadata"]["annotations"]["kueue.x-k8s.io/workload"];
    let mut holders = server.all(Kind::Workload).filter(|it| booked(it) > 0);
    holders.find(|it| *named == name(it)).or_else(|| owners_workload(pod, server))
}

fn owners_workload<'a>(pod: &'a Value, server: &'a Server) -> Option<&'a Value> {
    let holders = server.all(Kind::Workload).filter(|it| booked(it) > 0);
    let parent = |child: &&'a Value| server.all(Kind::Job).find(|it| is_owned_by(child, it));
    let mut owners = std::iter::successors(Some(pod), parent).take(10);
    owners.find_map(|owner| holders.clone().find(|it| is_owned_by(it, owner)))
}

/// Pods that their owner's Workload has room for, and that falsely name another. A leader leaves
/// them where it first found them, and its successor goes by the name.
pub fn paid_under_another_name(server: &Server) -> Vec<Key> {
    let all = by_workload(server);
    let pods = running(server).filter(|pod| {
        let own = owners_workload(pod, server).filter(|it| Some(*it) != workload_of(pod, server));
        own.is_some_and(|own| {
            let others = all.get(uid(own)).map_or(&[][..], |it| &it.1);
            !is_tied(pod) && all_fit(&[others, &[*pod]].concat(), own)
        })
    });
    pods.map(key_of).collect()
}

/// Each Workload and its pods, by its UID.
fn by_workload(server: &Server) -> BTreeMap<&str, (&Value, Vec<&Value>)> {
    let mut all = BTreeMap::new();
    for (pod, workload) in running(server).filter_map(|it| Some((it, workload_of(it, server)?))) {
        all.entry(uid(workload)).or_insert_with(|| (workload, Vec::new())).1.push(pod);
    }
    all
}

pub fn pays_for_pods(workload: &Value, server: &Server) -> bool {
    let mut live = server.all(Kind::Pod).filter(|it| is_live(it));
    live.any(|pod| workload_of(pod, server).is_some_and(|it| uid(it) == uid(workload)))
}

/// Whether admission started a pod, or it came under a job that runs and has the flavor's label.
fn is_paid_for(pod: &Value) -> bool {
    pod["spec"]["nodeSelector"].get(PRODUCT).is_some()
}

/// Whether a pod has a label that says whose it is, and not only owners.
pub fn is_tied(pod: &Value) -> bool {
    pod["metadata"]["labels"].get("kueue.x-k8s.io/local-queue-name").is_some()
}

fn all_fit(pods: &[&Value], workload: &Value) -> bool {
    pods.iter().all(|it| gpus_of(it) <= size(workload).1)
        && pods.len() as i64 * size(workload).1 <= booked(workload)
}

impl PodAuditor {
    pub fn note_what_is_known(&mut self, server: &Server, leader: &Replica) {
        if !leader.has_heard_all(Kind::Pod, server)
            || running(server).all(|it| self.payers.contains_key(uid(it)))
        {
            return;
        }
        let knows_owners =
            [Kind::Job, Kind::Workload].into_iter().all(|it| leader.has_heard_all(it, server));
        for (payer, (workload, mut pods)) in by_workload(server) {
            // A pod that has lost its owners is still that Workload's.
            let is_its_own = |it: &&Value| self.payers.get(uid(it)).is_some_and(|it| it == payer);
            pods.extend(running(server).filter(is_its_own));
            pods.sort_by_key(|it| uid(it));
            pods.dedup_by_key(|it| uid(it));
            if all_fit(&pods, workload) && !leader.is_writing(&key_of(workload)) {
                let own = pods.iter().filter(|it| is_paid_for(it) && (knows_owners || is_tied(it)));
                own.for_each(|pod| {
                    _ = self.payers.entry(uid(pod).into()).or_insert_with(|| payer.into());
                });
            }
        }
    }

    /// Forgets who paid for the pods without the annotation. A new leader cannot know their former owners, and stops
    /// them.
    pub fn note_new_leader(&mut self, server: &Server) {
        let untied = running(server).filter(|it| !is_tied(it));
        untied.for_each(|it| _ = self.payers.remove(uid(it)));
    }

    pub fn pods_followed(&self) -> usize {
        self.payers.len()
    }

    /// Checks that admission stops no pod but the suspects, where no tenant cheats and no pod is gated.
    pub fn check_no_harm(&mut self, server: &Server) -> Result<()> {
        let paid = by_workload(server).into_values().filter(|(it, pods)| all_fit(pods, it));
        let paid: BTreeSet<_> = paid.flat_map(|(_, pods)| pods).map(uid).collect();
        let has_job =
            |pod| server.all(Kind::Job).any(|it| is_owned_by(pod, it) && !is_complete(it));
        let others = running(server)
            .filter(|it| !paid.contains(uid(it)) || !has_job(it) || has_trait(it, UNREACHABLE));
        self.suspects.extend(others.map(|it| uid(it).into()));
        let harmed = server.stopped.difference(&self.suspects).next();
        ensure!(harmed.is_none(), "the pod {harmed:?} was paid for, and is stopped");
        Ok(())
    }

    pub fn check(&self, server: &Server) -> Result<()> {
        let mut taken = BTreeMap::<_, i64>::new();
        for (pod, payer) in running(server).filter_map(|it| Some((it, self.payers.get(uid(it))?))) {
            let sum = taken.entry(payer).or_default();
            *sum += gpus_of(pod);
            let paid = server.all(Kind::Workload).find(|it| uid(it) == payer).map_or(0, booked);
            ensure!(*sum <= paid, "{} still runs, and {paid} GPUs are booked for {sum}", name(pod));
        }
        Ok(())
    }
}

/// Checks what must hold once the faults are over.
pub fn check_calm(server: &Server) -> Result<()> {
    let since = queued_since(server);
    let created = |pod: &Value| text(&pod["metadata"]["creationTimestamp"]).parse().ok();
    for pod in running(server).filter(|it| created(it) > since) {
        workload_of(pod, server).with_context(|| format!("nothing pays for {}", name(pod)))?;
    }
    for (workload, pods) in by_workload(server).into_values() {
        ensure!(all_fit(&pods, workload), "more runs under {} than it pays for", name(workload));
    }
    Ok(())
}
