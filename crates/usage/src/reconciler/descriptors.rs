//! Which quota each descriptor is about.

use quotum_api::descriptor::ResourceQuotaDescriptor;
use quotum_api::{Kind, Problem};
use quotum_reconcile::{Context, Key, Meta, Name};

use super::{Descriptor, RightsizingReconciler, unreadable};
use crate::{Fault, Policy, quota_of};

impl RightsizingReconciler {
    pub(super) fn set_descriptor(
        &mut self,
        name: &Name,
        new: Option<&ResourceQuotaDescriptor>,
        problem: Option<&Problem>,
        context: &mut Context,
    ) {
        let new = new.map(|it| Descriptor {
            meta: Meta::of(&it.metadata),
            quota: self.key_of_quota(name, it),
            policy: problem
                .map_or_else(|| Policy::of(&it.spec), |it| Err(unreadable("descriptor", it))),
            strategy: it.spec.allocation_strategy.allocation_strategy_type.clone(),
            status: it.status.clone(),
        });
        let old = self.descriptors.remove(name);
        let is_same = old
            .as_ref()
            .zip(new.as_ref())
            .is_some_and(|(old, new)| (&old.quota, &old.policy) == (&new.quota, &new.policy));
        if !is_same && let Some(quota) = old.and_then(|it| it.quota.ok()) {
            if self
                .described
                .get_mut(&quota)
                .is_some_and(|names| names.remove(name) && names.is_empty())
            {
                self.described.remove(&quota);
            }
            self.to_judge.insert(quota);
        }
        let Some(new) = new else { return };
        if let Ok(quota) = &new.quota {
            self.described.entry(quota.clone()).or_default().insert(name.clone());
            self.to_judge.extend((!is_same).then(|| quota.clone()));
            // A cut waits for its announcement to show.
            context.work_queue.mark(quota.clone());
        }
        self.has_seen_descriptor = true;
        self.descriptors.insert(name.clone(), new);
        context.mark_for_report(Kind::ResourceQuotaDescriptor, name);
    }

    fn key_of_quota(
        &self,
        name: &Name,
        descriptor: &ResourceQuotaDescriptor,
    ) -> Result<Key, Fault> {
        match quota_of(descriptor)? {
            (kind, quota) if kind.is_namespaced() => Ok(name.sibling(quota).key(kind)),
            (kind, quota) if *name.namespace == self.namespace => Ok(Name::global(quota).key(kind)),
            (kind, _) => Err(Fault {
                reason: "WrongNamespace",
                message: format!(
                    "A descriptor for a {kind} counts only in the namespace {}",
                    self.namespace
                ),
            }),
        }
    }
}
