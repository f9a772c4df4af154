//! The three kinds of quota, read as one.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ResourceQuota;
use quotum_api::descriptor::Amounts;
use quotum_api::kueue::{ClusterQueue, FlavorUsage};
use quotum_api::merge_patch;
use quotum_api::tensor_fusion::names::PODS_RELEASED;
use quotum_api::tensor_fusion::{GpuResourceQuota, Pair};
use quotum_api::{Kind, Object, Quantity};
use serde_json::{Value, json};

use crate::Lending;
use crate::cohorts::Loan;

/// The most lines of a quota whose use is recorded. With more, its history could outgrow its ConfigMap.
const MAX_LINES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    /// The lines by name, as in `requests.cpu`. A queue's names always end in their flavor.
    pub(crate) lines: BTreeMap<String, Line>,
    pub has_waiting_jobs: bool,
    pub priority_class: Option<String>,
    /// What the quota lends. Present for a ClusterQueue in a cohort, once the rest of its tree has been looked at.
    pub lending: Option<Lending>,
    /// Whether a watch is down, so that the quota's use is unknown.
    pub is_unwatched: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Line {
    /// The line's key in a status, if that is shorter than its name: a group's only flavor is left out.
    pub short_key: Option<String>,
    pub amount: Quantity,
    /// The present use. Absent if nobody has reported it.
    pub used: Option<Quantity>,
    /// The JSON pointer of the line's amount in the object.
    pub field: String,
    pub tie: Option<Tie>,
}

/// How a line has to compare with the named other line for the spec to be valid.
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

    /// The quota's amounts by the keys of a status, as are all amounts that this crate takes or gives.
    pub fn amounts(&self) -> Amounts {
        self.keyed(&self.named_amounts())
    }

    pub(crate) fn named_amounts(&self) -> Amounts {
        self.lines.iter().map(|(name, line)| (name.clone(), line.amount)).collect()
    }

    pub(crate) fn key_of<'a>(&'a self, name: &'a str) -> &'a str {
        self.lines.get(name).and_then(|it| it.short_key.as_deref()).unwrap_or(name)
    }

    pub(crate) fn name_of<'a>(&'a self, key: &'a str) -> &'a str {
        let mut lines = self.lines.iter();
        lines.find(|(_, it)| it.short_key.as_deref() == Some(key)).map_or(key, |(name, _)| name)
    }

    /// Converts amounts by the names of lines to amounts by the keys of a status. A name without a flavor is not passed
    /// off as that of today's flavor.
    pub(crate) fn keyed(&self, named: &Amounts) -> Amounts {
        let own =
            named.iter().filter(|(it, _)| self.lines.contains_key(*it) || self.name_of(it) == *it);
        own.map(|(name, amount)| (self.key_of(name).into(), *amount)).collect()
    }

    pub(crate) fn named(&self, keyed: &Amounts) -> Amounts {
        keyed.iter().map(|(key, amount)| (self.name_of(key).into(), *amount)).collect()
    }

    pub(crate) fn loan(&self, name: &str) -> Option<&Loan> {
        self.lending.as_ref()?.loans.get(name)
    }

    /// The JSON pointer and the new value of each field that differs from `amounts`.
    pub fn changes_to<'a>(
        &'a self,
        amounts: &'a Amounts,
    ) -> impl Iterator<Item = (&'a str, Value)> {
        self.lines.iter().filter_map(|(name, line)| {
            let amount = amounts.get(self.key_of(name)).filter(|it| **it != line.amount)?;
            let is_count = line.field.ends_with("/maxWorkers");
            Some((&*line.field, if is_count { json!(amount.ceil_units()) } else { json!(amount) }))
        })
    }

    /// The amounts that undo every cut. Nothing is lowered.
    pub fn restored_to(&self, earlier: &Amounts) -> Amounts {
        let (mut amounts, earlier) = (self.named_amounts(), self.named(earlier));
        for (name, amount) in &mut amounts {
            *amount = earlier.get(name).map_or(*amount, |it| *it.max(amount));
        }
        self.make_valid(&mut amounts);
        self.keyed(&amounts)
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
    if object["spec"] == edited["spec"] {
        return None;
    }
    let spec = merge_patch::between(&object["spec"], &edited["spec"]);
    Some(
        json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": spec}),
    )
}

/// The resource that a key is about, and whether it is a limit.
pub(crate) fn resource_of(key: &str) -> (&str, bool) {
    let key = key.split_once('@').map_or(key, |(key, _flavor)| key);
    match key.strip_prefix("limits.") {
        Some(resource) => (resource, true),
        None => (key.strip_prefix("requests.").unwrap_or(key), false),
    }
}

pub(crate) fn with_flavor(key: &str, flavor: &str) -> String {
    format!("{key}@{flavor}")
}

pub(crate) fn reservation(all: &[FlavorUsage], flavor: &str, resource: &str) -> Option<Quantity> {
    let resources = &all.iter().find(|it| it.name == flavor)?.resources;
    Some(resources.iter().find(|it| it.name == resource)?.total)
}

fn of_resource_quota(quota: &ResourceQuota) -> Quota {
    let spec = quota.spec.as_ref();
    let used = quota.status.as_ref().and_then(|it| it.used.as_ref());
    let lines = spec.iter().flat_map(|it| it.hard.iter().flatten()).filter_map(|(key, amount)| {
        let used =
            used.and_then(|all| all.get(key).map_or(Some(Quantity::ZERO), |it| it.0.parse().ok()));
        let field = format!("/spec/hard/{}", key.replace('~', "~0").replace('/', "~1"));
        Some((
            key.clone(),
            Line { short_key: None, amount: amount.0.parse().ok()?, used, field, tie: None },
        ))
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
    Quota { lines: lines.collect(), priority_class, ..Quota::default() }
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
                short_key: None,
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
            Line {
                short_key: None,
                amount: count(most),
                used,
                field: "/spec/total/maxWorkers".into(),
                tie: None,
            },
        )
    }));
    let has_waiting_jobs = quota.status.conditions.iter().any(|it| it.type_ == PODS_RELEASED);
    Quota { lines, has_waiting_jobs, ..Quota::default() }
}

fn of_cluster_queue(ClusterQueue { spec, status, .. }: &ClusterQueue) -> Quota {
    let mut lines = BTreeMap::new();
    for (g, group) in spec.resource_groups.iter().enumerate() {
        for (f, flavor) in group.flavors.iter().enumerate() {
            for (r, resource) in flavor.resources.iter().enumerate() {
                let mut add = |side, field, amount, used, tie| {
                    let key = format!("{side}.{}", resource.name);
                    let name = with_flavor(&key, &flavor.name);
                    let short_key = (group.flavors.len() == 1).then_some(key);
                    let field =
                        format!("/spec/resourceGroups/{g}/flavors/{f}/resources/{r}/{field}");
                    lines.insert(name.clone(), Line { short_key, amount, used, field, tie });
                    name
                };
                let used = reservation(&status.flavors_reservation, &flavor.name, &resource.name);
                let nominal = add("requests", "nominalQuota", resource.nominal_quota, used, None);
                if let Some(limit) = resource.lending_limit {
                    add("lendingLimit", "lendingLimit", limit, None, Some(Tie::AtMost(nominal)));
                }
            }
        }
    }
    Quota { lines, has_waiting_jobs: status.pending_workloads > 0, ..Quota::default() }
}
