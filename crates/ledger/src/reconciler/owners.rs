//! The jobs above a pod, for who created them and the labels that they have.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::Kind;
use quotum_api::annotations::CREATED_BY;
use quotum_api::config::Configuration;
use quotum_api::jobs::cron_job_kind;
use quotum_api::kueue::names::labels::{LOCAL_QUEUE_NAME, QUEUE_NAME};
use quotum_api::meta::{annotation, controller, label};
use quotum_reconcile::{Key, Name};

use crate::account::digest;

/// How many owners are followed, since a tenant can make a cycle of them.
const MAX_DEPTH: usize = 8;
/// The most bytes of a user's name that are recorded.
const MAX_USER: usize = 512;

pub(super) type Labels = BTreeMap<Arc<str>, Arc<str>>;

/// What a pod or a job says about where it comes from.
#[derive(Clone)]
pub(super) struct Origin {
    /// A digest of the object's UID.
    pub uid: u64,
    pub user: Option<Arc<str>>,
    pub labels: Labels,
    pub local_queue: Option<Arc<str>>,
    pub owner: Option<Box<Owner>>,
}

#[derive(Clone)]
pub(super) struct Owner {
    /// The owner's kind, if it is one that quotum knows.
    kind: Option<Kind>,
    name: Arc<str>,
    pub uid: u64,
    /// The reference is to a ReplicaSet, and `name` is that of its Deployment.
    is_indirect: bool,
}

#[derive(Clone, Default)]
pub(super) struct Owners {
    jobs: HashMap<Key, Origin>,
}

/// The labels of an object that the ledger records.
pub(super) fn chosen_labels(meta: &ObjectMeta, configuration: &Configuration) -> Labels {
    let keys = configuration.quotum.ledger.labels.iter();
    let found = keys.filter_map(|key| Some((key, label(meta, key).filter(|it| !it.is_empty())?)));
    found.map(|(key, value)| (key.as_str().into(), value.into())).collect()
}

impl Origin {
    pub fn of(meta: &ObjectMeta, configuration: &Configuration) -> Self {
        let owner = controller(meta).map(|it| {
            let hash = label(meta, "pod-template-hash").filter(|_| it.kind == "ReplicaSet");
            let deployment = hash.and_then(|hash| it.name.strip_suffix(hash)?.strip_suffix('-'));
            let kind = match (deployment, &*it.api_version, &*it.kind) {
                (Some(_), ..) => Kind::of("apps/v1", "Deployment"),
                (_, "batch/v1", "CronJob") => cron_job_kind(),
                (_, api_version, kind) => configuration.kind_of(api_version, kind),
            };
            let (name, uid) = (deployment.unwrap_or(&it.name).into(), digest(&[&it.uid]));
            Box::new(Owner { kind, name, uid, is_indirect: deployment.is_some() })
        });
        let user = annotation(meta, CREATED_BY).map(|it| &it[..it.floor_char_boundary(MAX_USER)]);
        Self {
            uid: digest(&[meta.uid.as_deref().unwrap_or_default()]),
            user: user.map(Into::into),
            labels: chosen_labels(meta, configuration),
            local_queue: label(meta, LOCAL_QUEUE_NAME).or(label(meta, QUEUE_NAME)).map(Into::into),
            owner,
        }
    }
}

impl Owners {
    pub fn set(&mut self, key: &Key, origin: Option<Origin>) {
        match origin {
            Some(origin) => self.jobs.insert(key.clone(), origin),
            None => self.jobs.remove(key),
        };
    }

    /// A pod's own origin, and then that of each job above it that has been seen.
    pub fn chain<'a>(
        &'a self,
        namespace: &'a Arc<str>,
        pod: &'a Origin,
    ) -> impl Iterator<Item = &'a Origin> + Clone {
        let above = move |child: &&'a Origin| {
            let owner = child.owner.as_ref()?;
            let name = Name { namespace: namespace.clone(), name: owner.name.clone() };
            let found = self.jobs.get(&Key { kind: owner.kind?, name })?;
            (owner.is_indirect || found.uid == owner.uid).then_some(found)
        };
        std::iter::successors(Some(pod), above).take(MAX_DEPTH)
    }
}
