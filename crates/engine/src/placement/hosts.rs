//! Which node a hostname stands for.
//!
//! A pod's selector cannot tell apart nodes that share the label, so only one of them counts: the
//! first usable one by name, or else the first.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::{HOSTNAME, Node};

#[derive(Clone, Default)]
pub(super) struct Hosts(HashMap<Arc<str>, BTreeSet<(IsUnusable, Arc<str>)>>);

type IsUnusable = bool;

impl Hosts {
    /// Replaces a node, and returns whether a hostname has passed from one node to another.
    pub fn replace(&mut self, name: &str, old: Option<&Node>, new: Option<&Node>) -> bool {
        let host = new.and_then(|it| it.labels.get(HOSTNAME));
        let before = host.and_then(|it| self.node_at(it)).cloned();
        if let Some((old, host)) = old.and_then(|it| Some((it, it.labels.get(HOSTNAME)?)))
            && let Some(nodes) = self.0.get_mut(host.as_str())
            && nodes.remove(&(!old.is_usable, name.into()))
            && nodes.is_empty()
        {
            self.0.remove(host.as_str());
        }
        let Some((new, host)) = new.zip(host) else { return false };
        self.0.entry(host.as_str().into()).or_default().insert((!new.is_usable, name.into()));
        before.is_some_and(|it| self.node_at(host) != Some(&it))
    }

    pub fn node_at(&self, host: &str) -> Option<&Arc<str>> {
        self.0.get(host)?.first().map(|(_, name)| name)
    }

    pub fn stands_for_its_hostname(&self, name: &Arc<str>, node: &Node) -> bool {
        node.labels.get(HOSTNAME).and_then(|host| self.node_at(host)) == Some(name)
    }
}
