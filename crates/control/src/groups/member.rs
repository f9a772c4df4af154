//! What is kept of a pod that is queued.

use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::Kind;
use quotum_api::jobs::Serving;
use quotum_api::kueue::names::{
    ADMISSION_GATE, DEFAULT_POD_SET, TOPOLOGY_GATE, annotations, labels,
};
use quotum_api::meta::{annotation, controller, label};
use quotum_api::tensor_fusion::names::{ASKING, COMPONENT, ENABLED};
use quotum_api::tensor_fusion::opts_in;

use super::Groups;
use crate::jobs::{JobReader, Request, keep_what_schedules, workload_name};
use crate::workloads::{PodSetDigest, WorkloadRecord, Workloads};
use quotum_api::config::Configuration;
use quotum_reconcile::Meta;
use quotum_reconcile::{Key, Name};

pub(super) const TERMINATION_TARGET: &str = "TerminationTarget";
const REPLICA_OF: &str = "leaderworkerset.sigs.k8s.io/name";
const REPLICA_INDEX: &str = "leaderworkerset.sigs.k8s.io/group-index";
const WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";

#[derive(Clone, PartialEq)]
pub(super) enum Belonging {
    Alone,
    Group {
        total: u32,
        is_fast: bool,
        is_serving: bool,
    },
    AllPodsOfParent,
    /// The pod belongs to one replica of a parent that has a Workload for each replica.
    Replica {
        parent: Key,
        index: u32,
        is_leader: bool,
    },
}

#[derive(Clone)]
pub(crate) struct Member {
    pub meta: Meta,
    pub(super) belonging: Belonging,
    /// The name of the pod's Workload. It is not known while the pod has not started and its parent has not been seen.
    pub workload: Option<Name>,
    /// What the pod asks for, as one pod set that is named after its role.
    pub request: Request,
    /// The name of the pod set that the pod was started in.
    started_in: Option<String>,
    pub is_gated: bool,
    /// The pod's template has not been shortened, so a Workload can still be made from it.
    pub has_whole_template: bool,
    pub is_ready: bool,
    /// Whether the pod succeeded. Absent until it has ended.
    pub outcome: Option<bool>,
    pub is_retriable: bool,
    /// The types of the pod's conditions.
    pub conditions: Vec<String>,
}

impl Member {
    pub fn role(&self) -> &str {
        self.request.pod_sets.first().map_or(DEFAULT_POD_SET, |set| &set.name)
    }

    /// The pod set that pays for the pod. A parent's pods need not equal its template, since webhooks add to them.
    /// Their size is compared when they start.
    pub fn pod_set<'a>(&self, record: &'a WorkloadRecord) -> Option<&'a PodSetDigest> {
        let sets = &record.spec.pod_sets;
        match self.belonging {
            Belonging::Alone | Belonging::Group { .. } => (record.pod_set_for(&self.request))
                .or_else(|| sets.iter().find(|set| Some(&set.name) == self.started_in.as_ref())),
            Belonging::Replica { is_leader: false, .. } => sets.last(),
            Belonging::Replica { .. } | Belonging::AllPodsOfParent => sets.first(),
        }
    }

    pub fn is_live(&self) -> bool {
        self.outcome.is_none() && !self.meta.is_deleting
    }

    pub fn is_waiting(&self) -> bool {
        self.is_gated && self.is_live()
    }

    /// Whether the pod runs, will run, or has succeeded.
    pub fn is_usable(&self) -> bool {
        self.is_live() || self.outcome == Some(true)
    }
}

impl Member {
    /// The digest of a pod. Absent if it is not queued.
    pub fn read(
        name: &Name,
        pod: &Pod,
        problem: Option<String>,
        reader: &mut JobReader,
        groups: &Groups,
        workloads: &Workloads,
    ) -> Option<Self> {
        let meta = &pod.metadata;
        let (belonging, workload) = belonging(name, meta, reader.configuration, groups)?;
        let mut spec = pod.spec.clone()?;
        let gates = spec.scheduling_gates.take().unwrap_or_default();
        let is_gated = gates.iter().any(|gate| gate.name == ADMISSION_GATE);
        let others = gates
            .into_iter()
            .filter(|gate| ![ADMISSION_GATE, TOPOLOGY_GATE].contains(&&*gate.name));
        spec.scheduling_gates = Some(others.collect::<Vec<_>>()).filter(|it| !it.is_empty());

        let named = [
            annotation(meta, annotations::PREBUILT_WORKLOAD_NAME),
            label(meta, labels::PREBUILT_WORKLOAD_NAME),
        ];
        let prebuilt = named.into_iter().flatten().next().map(|it| name.sibling(it));
        // A parent's pod names the Workload that started it, which may be an earlier parent's.
        let has_parent = belonging == Belonging::AllPodsOfParent;
        let workload = if has_parent { workload.or(prebuilt) } else { prebuilt.or(workload) };
        let record = workload.as_ref().and_then(|it| workloads.get(it));
        let has_whole_template = is_gated
            && !matches!(belonging, Belonging::AllPodsOfParent | Belonging::Replica { .. })
            && !record.is_some_and(|it| it.spec.is_owned_by(meta.uid.as_deref().unwrap_or("")));
        if !has_whole_template {
            keep_what_schedules(&mut spec);
        }

        let is_in_group = matches!(belonging, Belonging::Group { .. });
        let role = if is_in_group { annotation(meta, annotations::ROLE_HASH) } else { None };
        let mut asked = meta.annotations.clone().unwrap_or_default();
        asked
            .retain(|key, _| key.starts_with("kueue.x-k8s.io/podset-") || ASKING.contains(&&**key));
        let mut labels = if opts_in(meta) { meta.labels.clone() } else { None };
        if let Some(labels) = &mut labels {
            labels.retain(|key, _| key == ENABLED || key == COMPONENT);
        }
        let metadata = (!asked.is_empty() || labels.is_some()).then(|| ObjectMeta {
            labels,
            annotations: Some(asked),
            ..ObjectMeta::default()
        });
        let mut set = reader.requested_set(
            role.unwrap_or(DEFAULT_POD_SET),
            1,
            PodTemplateSpec { metadata, spec: Some(spec) },
        );
        set.rank_label =
            (is_in_group || set.asks_for_topology()).then_some(labels::POD_GROUP_POD_INDEX);
        let request = reader.job_request(meta, vec![set], None, problem);

        let conditions = pod.status.iter().flat_map(|it| &it.conditions).flatten();
        let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
        Some(Member {
            meta: Meta::of(meta),
            belonging,
            workload,
            request,
            started_in: if is_gated { None } else { label(meta, labels::PODSET).map(Into::into) },
            is_gated,
            has_whole_template,
            is_ready: conditions.clone().any(|it| it.type_ == "Ready" && it.status == "True"),
            outcome: match phase {
                Some(phase @ ("Succeeded" | "Failed")) => Some(phase == "Succeeded"),
                _ => None,
            },
            is_retriable: annotation(meta, annotations::RETRIABLE_IN_GROUP) != Some("false"),
            conditions: conditions.map(|it| it.type_.clone()).collect(),
        })
    }
}

/// What a pod belongs to, and its Workload if the pod alone shows which that is. Absent if it is not queued.
fn belonging(
    name: &Name,
    meta: &ObjectMeta,
    configuration: &Configuration,
    groups: &Groups,
) -> Option<(Belonging, Option<Name>)> {
    let parent = annotation(meta, annotations::POD_SUSPENDING_PARENT);
    let owner = controller(meta);
    match parent.and_then(|it| configuration.server_kind(it)) {
        // The annotation is a tenant's to write, and must not take a pod from another kind of owner.
        Some((kind, Serving::AllPods)) if owner.is_none_or(|it| it.kind == kind.name()) => {
            let of_parent = owner.and_then(|it| groups.workload_of_parent(&it.uid));
            // An orphan stays with the Workload that started it, until it is adopted.
            let workload = (of_parent.filter(|it| it.namespace == name.namespace).cloned())
                .or_else(|| Some(name.sibling(annotation(meta, annotations::WORKLOAD)?)))
                .or_else(|| owner.map(|it| workload_name(kind, &name.sibling(&it.name), &it.uid)));
            return Some((Belonging::AllPodsOfParent, workload));
        }
        Some((kind, Serving::EachReplica)) => {
            let parent = name.sibling(label(meta, REPLICA_OF)?).key(kind);
            let (index, is_leader) =
                (label(meta, REPLICA_INDEX)?.parse().ok()?, label(meta, WORKER_INDEX) == Some("0"));
            // A pod that outlives its parent stays with the Workload that started it.
            let workload = annotation(meta, annotations::WORKLOAD).map(|it| name.sibling(it));
            return Some((Belonging::Replica { parent, index, is_leader }, workload));
        }
        _ => label(meta, labels::MANAGED).filter(|it| *it == "true")?,
    };
    let Some(group) =
        annotation(meta, labels::POD_GROUP_NAME).or(label(meta, labels::POD_GROUP_NAME))
    else {
        return Some((
            Belonging::Alone,
            Some(workload_name(Kind::Pod, name, meta.uid.as_deref()?)),
        ));
    };
    let belonging = Belonging::Group {
        total: annotation(meta, annotations::POD_GROUP_TOTAL_COUNT)
            .and_then(|it| it.parse().ok())
            .unwrap_or(0),
        is_fast: annotation(meta, annotations::POD_GROUP_FAST_ADMISSION) == Some("true"),
        is_serving: annotation(meta, annotations::POD_GROUP_SERVING) == Some("true"),
    };
    Some((belonging, Some(name.sibling(group))))
}
