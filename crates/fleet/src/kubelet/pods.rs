//! A pod on a virtual Node: it starts at once, runs for as long as it says, and stops when deleted.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Container, Pod, PodCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::annotations::{RUNS_FOR, STOPS_IN};
use quotum_api::meta::annotation;
use quotum_api::pod::{has_ended, phase};
use quotum_api::{Kind, duration};
use quotum_reconcile::{Change, Context, Key, Name};
use serde_json::{Value, json};

const OUR_CONDITIONS: [&str; 3] = ["Initialized", "ContainersReady", "Ready"];
/// The exit code of a process which SIGTERM has ended.
const TERMINATED: i32 = 143;

/// How long a pod runs and takes to stop. An annotation that cannot be read counts as absent.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Timing {
    runs_for: Option<SignedDuration>,
    stops_in: Option<SignedDuration>,
}

impl Timing {
    pub fn of(meta: &ObjectMeta) -> Self {
        let read =
            |key| duration::parse(annotation(meta, key)?).ok().filter(|it| !it.is_negative());
        Self { runs_for: read(RUNS_FOR), stops_in: read(STOPS_IN) }
    }
}

#[derive(Clone)]
pub(super) struct PodRecord {
    pub node: Name,
    pub job: Option<Name>,
    timing: Timing,
    started: Option<Timestamp>,
    has_ended: bool,
    is_ready: bool,
    /// When the pod was told to stop, and when its grace period ends.
    deletion: Option<(Timestamp, Timestamp)>,
    /// The name and image of each init container.
    init_containers: Vec<(String, String)>,
    containers: Vec<(String, String)>,
    others_conditions: Vec<PodCondition>,
}

impl PodRecord {
    /// The record of a pod, unless a kubelet has nothing to do for it.
    pub fn of(name: &Name, pod: &Pod) -> Option<Self> {
        let (meta, spec, status) = (&pod.metadata, pod.spec.as_ref()?, pod.status.as_ref());
        let node = Name::global(spec.node_name.as_deref()?);
        let has_ended = has_ended(phase(pod));
        let grace = SignedDuration::from_secs(meta.deletion_grace_period_seconds.unwrap_or(0));
        let deletion = meta
            .deletion_timestamp
            .as_ref()
            .map(|it| (it.0.checked_sub(grace).unwrap_or(it.0), it.0));
        // With no grace left, only finalizers keep it.
        if has_ended && grace.is_zero() {
            return None;
        }
        let conditions = || status.iter().flat_map(|it| it.conditions.iter().flatten());
        let named = |it: &Container| (it.name.clone(), it.image.clone().unwrap_or_default());
        let mut owners = meta.owner_references.iter().flatten();
        let job = owners
            .find(|it| it.kind == Kind::Job.name() && it.api_version == Kind::Job.api_version());
        Some(Self {
            node,
            job: job.map(|it| name.sibling(&it.name)),
            timing: Timing::of(meta),
            started: status.and_then(|it| it.start_time.as_ref()).map(|it| it.0),
            has_ended,
            is_ready: conditions().any(|it| it.type_ == "Ready" && it.status == "True"),
            deletion,
            init_containers: spec.init_containers.iter().flatten().map(named).collect(),
            containers: spec.containers.iter().map(named).collect(),
            others_conditions: conditions()
                .filter(|it| !OUR_CONDITIONS.contains(&&*it.type_))
                .cloned()
                .collect(),
        })
    }

    /// The next write to the pod. Timings that it does not give come from its Job.
    pub fn step(&self, key: &Key, of_job: Timing, context: &mut Context) -> Option<Change> {
        if self.has_ended {
            return Some(Change::DeleteAtOnce);
        }
        let after = |start: Timestamp, length| start.checked_add(length).unwrap_or(Timestamp::MAX);
        let runs_for = self.timing.runs_for.or(of_job.runs_for);
        let success = self.started.zip(runs_for).map(|(start, length)| (after(start, length), 0));
        let stops_in = self.timing.stops_in.or(of_job.stops_in).unwrap_or_default();
        let stop =
            self.deletion.map(|(told, deadline)| (after(told, stops_in).min(deadline), TERMINATED));
        match success.into_iter().chain(stop).min() {
            Some((at, exit_code)) if at <= context.now => {
                return Some(self.status(Some(exit_code), context.now));
            }
            Some((at, _)) => context.work_queue.set_alarm(key.clone(), at),
            None => {}
        }
        // Pods are marked unready when their Node misses its heartbeats.
        (!self.is_ready && self.deletion.is_none()).then(|| self.status(None, context.now))
    }

    /// The write of the pod's status: running, or ended if there is an exit code.
    fn status(&self, exit_code: Option<i32>, now: Timestamp) -> Change {
        let (started, now) = (format!("{:.0}", self.started.unwrap_or(now)), format!("{now:.0}"));
        let ended = |code: i32, at: &str| {
            let reason = if code == 0 { "Completed" } else { "Error" };
            json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": at}})
        };
        let (phase, state) = match exit_code {
            None => ("Running", json!({"running": {"startedAt": started}})),
            Some(code) => (if code == 0 { "Succeeded" } else { "Failed" }, ended(code, &now)),
        };
        let is_running = exit_code.is_none();
        let statuses = |containers: &[(String, String)], state: Value| -> Value {
            let status = |(name, image): &(String, String)| json!({"name": name, "image": image, "imageID": "", "restartCount": 0, "ready": is_running, "state": state});
            containers.iter().map(status).collect()
        };
        let ours = OUR_CONDITIONS.map(|type_| match (type_, is_running) {
            ("Initialized", _) => json!({"type": type_, "status": "True", "lastTransitionTime": started}),
            (_, true) => json!({"type": type_, "status": "True", "lastTransitionTime": now}),
            (_, false) => json!({"type": type_, "status": "False", "reason": "PodCompleted", "lastTransitionTime": now}),
        });
        Change::PatchStatus(json!({
            "phase": phase,
            "startTime": started,
            "conditions": self.others_conditions.iter().map(|it| json!(it)).chain(ours).collect::<Value>(),
            "initContainerStatuses": statuses(&self.init_containers, ended(0, &started)),
            "containerStatuses": statuses(&self.containers, state),
        }))
    }
}
