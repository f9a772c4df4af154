//! Why a workload waits, in words. Those of a shortage are Kueue's, since people search for them.

use quotum_engine::{FlavorResource, Obstacle, Shortage, WaitCause, WorkloadId};

use super::WorkloadRecord;
use super::eviction::{PREEMPTING, TRUCE};
use super::not_queued::NotQueuedReason;
use crate::{Control, Name, to_quantity};

const OUTRUN: &str = "Workload no longer fits after processing another workload";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explanation {
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// It would not fit even if nothing ran.
    NeverFits,
    /// It, or its queue, has to be changed first.
    Inadmissible,
    /// Somebody is holding it back on purpose.
    Held,
    NoRoom,
    /// Others are ahead of it.
    InLine,
    /// Its victims are stopping.
    Preempting,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::NeverFits => "NeverFits",
            Self::Inadmissible => "Inadmissible",
            Self::Held => "Held",
            Self::NoRoom => "NoRoom",
            Self::InLine => "InLine",
            Self::Preempting => "Preempting",
        }
    }
}

impl Control {
    /// Why nothing at all is admitted, if that is so.
    pub(crate) fn why_idle(&self) -> Option<Explanation> {
        let message =
            "the Kueue component is Unmanaged, so admission is left to the Kueue operator";
        self.stands_aside().then(|| Explanation { reason: Reason::Held, message: message.into() })
    }

    /// Absent unless the Workload is waiting.
    pub fn explain(&mut self, name: &Name) -> Option<Explanation> {
        let record = self.workloads.get(name)?;
        match &record.not_queued {
            Some(not_queued) => Some(self.explain_bar(record, not_queued)),
            None if record.reservation().is_some() && !record.is_admitted() => {
                let mut message = "quota is reserved, and admission checks have yet to pass".into();
                if let Some(cause) = self.unanswered_check(&record.status) {
                    message = format!("{message}: {cause}");
                }
                Some(Explanation { reason: Reason::Held, message })
            }
            None => {
                let refusals = record.refusals.as_ref().filter(|it| !it.may_evict(self.now));
                let refused_at = refusals.map(|it| it.refused_at);
                let mut why = self.explain_wait(record.id?)?;
                if let Some(at) = refused_at {
                    why.message += &format!(
                        ". It evicts nobody, as the API server refused its admission or its start at {at:.0}"
                    );
                }
                Some(why)
            }
        }
    }

    pub fn explain_wait(&mut self, id: WorkloadId) -> Option<Explanation> {
        let wait = self.engine.why_pending(id)?;
        if let Some(why) = self.why_idle() {
            return Some(why);
        }
        let shortages: Vec<_> = wait.shortages.iter().map(|it| self.shortage(it)).collect();
        let short = shortages.join("; ");
        let after_short =
            |it: &str| if short.is_empty() { it.into() } else { format!("{short}. {it}") };
        let (reason, message) = match wait.cause {
            WaitCause::QueueInactive => {
                let queue = self.engine.name_of(self.engine.workload(id)?.queue()?);
                (Reason::Inadmissible, format!("ClusterQueue {queue} is inactive"))
            }
            WaitCause::NeverFits => (Reason::NeverFits, short),
            WaitCause::NoRoom => (Reason::NoRoom, short),
            WaitCause::PreemptionBanned => (Reason::NoRoom, after_short(TRUCE)),
            WaitCause::Preempting { victims } => {
                (Reason::Preempting, after_short(&format!("{PREEMPTING} {victims} workload(s)")))
            }
            WaitCause::AwaitingVictims { victims } => (
                Reason::InLine,
                after_short(&format!("It starts when {victims} evicted workload(s) have stopped")),
            ),
            WaitCause::Behind { .. } | WaitCause::HeldFor { .. } | WaitCause::LostRace
                if self.unready > 0 =>
            {
                (
                    Reason::InLine,
                    "waiting for all admitted workloads to be in PodsReady condition".into(),
                )
            }
            WaitCause::Behind { .. } => {
                (Reason::InLine, "an earlier workload is blocking the ClusterQueue".into())
            }
            WaitCause::HeldFor { head } => {
                let queue = self.engine.name_of(self.engine.workload(head)?.queue()?);
                let why =
                    format!("The room is held for the first workload of ClusterQueue {queue}");
                (Reason::InLine, format!("{OUTRUN}. {why}"))
            }
            WaitCause::LostRace => (Reason::InLine, OUTRUN.into()),
        };
        Some(Explanation { reason, message })
    }

    fn explain_bar(&self, record: &WorkloadRecord, not_queued: &NotQueuedReason) -> Explanation {
        use Reason::{Held, Inadmissible};
        let spec = &record.spec;
        let (local, queue) =
            (&spec.local_queue.name, self.cluster_queue_of(&spec.local_queue).unwrap_or(""));
        let (reason, message) = match not_queued {
            NotQueuedReason::Deleting => (Held, "The workload is being deleted".into()),
            NotQueuedReason::Deactivated => (Held, "The workload is deactivated".into()),
            NotQueuedReason::OnHold => (Held, "The workload is on hold".into()),
            NotQueuedReason::Backoff(None) => (Held, "The workload has not been requeued".into()),
            NotQueuedReason::Backoff(Some(until)) => {
                (Held, format!("The workload is backing off until {until}"))
            }
            NotQueuedReason::Gated => {
                (Held, format!("Admission is gated by: {}", spec.gated_by.as_deref().unwrap_or("")))
            }
            NotQueuedReason::FailedChecks => {
                (Held, "The workload has failed admission checks".into())
            }
            NotQueuedReason::Invalid => (
                Inadmissible,
                format!("The workload is invalid: {}", spec.flaw.as_deref().unwrap_or("")),
            ),
            NotQueuedReason::Unsupported(feature) => {
                (Inadmissible, format!("quotum does not support {feature}"))
            }
            NotQueuedReason::LocalQueueMissing => {
                (Inadmissible, format!("LocalQueue {local} doesn't exist"))
            }
            NotQueuedReason::LocalQueueStopped => {
                (Inadmissible, format!("LocalQueue {local} is inactive"))
            }
            NotQueuedReason::ClusterQueueMissing => {
                (Inadmissible, format!("ClusterQueue {queue} doesn't exist"))
            }
            NotQueuedReason::ClusterQueueInactive => {
                (Inadmissible, format!("ClusterQueue {queue} is inactive"))
            }
            NotQueuedReason::NamespaceMismatch => {
                (Inadmissible, "workload namespace doesn't match ClusterQueue selector".into())
            }
            NotQueuedReason::Resources(message) => (Inadmissible, message.clone()),
        };
        Explanation { reason, message }
    }

    fn shortage(&self, shortage: &Shortage) -> String {
        let mut obstacles: Vec<_> = shortage.obstacles.iter().map(|it| self.obstacle(it)).collect();
        obstacles.sort_unstable();
        format!("couldn't assign flavors to pod set {}: {}", shortage.pod_set, obstacles.join(", "))
    }

    /// Whether admission waits for the pods of those already admitted.
    pub fn is_blocked(&self) -> bool {
        self.unready > 0
    }

    pub fn obstacle(&self, obstacle: &Obstacle) -> String {
        let engine = &self.engine;
        let names = |pair: &FlavorResource| {
            (engine.resource_name(pair.resource), engine.flavor_name(pair.flavor))
        };
        match obstacle {
            Obstacle::Uncovered(resource) => {
                format!("resource {} unavailable in ClusterQueue", engine.resource_name(*resource))
            }
            Obstacle::Taint(flavor, taint) => {
                let (key, value, effect) = (&taint.key, &taint.value, &taint.effect);
                let flavor = engine.flavor_name(*flavor);
                format!("untolerated taint {key}={value}:{effect} in flavor {flavor}")
            }
            Obstacle::Affinity(flavor) => {
                format!("flavor {} doesn't match node affinity", engine.flavor_name(*flavor))
            }
            Obstacle::NoTopology(flavor) => {
                format!("Flavor {:?} does not support TopologyAwareScheduling", engine.flavor_name(*flavor))
            }
            Obstacle::TopologyOnly(flavor) => {
                format!("Flavor {:?} supports only TopologyAwareScheduling", engine.flavor_name(*flavor))
            }
            Obstacle::MissingLevel(flavor, level) => {
                let levels = engine.flavor_spec(*flavor).topology.iter().flat_map(|it| it.levels.clone());
                format!(
                    "Flavor {:?} does not contain the requested level {level:?} (it has {})",
                    engine.flavor_name(*flavor),
                    levels.collect::<Vec<_>>().join(", "),
                )
            }
            Obstacle::NotOneTopology => "its resources must come from exactly one flavor with a topology".into(),
            Obstacle::SlicesDoNotNest => {
                "each slice must lie at or below the level around it, and divide the slice around it".into()
            }
            Obstacle::OverLimit(overdraw, _) => self.ceilings.describe(overdraw),
            Obstacle::Unplaced(misfit) => self.misfit(misfit),
            Obstacle::Short { flavor_resource: pair, missing } => {
                let (resource, flavor) = names(pair);
                let missing = to_quantity(resource, *missing);
                format!(
                    "insufficient unused quota for {resource} in flavor {flavor}, {missing} more needed"
                )
            }
            Obstacle::OverMaximum { flavor_resource: pair, earlier, request, maximum } => {
                let (resource, flavor) = names(pair);
                let [earlier, request, maximum] =
                    [earlier, request, maximum].map(|it| to_quantity(resource, *it));
                format!(
                    "insufficient quota for {resource} in flavor {flavor}, previously considered podsets \
                     requests ({earlier}) + current podset request ({request}) > maximum capacity ({maximum})"
                )
            }
        }
    }
}
