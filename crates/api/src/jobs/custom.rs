//! A job of a described kind, kept as JSON so that no field is lost.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::path::{first, pointer, select, set_field};
use super::{JobKind, PodSetRule, Serving};
use crate::config::Configuration;
use crate::kueue::names::DEFAULT_POD_SET;
use crate::kueue::names::annotations::POD_SUSPENDING_PARENT;
use crate::object::{drop_nulls, without_position};
use crate::salvage::path_at;
use crate::{FieldPath, Problem, Quantity};

const MAX_POD_SETS: usize = 18;

#[derive(Clone, Debug, PartialEq)]
pub struct CustomJob {
    pub kind: &'static JobKind,
    pub metadata: ObjectMeta,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub struct JobPodSet {
    pub rule: &'static PodSetRule,
    pub name: String,
    /// The JSON pointer of the template. `written` is the template as it is written there.
    pub pointer: String,
    pub written: Value,
    /// The template, with what the job's controller will add.
    pub template: PodTemplateSpec,
    pub least_requests: BTreeMap<String, Quantity>,
    pub count: u32,
    pub parts: u32,
    /// How many pods have ended for good.
    pub reclaimable: u32,
}

impl CustomJob {
    pub(crate) fn read(kind: &'static JobKind, json: &str) -> Result<Self, serde_json::Error> {
        let mut value: Value = serde_json::from_str(json)?;
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        let metadata =
            serde_json::from_str(&value.get("metadata").unwrap_or(&json!({})).to_string())?;
        Ok(Self { kind, metadata, value })
    }

    pub fn is_suspended(&self) -> bool {
        first(&self.value, &self.kind.suspend) == Some(&Value::Bool(true))
    }

    pub fn is_ready(&self) -> bool {
        self.kind.ready.as_ref().unwrap_or(&self.kind.active).passes(&self.value)
    }

    /// Whether it is a StatefulSet of a LeaderWorkerSet, which copies its labels and templates.
    pub fn is_part_of_a_server(&self, configuration: &Configuration) -> bool {
        let template = &self.value["spec"]["template"];
        let parent = template["metadata"]["annotations"][POD_SUSPENDING_PARENT].as_str();
        let parent = parent.and_then(|it| configuration.server_kind(it));
        self.kind.serving == Some(Serving::AllPods)
            && parent.is_some_and(|(_, serving)| serving == Serving::EachReplica)
    }

    pub fn priority_class(&self) -> Option<&str> {
        first(&self.value, self.kind.priority_class.as_ref()?)?.as_str()
    }

    pub fn pod_sets(&self) -> Result<Vec<JobPodSet>, Problem> {
        let rules = self.kind.pod_sets.iter();
        let rules = rules.filter(|rule| rule.when.as_ref().is_none_or(|it| it.passes(&self.value)));
        let mut sets: Vec<JobPodSet> = Vec::new();
        for rule in rules {
            let mut items = select(&self.value, &rule.at);
            items.sort_by_key(|(at, _)| {
                let known = rule.roles.iter().position(|it| it.eq_ignore_ascii_case(key_at(at)));
                known.unwrap_or(usize::MAX)
            });
            for (at, item) in items {
                let Some(set) = self.pod_set(rule, &at, item)? else { continue };
                if sets.iter().any(|other| other.name == set.name) {
                    return Err(problem(
                        &at,
                        format!("there is already a pod set named {}", set.name),
                    ));
                }
                if sets.len() == MAX_POD_SETS {
                    return Err(problem(
                        &at,
                        format!("a job can have at most {MAX_POD_SETS} pod sets"),
                    ));
                }
                sets.push(set);
            }
        }
        match self.kind.pod_sets.first().filter(|_| sets.is_empty()) {
            Some(rule) => Err(problem(&pointer(&rule.at), "there is no pod template here")),
            None => Ok(sets),
        }
    }

    fn pod_set(
        &self,
        rule: &'static PodSetRule,
        at: &str,
        item: &Value,
    ) -> Result<Option<JobPodSet>, Problem> {
        let default = || {
            let mut template = json!(rule.default_template.as_ref()?);
            if let Some(image) = first(item, &rule.image_from).filter(|it| it.is_string()) {
                set_field(&mut template, "spec.containers[].image", image.clone());
            }
            Some(template)
        };
        let Some(written) = first(item, &rule.template).cloned().or_else(default) else {
            return Ok(None);
        };
        let template_pointer = format!("{at}{}", pointer(&rule.template));
        let mut template = decode_template(written.clone(), &template_pointer)?;
        let sidecar = rule.sidecar.clone().filter(|_| rule.sidecar_when.passes(&self.value));
        template.spec.iter_mut().for_each(|pod| pod.containers.extend(sidecar.clone()));

        let factors = rule.count.iter().map(|paths| {
            let values = paths.iter().map(|path| count_at(rule, at, item, path));
            Ok(values.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().min().unwrap_or(1))
        });
        let factors = factors.collect::<Result<Vec<u32>, Problem>>()?;
        let count = factors.iter().try_fold(1i32, |product, it| product.checked_mul(*it as i32));
        let count = count.ok_or_else(|| problem(at, "there are too many pods"))?.unsigned_abs();
        let parts = factors.first().copied().unwrap_or(1);

        let count = if first(item, &rule.suspend) == Some(&json!(true)) { 0 } else { count };

        let named = if rule.roles.is_empty() { &rule.name } else { key_at(at) };
        let given = first(item, &rule.name_from).and_then(Value::as_str).unwrap_or(named);
        let least = rule.least.as_ref().filter(|it| {
            (it.pod_set.is_empty() || it.pod_set.eq_ignore_ascii_case(given))
                && it.when.as_ref().is_none_or(|it| it.passes(&self.value))
        });
        let statuses = first(&self.value, &rule.part_statuses).and_then(Value::as_array);
        let status = statuses.into_iter().flatten().find(|it| it["name"] == given);
        let succeeded =
            status.and_then(|it| it["succeeded"].as_u64()).unwrap_or(0).min(parts.into());
        Ok(Some(JobPodSet {
            rule,
            name: if given.is_empty() { DEFAULT_POD_SET.into() } else { given.to_lowercase() },
            pointer: template_pointer,
            written,
            template,
            least_requests: least.map(|it| it.requests.clone()).unwrap_or_default(),
            count: count.saturating_sub(rule.less),
            parts,
            reclaimable: count / parts.max(1) * succeeded as u32,
        }))
    }
}

impl JobPodSet {
    pub fn path(&self) -> FieldPath {
        path_of(&self.pointer)
    }
}

/// The least value at one path of a count, as the job's controller would default and bound it.
fn count_at(rule: &PodSetRule, at: &str, item: &Value, path: &str) -> Result<Option<u32>, Problem> {
    let least = |path: &str| {
        let values = select(item, path).into_iter().map(|(pointer, value)| {
            let count = value.as_u64().and_then(|it| i32::try_from(it).ok()).map(i32::unsigned_abs);
            count.ok_or_else(|| problem(&format!("{at}{pointer}"), "expected a number of pods"))
        });
        Ok::<_, Problem>(values.collect::<Result<Vec<_>, _>>()?.into_iter().min())
    };
    let bound =
        |bounds: &BTreeMap<String, String>| bounds.get(path).map_or(Ok(None), |it| least(it));
    let value = least(path)?.or(rule.defaults.get(path).copied());
    Ok(match (bound(&rule.minimums)?, bound(&rule.maximums)?) {
        (minimum, _) if value < minimum => minimum,
        (_, Some(maximum)) if value > Some(maximum) => Some(maximum),
        _ => value,
    })
}

fn key_at(pointer: &str) -> &str {
    pointer.rsplit('/').next().unwrap_or_default()
}

fn decode_template(mut written: Value, pointer: &str) -> Result<PodTemplateSpec, Problem> {
    drop_nulls(&mut written);
    let text = written.to_string();
    let template: PodTemplateSpec = serde_json::from_str(&text).map_err(|error| {
        Problem::new(
            path_at(&text, error.column(), path_of(pointer)),
            without_position(error).to_string(),
        )
    })?;
    match template.spec.as_ref().is_some_and(|pod| !pod.containers.is_empty()) {
        true => Ok(template),
        false => Err(problem(pointer, "the template has no `spec.containers`")),
    }
}

fn problem(pointer: &str, message: impl Into<String>) -> Problem {
    Problem::new(path_of(pointer), message)
}

fn path_of(pointer: &str) -> FieldPath {
    pointer.split('/').skip(1).filter(|step| *step != "[]").fold(FieldPath::root(), |path, step| {
        step.parse().map_or_else(|_| path.key(step), |index| path.index(index))
    })
}
