//! Kubernetes' own ResourceQuotas, and how much of each is taken by pods that no Workload pays for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use k8s_openapi::api::core::v1::{Pod, ResourceQuota, ScopedResourceSelectorRequirement};
use quotum_api::Quantity;
use quotum_api::kueue::names::annotations::WORKLOAD;
use quotum_api::meta::annotation;
use quotum_api::pod::{has_ended, phase};
use quotum_engine::{Amount, NamespaceLimit};
use quotum_pods::{Limits, PodResources, ResourceList, resource_list};
use quotum_reconcile::{Name, in_namespace};

use crate::pods::{Footprint, Scope};
use crate::to_amount;

#[derive(Clone)]
pub(super) struct CoreQuota {
    /// The keys of `spec.hard` that pods take something of.
    hard: ResourceList,
    scopes: Vec<ScopedResourceSelectorRequirement>,
    used: ResourceList,
    /// The most that the pods of Workloads have taken since `used` was written, which lags behind the end of a pod.
    paid: HashMap<String, Amount>,
}

impl CoreQuota {
    /// What the pod takes of each key.
    pub fn charges<'a>(&'a self, pod: &'a Footprint) -> impl Iterator<Item = (&'a str, i64)> {
        let applies = self.scopes.iter().all(|it| pod.is_in(it));
        self.hard.keys().filter(move |_| applies).map(|key| (&**key, amount(key, pod.amount(key))))
    }
}

fn amount(key: &str, quantity: Quantity) -> i64 {
    to_amount(Footprint::resource_of(key).unwrap_or(key), quantity)
}

/// A class of pods that count alike against quotas: their footprint, and the Workload that started them.
type PodClass = Arc<(Footprint, Option<String>)>;

#[derive(Clone, Default)]
pub(super) struct CoreQuotas {
    quotas: BTreeMap<Name, CoreQuota>,
    pods: HashMap<Name, PodClass>,
    /// How many pods of each class each namespace has.
    counts: HashMap<Arc<str>, HashMap<PodClass, i64>>,
    pub stale: BTreeSet<Arc<str>>,
}

impl CoreQuotas {
    pub fn of<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = (&'a Name, &'a CoreQuota)> {
        let quotas = (!self.quotas.is_empty()).then(|| in_namespace(&self.quotas, namespace));
        quotas.into_iter().flatten()
    }

    pub fn note_change(&mut self, namespace: &Arc<str>) {
        if self.of(namespace).next().is_some() {
            self.stale.insert(namespace.clone());
        }
    }

    /// Takes in a quota, or its deletion. Returns whether what a pod takes of it may have changed.
    pub fn set_quota(&mut self, name: &Name, quota: Option<&ResourceQuota>) -> bool {
        let old = self.quotas.remove(name);
        let new = quota.and_then(digest);
        let terms =
            |it: &CoreQuota| (it.hard.keys().cloned().collect::<Vec<_>>(), it.scopes.clone());
        let has_changed = old.as_ref().map(terms) != new.as_ref().map(terms);
        self.quotas.extend(new.map(|it| (name.clone(), it)));
        self.note_change(&name.namespace);
        has_changed
    }

    pub fn set_pod(&mut self, name: &Name, pod: Option<&Pod>) {
        let new = pod.and_then(pod_class);
        if self.pods.get(name).map(|it| &**it) == new.as_ref() {
            return;
        }
        let counts = self.counts.entry(name.namespace.clone()).or_default();
        if let Some(old) = self.pods.remove(name)
            && let Some(count) = counts.remove(&old).filter(|count| *count > 1)
        {
            counts.insert(old, count - 1);
        }
        if let Some(new) = new {
            let shared = counts
                .get_key_value(&new)
                .map_or_else(|| Arc::new(new.clone()), |(it, _)| it.clone());
            *counts.entry(shared.clone()).or_default() += 1;
            self.pods.insert(name.clone(), shared);
        }
        if counts.is_empty() {
            self.counts.remove(&name.namespace);
        }
        self.note_change(&name.namespace);
    }

    /// Calls `set` with each limit of a namespace. `charges` says whether the engine charges a Workload's pods.
    pub fn review(
        &mut self,
        namespace: &str,
        charges: impl Fn(&str) -> bool,
        mut set: impl FnMut(&Name, &str, NamespaceLimit),
    ) {
        let quotas = self.quotas.range_mut(Name::new(namespace, "")..);
        for (name, quota) in quotas.take_while(|(name, _)| *name.namespace == *namespace) {
            let mut taken = HashMap::<_, [Amount; 2]>::default();
            for (pod_class, count) in self.counts.get(namespace).into_iter().flatten() {
                let is_paid = pod_class.1.as_deref().is_some_and(&charges);
                for (key, each) in quota.charges(&pod_class.0) {
                    taken.entry(key.to_owned()).or_default()[usize::from(is_paid)] +=
                        Amount::from(each) * *count;
                }
            }
            for (key, hard) in &quota.hard {
                let [unpaid, paid] = taken.get(key).copied().unwrap_or_default();
                let most = quota.paid.entry(key.clone()).or_default();
                *most = paid.max(*most);
                let used = Amount::from(quota.used.get(key).map_or(0, |it| amount(key, *it)));
                let (limit, foreign) = (amount(key, *hard).into(), unpaid.max(used - *most));
                set(name, key, NamespaceLimit { limit, foreign, is_contended: false });
            }
        }
    }
}

fn digest(quota: &ResourceQuota) -> Option<CoreQuota> {
    let spec = quota.spec.as_ref()?;
    let mut hard = resource_list(&spec.hard);
    hard.retain(|key, _| Footprint::resource_of(key).is_some());
    let listed = spec.scopes.iter().flatten().map(|it| ScopedResourceSelectorRequirement {
        scope_name: it.clone(),
        operator: "Exists".into(),
        values: None,
    });
    let selected =
        spec.scope_selector.iter().flat_map(|it| &it.match_expressions).flatten().cloned();
    let used = quota.status.as_ref().map(|it| resource_list(&it.used)).unwrap_or_default();
    (!hard.is_empty()).then(|| CoreQuota {
        hard,
        scopes: listed.chain(selected).collect(),
        used,
        paid: HashMap::default(),
    })
}

fn pod_class(pod: &Pod) -> Option<(Footprint, Option<String>)> {
    if has_ended(phase(pod)) {
        return None;
    }
    let spec = pod.spec.as_ref()?;
    let resources = PodResources::of(spec).with_defaults(&Limits::default(), None);
    Some((
        Footprint::of(&resources, Scope::of(spec)),
        annotation(&pod.metadata, WORKLOAD).map(Into::into),
    ))
}
