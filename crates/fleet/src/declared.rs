//! The objects that people write.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::Problem;
use quotum_api::annotations::VIRTUAL_NODES;
use quotum_api::meta::{annotation, created};
use quotum_api::mokka::{InstanceReference, InventorySpec, inventory_faults};
use quotum_api::{Kind, Object, suggest};

use crate::{Fault, Policy, Profile, built_in};

#[derive(Clone, Default)]
pub struct Declared {
    /// Each profile, or what is wrong with it, by name.
    profiles: BTreeMap<String, Result<Arc<Profile>, String>>,
    pub(crate) inventories: BTreeMap<String, DeclaredInventory>,
    pub(crate) policies: BTreeMap<String, Arc<Policy>>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct DeclaredInventory {
    pub reference: InstanceReference,
    pub created: Timestamp,
    pub is_deleting: bool,
    pub has_virtual_nodes: bool,
    pub spec: InventorySpec,
    pub problem: Option<String>,
}

impl Declared {
    /// Takes in a profile, inventory or policy, with what kept any part of it from being decoded.
    /// Returns whether that makes a difference.
    pub fn observe(&mut self, object: &Object, problem: Option<&Problem>) -> bool {
        let (meta, problem) = (object.metadata(), problem.map(Problem::to_string));
        match object {
            Object::SgpuRackProfile(it) => {
                let profile = problem.map_or_else(|| Profile::new(meta, it.spec.clone()), Err);
                replace(&mut self.profiles, meta, profile.map(Arc::new))
            }
            Object::SgpuInventory(it) => {
                let inventory = DeclaredInventory {
                    reference: reference(meta),
                    created: created(meta),
                    is_deleting: meta.deletion_timestamp.is_some(),
                    has_virtual_nodes: annotation(meta, VIRTUAL_NODES) == Some("true"),
                    spec: it.spec.clone(),
                    problem: problem
                        .or_else(|| Some(inventory_faults(&it.spec).first()?.to_string())),
                };
                replace(&mut self.inventories, meta, inventory)
            }
            Object::SgpuRuntimePolicy(it) => {
                let policy = Policy::new(reference(meta), created(meta), &it.spec, problem);
                replace(&mut self.policies, meta, Arc::new(policy))
            }
            _ => false,
        }
    }

    /// Forgets an object, and returns whether there was one.
    pub fn forget(&mut self, kind: Kind, name: &str) -> bool {
        match kind {
            Kind::SgpuRackProfile => self.profiles.remove(name).is_some(),
            Kind::SgpuInventory => self.inventories.remove(name).is_some(),
            Kind::SgpuRuntimePolicy => self.policies.remove(name).is_some(),
            _ => false,
        }
    }

    pub fn policy(&self, name: &str) -> Option<&Policy> {
        self.policies.get(name).map(|policy| &**policy)
    }

    pub(crate) fn profile(&self, name: &str) -> Result<Arc<Profile>, Fault> {
        let built_in = || built_in::profile(name).map(|it| Profile::new(&it.metadata, it.spec));
        match self.profiles.get(name).cloned().or_else(|| Some(built_in()?.map(Arc::new))) {
            Some(Ok(profile)) => Ok(profile),
            Some(Err(problem)) => Err(Fault::new(
                "InvalidProfile",
                format!("the profile {name} is invalid: {problem}"),
            )),
            None => {
                let known = self.profiles.keys().map(String::as_str).chain(built_in::names());
                let meant =
                    built_in::names().into_iter().find(|it| it.ends_with(&format!("-{name}")));
                let hint = meant.or_else(|| suggest(name, known));
                let hint = hint.map(|it| format!("; did you mean {it}?")).unwrap_or_default();
                Err(Fault::new("ProfileNotFound", format!("there is no profile {name}{hint}")))
            }
        }
    }
}

fn replace<T: PartialEq>(all: &mut BTreeMap<String, T>, meta: &ObjectMeta, new: T) -> bool {
    let name = meta.name.clone().unwrap_or_default();
    let differs = all.get(&name) != Some(&new);
    if differs {
        all.insert(name, new);
    }
    differs
}

fn reference(meta: &ObjectMeta) -> InstanceReference {
    let (name, uid) = (meta.name.clone(), meta.uid.clone());
    InstanceReference { name: name.unwrap_or_default(), uid: uid.unwrap_or_default() }
}
