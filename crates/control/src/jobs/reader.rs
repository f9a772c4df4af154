//! Reading jobs and their pod templates into digests.

use foldhash::HashMap;
use k8s_openapi::api::core::v1::{EnvVar, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::Object;
use quotum_api::config::{Configuration, Gate, SourceKind};
use quotum_api::kueue::names::{annotations, labels};
use quotum_api::kueue::{PriorityClassKind, PriorityClassRef};
use quotum_api::meta::{annotation, created, label};
use quotum_engine::Labels;
use quotum_reconcile::Key;

use super::{JobRecord, Request, RequestedSet, batch, described};
use crate::pods::{JOB_IDENTITY_LABELS, NeedsCache, PodSetInfo};
use crate::workloads::run_spec;

pub(crate) struct JobReader<'a> {
    pub configuration: &'a Configuration,
    needs: &'a mut NeedsCache,
}

impl<'a> JobReader<'a> {
    pub fn new(configuration: &'a Configuration, needs: &'a mut NeedsCache) -> Self {
        Self { configuration, needs }
    }

    /// The digest of a job. Absent if the object is of another kind.
    pub fn read(
        &mut self,
        key: &Key,
        object: &Object,
        problem: Option<String>,
    ) -> Option<JobRecord> {
        match object {
            Object::Job(job) => Some(batch::read(self, key, job, problem)),
            Object::Custom(job) => Some(described::read(self, key, job, problem)),
            _ => None,
        }
    }

    pub fn requested_set(
        &mut self,
        name: &str,
        count: u32,
        mut template: PodTemplateSpec,
    ) -> RequestedSet {
        if let Some(labels) = template.metadata.as_mut().and_then(|it| it.labels.as_mut()) {
            labels.retain(|key, _| !JOB_IDENTITY_LABELS.contains(&key.as_str()));
        }
        if let Some(pod) = &mut template.spec {
            let containers =
                pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten());
            containers.filter_map(|it| it.env.as_mut()).for_each(keep_last_values);
        }
        RequestedSet {
            name: name.into(),
            count,
            min_count: None,
            reclaimable: 0,
            needs: self.needs.of(&template),
            least_charge: None,
            info: PodSetInfo::of(&template),
            rank_label: None,
            parts: None,
            priority_class: template.spec.as_ref().and_then(|it| it.priority_class_name.clone()),
            template: serde_json::to_string(&template).unwrap_or_default().into(),
            source: None,
        }
    }

    /// What a job asks for. `own_class` is a PriorityClass that the job names apart from its templates.
    pub fn job_request(
        &self,
        meta: &ObjectMeta,
        pod_sets: Vec<RequestedSet>,
        own_class: Option<&str>,
        problem: Option<String>,
    ) -> Request {
        let class = |kind, name: Option<&str>| {
            Some(PriorityClassRef::new(kind, name.filter(|it| !it.is_empty())?))
        };
        let mut of_pods = pod_sets.iter().filter_map(|set| set.priority_class.as_deref());
        let pick = |from: &Option<Labels>, wanted: &dyn Fn(&String) -> bool| {
            let entries = from.iter().flatten().filter(|(key, _)| wanted(key));
            entries.map(|(key, value)| (key.clone(), value.clone())).collect()
        };
        let copied = &self.configuration.integrations.label_keys_to_copy;
        // Metrics read these from the Workload.
        let for_metrics = || self.configuration.custom_labels(SourceKind::Workload);

        let prebuilt = annotation(meta, annotations::PREBUILT_WORKLOAD_NAME);
        Request {
            created: created(meta),
            priority_class: class(
                PriorityClassKind::WorkloadPriorityClass,
                label(meta, labels::PRIORITY_CLASS),
            )
            .or_else(|| class(PriorityClassKind::PriorityClass, own_class))
            .or_else(|| class(PriorityClassKind::PriorityClass, of_pods.find(|it| !it.is_empty()))),
            queue_name: label(meta, labels::QUEUE_NAME).unwrap_or("").into(),
            copied_labels: pick(&meta.labels, &|key| {
                copied.contains(key) || for_metrics().any(|it| it.label_key() == Some(key))
            }),
            copied_annotations: pick(&meta.annotations, &|key| {
                (key == annotations::ADMISSION_GATED_BY
                    && self.configuration.is_on(Gate::AdmissionGatedBy))
                    || key == annotations::ELASTIC_JOB
                    || for_metrics().any(|it| it.source_annotation_key.as_ref() == Some(key))
                    || key.starts_with("provreq.kueue.x-k8s.io/")
            }),
            max_execution_seconds: label(meta, labels::MAX_EXEC_TIME_SECONDS)
                .and_then(|it| it.parse().ok()),
            run: run_spec::of_job(meta),
            prebuilt: prebuilt.or(label(meta, labels::PREBUILT_WORKLOAD_NAME)).map(Into::into),
            pod_sets,
            problem,
        }
    }
}

/// Removes repeated environment variables, which a pod may have and a Workload may not. As in Kueue, each keeps its
/// first position and its last value.
fn keep_last_values(env: &mut Vec<EnvVar>) {
    let mut places = HashMap::default();
    for variable in std::mem::take(env) {
        match *places.entry(variable.name.clone()).or_insert(env.len()) {
            place if place < env.len() => env[place] = variable,
            _ => env.push(variable),
        }
    }
}
