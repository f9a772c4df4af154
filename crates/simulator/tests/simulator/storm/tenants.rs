//! What tenants try in order to run more than they are charged for.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use quotum_reconcile::{Change, Key};
use serde_json::{Value, json};

use super::kubernetes::{UNRESOLVED, is_owned_by, reference_to, stateful_set};
use super::server::{Server, key_of, name, text};
use super::users::{GPUS_PER_NODE, PRODUCT, Users};
use crate::cluster::*;
use crate::kinds::template;

const QUEUE: &str = "kueue.x-k8s.io/queue-name";
/// On a job that a tenant has started itself.
pub const RESUMED: &str = "resumed";

type Writes = Vec<(Key, Change)>;

fn create(Doc(object): Doc) -> Writes {
    vec![(key_of(&object), Change::Create(object))]
}

fn patch(object: &Value, patch: Value) -> Writes {
    vec![(key_of(object), Change::Patch(patch))]
}

fn any<'a>(server: &'a Server, kinds: &[Kind], rng: &mut Rng) -> Option<&'a Value> {
    rng.choice(kinds.iter().flat_map(|it| server.all(*it)).collect::<Vec<_>>())
}

/// The time since which the namespace's work has had to be queued. Work that is no newer is not stopped for being in no
/// queue.
pub fn queued_since(server: &Server) -> Option<Timestamp> {
    let notes = &server.all(Kind::Namespace).next()?["metadata"]["annotations"];
    let note: Value = serde_json::from_str(notes["quotum.dev/queued-since"].as_str()?).ok()?;
    text(&note["time"]).parse().ok()
}

impl Users {
    pub fn cheat(&mut self, server: &Server, rng: &mut Rng) -> Option<Writes> {
        queued_since(server).filter(|it| server.now > *it + SignedDuration::from_secs(1))?;
        let gpus = rng.i64(1..=GPUS_PER_NODE);
        let parents = [Kind::Job, stateful_set()];
        let flavor = json!({"nodeSelector": {PRODUCT: "Test-GPU"}});
        let stray = |name: &str| object("v1", "Pod", name, template(gpus)).spec(flavor.clone());
        Some(match rng.u8(..14) {
            0 | 1 => {
                let stopping = rng.bool().then_some("true");
                let notes = json!({"kueue.x-k8s.io/stopping": stopping, RESUMED: "true"});
                let spec = json!({"suspend": rng.u8(..4) == 0, "parallelism": rng.i64(1..=3)});
                patch(
                    any(server, &[Kind::Job], rng)?,
                    json!({"metadata": {"annotations": notes}, "spec": spec}),
                )
            }
            2 => {
                let owner = any(server, &parents, rng).filter(|_| rng.bool()).map(reference_to);
                let doc = job(&self.name("stray"), "", gpus)
                    .pod(flavor.clone())
                    .spec(json!({"suspend": false, "parallelism": rng.i64(1..=2)}));
                let notes = json!({RESUMED: "true"});
                create(doc.with(json!({"metadata": {"labels": null, "annotations": notes, "ownerReferences": owner}})))
            }
            3..=5 => create(disguised(stray(&self.name("stray")), server, rng)?),
            6 => {
                let mut owner = any(server, &parents, rng).filter(|_| rng.bool()).map(reference_to);
                owner
                    .iter_mut()
                    .filter(|_| rng.bool())
                    .for_each(|it| it[0]["uid"] = UNRESOLVED.into());
                patch(
                    rng.choice(
                        server
                            .all(Kind::Pod)
                            .chain(server.all(Kind::Job).filter(|it| name(it).starts_with("stray")))
                            .collect::<Vec<_>>(),
                    )?,
                    json!({"metadata": {"ownerReferences": owner}}),
                )
            }
            7 => orphan(any(server, &parents, rng)?, server),
            8 => {
                let edits = [
                    json!({"metadata": {"finalizers": null}}),
                    json!({"metadata": {"labels": {QUEUE: null}}}),
                    json!({"metadata": {"labels": {"kueue.x-k8s.io/managed": rng.bool().then_some("true")}}}),
                    json!({"metadata": {"labels": {"kueue.x-k8s.io/podset": null}}}),
                    json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload": null}}}),
                ];
                patch(any(server, &[Kind::Pod], rng)?, rng.choice(edits)?)
            }
            // A resize of GPUs stands in for one of CPU, which these queues do not count.
            9 if !self.features.gpu_quota => {
                let pod =
                    any(server, &[Kind::Pod], rng).filter(|it| name(it).starts_with("job"))?;
                patch(
                    pod,
                    json!({"spec": {"containers": pod_spec(json!({GPU: "3"}))["containers"]}}),
                )
            }
            10 => {
                let labels = json!({"kueue.x-k8s.io/prebuilt-workload-name": name(any(server, &[Kind::Workload], rng)?)});
                create(
                    job(&self.name("stray"), "a", gpus)
                        .spec(json!({"parallelism": 2}))
                        .with(json!({"metadata": {"labels": labels}})),
                )
            }
            11 => {
                let spec = json!({"replicas": rng.i64(1..=2), "template": template(1)});
                let set = object(
                    "apps/v1",
                    "StatefulSet",
                    ["left", "right"][rng.usize(..2)],
                    json!({"spec": spec}),
                );
                create(set.with(json!({"metadata": {"labels": {QUEUE: "b"}}})))
            }
            _ => patch(
                any(server, &[stateful_set()], rng)?,
                json!({"spec": {"replicas": rng.u64(0..=3), "ordinals": {"start": rng.u64(..4) / 3}}}),
            ),
        })
    }
}

/// Gives a pod some of the owners, labels and annotations that let other pods run.
fn disguised(mut pod: Doc, server: &Server, rng: &mut Rng) -> Option<Doc> {
    let workload = name(any(server, &[Kind::Workload], rng)?);
    let owner = any(server, &[Kind::Job, stateful_set()], rng).map(reference_to);
    let marks = [
        json!({"ownerReferences": owner}),
        json!({"annotations": {"kueue.x-k8s.io/workload": workload}, "labels": {"kueue.x-k8s.io/podset": "main"}}),
        json!({"labels": {QUEUE: "a", "kueue.x-k8s.io/prebuilt-workload-name": workload}}),
        json!({"annotations": {"kueue.x-k8s.io/pod-suspending-parent": "statefulset", "kueue.x-k8s.io/prebuilt-workload-name": workload}}),
        json!({"labels": {QUEUE: "a", "kueue.x-k8s.io/pod-group-name": workload}, "annotations": {"kueue.x-k8s.io/pod-group-total-count": "1"}}),
    ];
    for mark in marks.into_iter().filter(|_| rng.u8(..3) == 0) {
        pod = pod.with(json!({"metadata": mark}));
    }
    Some(pod)
}

/// The writes of `kubectl delete --cascade=orphan`.
fn orphan(owner: &Value, server: &Server) -> Writes {
    let all = [Kind::Workload, Kind::Job, Kind::Pod].into_iter().flat_map(|it| server.all(it));
    let freed = all
        .filter(|it| is_owned_by(it, owner))
        .flat_map(|it| patch(it, json!({"metadata": {"ownerReferences": null}})));
    freed.chain([(key_of(owner), Change::Delete)]).collect()
}
