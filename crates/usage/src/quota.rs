//! The three kinds of quota, read as one.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ResourceQuota;
use quotum_api::descriptor::Amounts;
use quotum_api::kueue::ClusterQueue;
use quotum_api::tensor_fusion::names::PODS_RELEASED;
use quotum_api::tensor_fusion::{GpuResourceQuota, Pair};
use quotum_api::{Kind, Object, Quantity};
use serde_json::{Value, json};

/// Beyond this a history could outgrow its ConfigMap.
const MAX_LINES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    /// By key, as in `requests.cpu`.
    pub(crate) lines: BTreeMap<String, Line>,
    pub has_waiting_jobs: bool,
    pub priority_class: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Line {
    pub amount: Quantity,
    /// Absent if nobody has said.
    pub used: Option<Quantity>,
    /// A JSON pointer.
    pub field: String,
    pub tie: Option<Tie>,
}

/// What a valid spec asks of a line, in terms of another's key.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Tie {
    AtLeast(String),
    AtMost(String),
}

impl Quota {
    pub const KINDS: [Kind; 3] = [Kind::ResourceQuota, Kind::GpuResourceQuota, Kind::ClusterQueue];

    pub fn of(object: &Object) -> Option<Self> {
        let mut quota = match object {
            Object::ResourceQuota(it) => of_resource_quota(it),
            Object::GpuResourceQuota(it) => of_gpu_quota(it),
            Object::ClusterQueue(it) => of_cluster_queue(it),
            _ => return None,
        };
        let measured = quota.lines.values_mut().filter(|line| line.used.is_some());
        measured.skip(MAX_LINES).for_each(|line| line.used = None);
        Some(quota)
    }

    pub fn amounts(&self) -> Amounts {
        self.lines.iter().map(|(key, line)| (key.clone(), line.amount)).collect()
    }

    /// The JSON pointer and the new value of each field that differs from `amounts`.
    pub fn changes_to<'a>(
        &'a self,
        amounts: &'a Amounts,
    ) -> impl Iterator<Item = (&'a str, Value)> {
        self.lines.iter().filter_map(|(key, line)| {
            let amount = amounts.get(key).filter(|it| **it != line.amount)?;
            let is_count = line.field.ends_with("/maxWorkers");
            Some((&*line.field, if is_count { json!(amount.ceil_units()) } else { json!(amount) }))
        })
    }

    /// The amounts that undo every cut. Nothing is lowered.
    pub fn restored_to(&self, earlier: &Amounts) -> Amounts {
        let mut amounts = self.amounts();
        for (key, amount) in &mut amounts {
            *amount = earlier.get(key).map_or(*amount, |it| *it.max(amount));
        }
        self.make_valid(&mut amounts);
        amounts
    }

    pub(crate) fn make_valid(&self, amounts: &mut Amounts) {
        for (key, line) in &self.lines {
            let Some(own) = amounts.get(key) else { continue };
            let valid = match &line.tie {
                // A limit of zero is no contradiction.
                Some(Tie::AtLeast(other)) if !line.amount.is_zero() => {
                    amounts.get(other).map(|it| it.max(own))
                }
                Some(Tie::AtMost(other)) => amounts.get(other).map(|it| it.min(own)),
                _ => None,
            };
            amounts.extend(valid.copied().map(|it| (key.clone(), it)));
        }
    }
}

/// A merge patch that names its object, and gives it these amounts. Absent if it has them.
pub fn patch(quota: &Quota, object: &Value, amounts: &Amounts) -> Option<Value> {
    let mut edited = json!({"spec": object["spec"]});
    for (field, value) in quota.changes_to(amounts) {
        *edited.pointer_mut(field)? = value;
    }
    let mut metadata = json!({"name": object["metadata"]["name"]});
    if let Some(namespace) = object["metadata"].get("namespace") {
        metadata["namespace"] = namespace.clone();
    }
    let spec = difference(&object["spec"], &edited["spec"])?;
    Some(
        json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": spec}),
    )
}

fn difference(old: &Value, new: &Value) -> Option<Value> {
    let changed = |(key, value): (&String, _)| Some((key.clone(), difference(&old[key], value)?));
    (old != new).then(|| match new {
        Value::Object(fields) => Value::Object(fields.iter().filter_map(changed).collect()),
        _ => new.clone(),
    })
}

/// The resource that a key is about, and whether it is a limit.
pub(crate) fn resource_of(key: &str) -> (&str, bool) {
    let key = key.split_once('@').map_or(key, |(key, _flavor)| key);
    match key.strip_prefix("limits.") {
        Some(resource) => (resource, true),
        None => (key.strip_prefix("requests.").unwrap_or(key), false),
    }
}

fn of_resource_quota(quota: &ResourceQuota) -> Quota {
    let spec = quota.spec.as_ref();
    let used = quota.status.as_ref().and_then(|it| it.used.as_ref());
    let lines = spec.iter().flat_map(|it| it.hard.iter().flatten()).filter_map(|(key, amount)| {
        let used =
            used.and_then(|all| all.get(key).map_or(Some(Quantity::ZERO), |it| it.0.parse().ok()));
        let field = format!("/spec/hard/{}", key.replace('~', "~0").replace('/', "~1"));
        Some((key.clone(), Line { amount: amount.0.parse().ok()?, used, field, tie: None }))
    });
    let scopes = spec
        .iter()
        .flat_map(|it| &it.scope_selector)
        .flat_map(|it| &it.match_expressions)
        .flatten();
    let classes = scopes.filter(|it| it.scope_name == "PriorityClass" && it.operator == "In");
    let classes: Vec<_> =
        classes.flat_map(|it| it.values.iter().flatten()).map(String::as_str).collect();
    let priority_class = (!classes.is_empty()).then(|| classes.join(","));
    Quota { lines: lines.collect(), has_waiting_jobs: false, priority_class }
}

fn of_gpu_quota(quota: &GpuResourceQuota) -> Quota {
    let (Some(total), used) = (&quota.spec.total, quota.status.used.as_ref()) else {
        return Quota::default();
    };
    let mut lines = BTreeMap::new();
    let both = |pair: &Pair| [pair.tflops, pair.vram];
    for (side, amounts, used) in [
        ("requests", &total.requests, used.map(|it| &it.requests)),
        ("limits", &total.limits, used.map(|it| &it.limits)),
    ] {
        for (index, resource) in ["tflops", "vram"].into_iter().enumerate() {
            let Some(amount) = both(amounts)[index] else { continue };
            let line = Line {
                amount,
                used: used.map(|it| both(it)[index].unwrap_or_default()),
                field: format!("/spec/total/{side}/{resource}"),
                tie: (side == "limits").then(|| Tie::AtLeast(format!("requests.{resource}"))),
            };
            lines.insert(format!("{side}.{resource}"), line);
        }
    }
    let count = |count: i32| Quantity::from_units(count.into());
    lines.extend(total.max_workers.map(|most| {
        let used = used.map(|it| count(it.workers.unwrap_or(0)));
        (
            "workers".into(),
            Line { amount: count(most), used, field: "/spec/total/maxWorkers".into(), tie: None },
        )
    }));
    let has_waiting_jobs = quota.status.conditions.iter().any(|it| it.type_ == PODS_RELEASED);
    Quota { lines, has_waiting_jobs, priority_class: None }
}

fn of_cluster_queue(ClusterQueue { spec, status, .. }: &ClusterQueue) -> Quota {
    let mut lines = BTreeMap::new();
    for (g, group) in spec.resource_groups.iter().enumerate() {
        for (f, flavor) in group.flavors.iter().enumerate() {
            let reserved = status.flavors_reservation.iter().find(|it| it.name == flavor.name);
            for (r, resource) in flavor.resources.iter().enumerate() {
                let name = match group.flavors.len() {
                    1 => resource.name.clone(),
                    _ => format!("{}@{}", resource.name, flavor.name),
                };
                let field =
                    |field| format!("/spec/resourceGroups/{g}/flavors/{f}/resources/{r}/{field}");
                let used =
                    reserved.and_then(|it| it.resources.iter().find(|it| it.name == resource.name));
                let key = format!("requests.{name}");
                lines.extend(resource.lending_limit.map(|amount| {
                    let tie = Some(Tie::AtMost(key.clone()));
                    (
                        format!("lendingLimit.{name}"),
                        Line { amount, used: None, field: field("lendingLimit"), tie },
                    )
                }));
                let (amount, used) = (resource.nominal_quota, used.map(|it| it.total));
                lines.insert(key, Line { amount, used, field: field("nominalQuota"), tie: None });
            }
        }
    }
    Quota { lines, has_waiting_jobs: status.pending_workloads > 0, priority_class: None }
}
