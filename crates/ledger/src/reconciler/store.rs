//! The ledger's ConfigMaps as they have been observed, and the writes that they need.
//!
//! Nothing counts as recorded until a head that has it is stored, and a head replaces only the version that its writer
//! has read. So whatever fails, the stored ledger is one unbroken count up to the head's time.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use quotum_api::Kind;
use quotum_api::meta::created;
use quotum_reconcile::{Change, Context, Meta, Name, Step};
use serde_json::json;

use super::pages::Pages;
use crate::names::{HEAD, LABEL, STATE_KEY, TOTALS_KEY};
use crate::stored::checksum;
use crate::{Checkpoint, Head, Millis, Role, Unread};

#[derive(Clone)]
pub(super) struct Store {
    /// The name of the head.
    pub name: Name,
    pub pages: Pages,
    head: Stored,
    /// The ConfigMaps in which a state continues, and the copies of damaged heads.
    others: BTreeMap<Arc<str>, ConfigMap>,
    /// The head that is being written, after its continuations.
    outgoing: Option<(Vec<ConfigMap>, Millis)>,
}

#[derive(Clone)]
enum Stored {
    Absent,
    /// A head that somebody else wrote, and that has yet to be read.
    Unread(Box<ConfigMap>),
    /// A head that this process has written or gone on from: its fingerprint, and its continuations.
    Own(String, Vec<String>),
    /// A head that cannot be read, as the copy that has to be stored before it is replaced.
    Damaged(Box<ConfigMap>),
    Newer,
}

/// What the stored head means for the count in memory.
pub(super) enum Loaded {
    /// The count in memory goes on.
    Unchanged,
    /// The count starts again from this head. It is new if there has been no ledger before.
    From { head: Box<Head>, is_new: bool },
    /// The head is a newer release's, so nothing is counted or written.
    Newer,
}

fn fingerprint(head: &ConfigMap) -> String {
    let state = head.binary_data.as_ref().and_then(|it| it.get(STATE_KEY));
    let texts = json!(head.data).to_string();
    checksum(&[texts.as_bytes(), state.map_or(&[], |it| &it.0)].concat())
}

fn own(head: &ConfigMap) -> Stored {
    Stored::Own(fingerprint(head), Head::continuations(head).map(Into::into).collect())
}

impl Store {
    pub fn new(namespace: &str) -> Self {
        let (pages, others, outgoing) = Default::default();
        Self { name: Name::new(namespace, HEAD), pages, head: Stored::Absent, others, outgoing }
    }

    pub fn set_head(&mut self, head: Option<&ConfigMap>, context: &mut Context) {
        context.mark(Kind::ConfigMap, &self.name);
        let Some(head) = head else { return self.head = Stored::Absent };
        let seen = fingerprint(head);
        let is_sent = |(objects, _): &mut (Vec<_>, _)| {
            objects.last().map(fingerprint).as_ref() == Some(&seen)
        };
        if let Some((_, until)) = self.outgoing.take_if(is_sent) {
            self.head = own(head);
            self.pages.commit(until, &self.name, context);
            self.others.keys().for_each(|it| context.mark(Kind::ConfigMap, &self.name.sibling(it)));
        } else if !matches!(&self.head, Stored::Own(known, _) if *known == seen) {
            self.head = Stored::Unread(Box::new(head.clone()));
        }
    }

    pub fn set_other(&mut self, name: &Name, object: Option<&ConfigMap>) {
        self.others.remove(&name.name);
        self.others.extend(object.map(|it| (name.name.clone(), it.clone())));
    }

    pub fn is_newer(&self) -> bool {
        matches!(self.head, Stored::Newer)
    }

    /// How many ConfigMaps are damaged, or are copies of damaged ones.
    pub fn damaged(&self) -> usize {
        let copies =
            self.others.values().filter(|it| Role::of(&it.metadata) == Some(Role::Damaged));
        copies.count() + self.pages.damaged()
    }

    /// Reads the head, if somebody else has written it or no count is under way.
    pub fn load(&mut self, is_counting: bool, context: &mut Context) -> Loaded {
        let (now, mut began) = (Millis::of(context.now), None);
        if let Stored::Unread(object) = &self.head {
            match Head::read(object, |it| self.others.get(it)) {
                // A head from a backup can be older than pages that have been stored since.
                Ok(head) if self.pages.end().is_some_and(|end| end > head.until()) => {
                    (self.head, began) = (own(object), Some(head.since));
                }
                Ok(mut head) => {
                    (self.head, self.outgoing) = (own(object), None);
                    self.pages.resume(std::mem::take(&mut head.unfiled));
                    self.pages.commit(head.until(), &self.name, context);
                    return Loaded::From { head: Box::new(head), is_new: false };
                }
                Err(unread) => {
                    began = Some(Millis::of(created(&object.metadata)).min(now));
                    self.head = self.refuse(object, &unread, context);
                }
            }
        }
        if self.is_newer() {
            self.outgoing = None;
            return Loaded::Newer;
        } else if is_counting {
            return Loaded::Unchanged;
        }
        self.pages.resume(Vec::new());
        let start = self.pages.end().or(began);
        let since = self.pages.start().or(began).unwrap_or(now);
        let checkpoint = Checkpoint::at(start.unwrap_or(now));
        Loaded::From {
            head: Box::new(Head { since, checkpoint, ..Head::default() }),
            is_new: start.is_none(),
        }
    }

    fn refuse(&self, head: &ConfigMap, unread: &Unread, context: &mut Context) -> Stored {
        let name = format!("{HEAD}-damaged-{}", fingerprint(head));
        let (reason, outcome) = match unread {
            Unread::Newer(_) => {
                ("NewerLedger", "It is left as it is, and no GPU-hours are recorded".into())
            }
            Unread::Damaged(_) => ("DamagedLedger", format!("It is kept as {name}, and replaced")),
        };
        let message = format!("The head of the ledger {unread}. {outcome}.");
        let warning =
            Meta::of(&head.metadata).warning(self.name.key(Kind::ConfigMap), reason, message);
        context.warnings.push_back(warning);
        if matches!(unread, Unread::Newer(_)) {
            return Stored::Newer;
        }
        let mut copy = ConfigMap { metadata: Default::default(), ..head.clone() };
        copy.metadata.name = Some(name);
        copy.metadata.namespace = Some(self.name.namespace.to_string());
        copy.metadata.labels = Some([(LABEL.into(), Role::Damaged.name().into())].into());
        Stored::Damaged(Box::new(copy))
    }

    pub fn is_writing(&self) -> bool {
        self.outgoing.is_some()
    }

    /// Begins to write a head that has counted up to `until`.
    pub fn send(&mut self, objects: Vec<ConfigMap>, until: Millis) {
        let is_stored =
            |it| matches!(&self.head, Stored::Own(known, _) if *known == fingerprint(it));
        if !objects.last().is_some_and(is_stored) {
            self.outgoing = Some((objects, until));
        }
    }

    /// The next write towards the outgoing head. A retry sends the same one, since an earlier try may yet land.
    pub fn head_step(&self) -> Option<Step> {
        let (head, continuations) = self.outgoing.as_ref()?.0.split_last()?;
        let copy = if let Stored::Damaged(copy) = &self.head { Some(&**copy) } else { None };
        for object in copy.into_iter().chain(continuations) {
            let name = Name::of(&object.metadata);
            if !self.others.contains_key(&name.name) {
                let creates = Some(name.key(Kind::ConfigMap));
                return Some(Step { creates, ..Change::Create(json!(object)).into() });
            }
        }
        if matches!(self.head, Stored::Absent) {
            return Some(Change::Create(json!(head)).into());
        }
        let mut patch = json!({"data": head.data, "binaryData": head.binary_data});
        for key in [STATE_KEY, TOTALS_KEY] {
            for side in ["data", "binaryData"] {
                patch[side][key] = patch[side][key].take();
            }
        }
        Some(Change::Patch(patch).into())
    }

    /// The deletion of a continuation that no head needs, not even a damaged one.
    pub fn other_step(&self, name: &Name) -> Option<Step> {
        let Stored::Own(_, needed) = &self.head else { return None };
        let role = Role::of(&self.others.get(&name.name)?.metadata);
        let heads =
            self.others.values().chain(self.outgoing.iter().flat_map(|(all, _)| all.last()));
        let mut needed =
            heads.flat_map(Head::continuations).chain(needed.iter().map(String::as_str));
        (role == Some(Role::State) && !needed.any(|it| *it == *name.name))
            .then(|| Change::Delete.into())
    }
}
