//! What is asked for, by flags or by the component.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use quotum_api::platform::names::{TEAM_LABEL, options};
use quotum_api::platform::{ComponentSpec, KueueComponent};
use quotum_api::{FieldPath, Problem, duration};

use crate::{Plan, Teams};

/// The default for `shrink_after`. It is longer than a kubelet or a device plugin takes to restart.
const SHRINK_AFTER: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The name of the ClusterQueue or, with teams, of their Cohort.
    pub cluster_queue: String,
    pub local_queue: String,
    pub by_model: bool,
    pub mig: bool,
    /// Whether flavors get a Topology. This implies flavors by model, since a flavor with a Topology needs node labels.
    pub topology: bool,
    pub teams: Teams,
    /// The resources to cover besides CPU, memory and GPUs.
    pub resources: Vec<String>,
    /// The keys of taints that every flavor tolerates.
    pub tolerate: Vec<String>,
    /// How long a Node has to offer less before quota follows.
    pub shrink_after: SignedDuration,
    /// The namespace of the config map, if that is none of the usual ones.
    pub applications_namespace: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let names = ComponentSpec::default();
        Self {
            cluster_queue: names.cluster_queue().into(),
            local_queue: names.local_queue().into(),
            by_model: false,
            mig: false,
            topology: false,
            teams: Teams::default(),
            resources: Vec::new(),
            tolerate: Vec::new(),
            shrink_after: SHRINK_AFTER,
            applications_namespace: None,
        }
    }
}

impl Settings {
    /// Reads the settings from the component. It fails for the first option or name that is invalid.
    pub fn of(component: &KueueComponent) -> Result<Self, Problem> {
        let annotations = component.metadata.annotations.as_ref();
        let text = |key: &str| Some(annotations?.get(key)?.trim());
        let fault = |key: &str, why: &str| {
            Problem::new(FieldPath::root().key("metadata").key("annotations").key(key), why)
        };
        let switch = |key| match text(key) {
            Some("true") => Ok(true),
            Some("false") | None => Ok(false),
            Some(_) => Err(fault(key, "must be \"true\" or \"false\"")),
        };
        let list = |key| {
            let items = text(key).unwrap_or_default().split(',').map(str::trim);
            items.filter(|it| !it.is_empty()).map(String::from).collect()
        };
        let shrink_after = text(options::SHRINK_AFTER).map_or(Ok(SHRINK_AFTER), duration::parse);
        let settings = Self {
            cluster_queue: component.spec.cluster_queue().into(),
            local_queue: component.spec.local_queue().into(),
            by_model: switch(options::BY_MODEL)?,
            mig: switch(options::MIG)?,
            topology: switch(options::TOPOLOGY)?,
            teams: (text(options::TEAMS).map_or(Ok(Teams::default()), str::parse))
                .map_err(|why: String| fault(options::TEAMS, &why))?,
            resources: list(options::RESOURCES),
            tolerate: list(options::TOLERATE),
            shrink_after: (shrink_after.ok().filter(|it| !it.is_negative()))
                .ok_or_else(|| fault(options::SHRINK_AFTER, "must be a duration, such as 5m"))?,
            applications_namespace: text(options::APPLICATIONS_NAMESPACE).map(Into::into),
        };
        Plan::new([], &settings).check().map_err(|why| Problem::new(FieldPath::root(), why))?;
        Ok(settings)
    }

    /// The ClusterQueue that a managed namespace uses. Absent if there are teams and the namespace belongs to none.
    pub fn queue_for(&self, namespace: &str, labels: &BTreeMap<String, String>) -> Option<&str> {
        let team = labels.get(TEAM_LABEL).map_or(namespace, String::as_str);
        match self.teams.is_empty() {
            true => Some(&self.cluster_queue),
            false => self.teams.iter().map(|(name, _)| name).find(|it| *it == team),
        }
    }

    pub fn queue_names(&self) -> impl Iterator<Item = &str> {
        let only = self.teams.is_empty().then_some(self.cluster_queue.as_str());
        self.teams.iter().map(|(name, _)| name).chain(only)
    }
}
