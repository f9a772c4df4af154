//! What the input of an answer lacks, such as the kinds that the reader of a cluster could not list, and what is left to
//! be said without that.

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::QUOTA_RESERVED;
use quotum_input::Scenario;
use quotum_reconcile::Name;
use quotum_views::{Explanation, JobState, Qualified};
use serde_json::Value;

/// The kinds that no answer about queues can do without.
const ESSENTIAL: [Kind; 4] =
    [Kind::ResourceFlavor, Kind::ClusterQueue, Kind::LocalQueue, Kind::Workload];

/// A kind that admission needs as soon as another kind has a field in its spec.
struct Dependency {
    needed: Kind,
    by: Kind,
    field: &'static str,
    /// What is not known without the `needed` kind.
    unknown: &'static str,
}

const DEPENDENCIES: [Dependency; 5] = [
    Dependency {
        needed: Kind::Node,
        by: Kind::ResourceFlavor,
        field: "topologyName",
        unknown: "where jobs have room",
    },
    Dependency {
        needed: Kind::Topology,
        by: Kind::ResourceFlavor,
        field: "topologyName",
        unknown: "how nodes are grouped",
    },
    Dependency {
        needed: Kind::Cohort,
        by: Kind::ClusterQueue,
        field: "cohortName",
        unknown: "what quota and parents the cohorts have, nor how much is lent",
    },
    Dependency {
        needed: Kind::AdmissionCheck,
        by: Kind::ClusterQueue,
        field: "admissionChecksStrategy",
        unknown: "whether the queues' checks are active",
    },
    Dependency {
        needed: Kind::Namespace,
        by: Kind::ClusterQueue,
        field: "namespaceSelector",
        unknown: "which namespaces may use a queue",
    },
];

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CannotKnow(String);

#[derive(Default)]
pub struct Unlisted {
    kinds: Vec<String>,
    needed: Vec<&'static Dependency>,
    /// Each Workload without quota, and the reason that its controller gave.
    reasons: Vec<(String, String)>,
    /// Sentences about what else the answer leaves out.
    caveats: Vec<String>,
}

impl Dependency {
    fn sentence(&self) -> String {
        format!(
            "The {} could not be listed, so it is not known {}",
            self.needed.plural(),
            self.unknown
        )
    }
}

impl Unlisted {
    pub fn of(scenario: &Scenario) -> Self {
        let caveats = scenario.caveats.iter().chain(&scenario.trace.caveats);
        let caveats = caveats.map(|it| format!("{}.", it.trim_end_matches('.'))).collect();
        if scenario.unlisted.is_empty() {
            return Self { caveats, ..Self::default() };
        }
        let is_set =
            |field: &Value| !field.is_null() && field.as_object().is_none_or(|it| !it.is_empty());
        let is_needed = |it: &&Dependency| {
            let mut all = scenario.manifests.iter().chain(&scenario.change);
            scenario.lacks(it.needed)
                && all.any(|object| object.kind == it.by && is_set(&object.value["spec"][it.field]))
        };
        let workloads = scenario.manifests.iter().filter(|it| it.kind == Kind::Workload);
        Self {
            caveats,
            kinds: scenario.unlisted.clone(),
            needed: DEPENDENCIES.iter().filter(is_needed).collect(),
            reasons: workloads.filter_map(|it| recorded_reason(&it.value)).collect(),
        }
    }

    pub fn require(&self, kinds: &[Kind]) -> Result<(), CannotKnow> {
        let missing = kinds.iter().filter(|kind| self.kinds.iter().any(|it| it == kind.name()));
        match missing.map(|it| it.plural()).collect::<Vec<_>>().join(", ") {
            missing if missing.is_empty() => Ok(()),
            missing => {
                Err(CannotKnow(format!("cannot list {missing}, without which there is no answer")))
            }
        }
    }

    pub fn require_queues(&self) -> Result<(), CannotKnow> {
        self.require(&ESSENTIAL)
    }

    /// Fails if a kind could not be listed that decides who would be admitted.
    pub fn require_all_that_decides(&self) -> Result<(), CannotKnow> {
        self.require_queues()?;
        match self.needed.first() {
            Some(first) => Err(CannotKnow(format!(
                "there is no answer without the right to list {}: it is not known {}",
                first.needed.plural(),
                first.unknown
            ))),
            None => Ok(()),
        }
    }

    /// Edits a scenario for an answer about the present, so that what could not be listed does not seem to be gone.
    /// Otherwise running jobs would be evicted for their lost nodes, and queues would be inactive.
    pub fn keep_the_present(&self, scenario: &mut Scenario) -> Result<(), CannotKnow> {
        let dangling =
            self.needed.iter().filter(|it| !matches!(it.needed, Kind::Cohort | Kind::Namespace));
        for Dependency { by, field, .. } in dangling {
            let objects = scenario.manifests.iter_mut().filter(|it| it.kind == *by);
            for spec in objects.filter_map(|it| it.value["spec"].as_object_mut()) {
                spec.remove(*field);
            }
        }
        if self.needed.iter().any(|it| it.by == Kind::ResourceFlavor) {
            let sets = scenario.manifests.iter_mut().filter_map(|it| {
                it.value.pointer_mut("/status/admission/podSetAssignments")?.as_array_mut()
            });
            for assignment in sets.flatten().filter_map(Value::as_object_mut) {
                assignment.remove("topologyAssignment");
            }
        }
        self.require_queues()
    }

    /// The sentences that tell the reader of an answer what it could not know.
    pub fn sentences(&self) -> Vec<String> {
        let is_other = |kind: &&String| self.needed.iter().all(|it| it.needed.name() != *kind);
        let others: Vec<_> = self.kinds.iter().filter(is_other).map(String::as_str).collect();
        let others = (!others.is_empty()).then(|| {
            format!(
                "These kinds could not be listed, and the answer takes it that there are none: {}",
                others.join(", ")
            )
        });
        self.needed
            .iter()
            .map(|it| it.sentence())
            .chain(others)
            .map(|it| it + ".")
            .chain(self.caveats.iter().cloned())
            .collect()
    }

    /// Adds sentences about what a run has left out.
    pub fn with(mut self, caveats: Vec<String>) -> Self {
        self.caveats.extend(caveats);
        self
    }

    pub fn qualify<View>(&self, view: View) -> Qualified<View> {
        Qualified { view, unknown: self.sentences() }
    }

    /// Keeps only what is certain of a job that has not started: that it waits, and the reason that its controller
    /// recorded. If it seems free to start, what holds it back may be of a kind that could not be listed.
    pub fn without_guesses(&self, answer: Explanation) -> Explanation {
        let seems_free = !self.kinds.is_empty() && answer.starts_in_seconds == Some(0.0);
        let has_started = matches!(answer.state, JobState::Running | JobState::Finished);
        if has_started || self.kinds.is_empty() {
            return answer;
        }
        let assumption = Some(Explanation::UNLISTED.into());
        if self.needed.is_empty() && !seems_free {
            // Without Nodes and pods, no start and no remedy can be checked against the room on the nodes.
            let lacks_room = [Kind::Node, Kind::Pod]
                .iter()
                .any(|kind| self.kinds.iter().any(|it| it == kind.name()));
            if !lacks_room && answer.state == JobState::Waiting {
                return answer;
            }
            let (starts_in_seconds, starts_at, changes, evicts) = Default::default();
            return Explanation {
                state: JobState::Waiting,
                starts_in_seconds,
                starts_at,
                changes,
                evicts,
                assumption,
                ..answer
            };
        }
        let Explanation { job, kind, workload, queue, at, .. } = answer;
        let recorded = self.reasons.iter().find(|(name, _)| Some(name) == workload.as_ref());
        let reason = match recorded {
            Some((_, message)) => format!("its Workload says: {message}"),
            None => "unknown".into(),
        };
        Explanation {
            at,
            job,
            kind,
            workload,
            queue,
            reasons: vec![reason],
            assumption,
            ..Explanation::default()
        }
    }
}

fn recorded_reason(workload: &Value) -> Option<(String, String)> {
    let mut conditions = workload["status"]["conditions"].as_array()?.iter();
    let pending = conditions.find(|it| it["type"] == QUOTA_RESERVED && it["status"] == "False")?;
    let meta = &workload["metadata"];
    let name = Name::new(meta["namespace"].as_str()?, meta["name"].as_str()?);
    Some((name.to_string(), pending["message"].as_str()?.into()))
}
