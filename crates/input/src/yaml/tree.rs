//! One parsed document: its values, and where each was written.

use std::borrow::Cow;

use foldhash::HashMap;
use serde_json::{Map, Value};

use super::scalar;
use crate::source::{Location, Span};

const MERGE_KEY: &str = "<<";

pub(super) type NodeId = u32;

/// The nodes of one YAML document. Children come before their parents, so the root is the last node. A
/// patched document has nodes from several files.
#[derive(Default)]
pub(crate) struct Tree<'a> {
    nodes: Vec<(Content<'a>, Location<'a>)>,
}

pub(super) enum Content<'a> {
    /// An unquoted scalar, which may turn out to be a number, a boolean or null.
    Plain(Cow<'a, str>),
    Text(Cow<'a, str>),
    Sequence(Box<[NodeId]>),
    /// Keys and values in turn.
    Mapping(Box<[NodeId]>),
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'t, 'a> {
    tree: &'t Tree<'a>,
    id: NodeId,
    key: Option<NodeId>,
}

pub(crate) struct RepeatedKey<'t, 'a> {
    pub first: Node<'t, 'a>,
    pub again: Node<'t, 'a>,
}

impl<'a> Tree<'a> {
    pub(super) fn add(&mut self, content: Content<'a>, at: Location<'a>) -> NodeId {
        self.nodes.push((content, at));
        (self.nodes.len() - 1) as NodeId
    }

    pub(super) fn span(&self, id: NodeId) -> Span {
        self.nodes[id as usize].1.span
    }

    pub(super) fn collection_used_as_key(&self, content: &Content<'_>) -> Option<Span> {
        let Content::Mapping(children) = content else { return None };
        let key = children.iter().step_by(2).find(|&&key| self.node(key).scalar().is_none())?;
        Some(self.span(*key))
    }

    /// The root node, or `None` for a document with nothing in it.
    pub fn root(&self) -> Option<Node<'_, 'a>> {
        let id = self.nodes.len().checked_sub(1)?;
        Some(self.node(id as NodeId)).filter(|root| !root.is_null())
    }

    fn node(&self, id: NodeId) -> Node<'_, 'a> {
        Node { tree: self, id, key: None }
    }
}

impl<'t, 'a> Node<'t, 'a> {
    pub(super) fn content(self) -> &'t Content<'a> {
        &self.tree.nodes[self.id as usize].0
    }

    /// Where this is written, from its key on if it has one.
    pub fn location(self) -> Location<'a> {
        let Location { source, span } = self.tree.nodes[self.id as usize].1;
        source.at(self.key.map_or(span, |key| self.tree.span(key).through(span)))
    }

    pub fn key(self) -> &'t str {
        self.key.and_then(|key| self.tree.node(key).scalar()).unwrap_or_default()
    }

    pub fn is_mapping(self) -> bool {
        matches!(self.content(), Content::Mapping(_))
    }

    pub fn is_sequence(self) -> bool {
        matches!(self.content(), Content::Sequence(_))
    }

    pub fn is_null(self) -> bool {
        matches!(self.content(), Content::Plain(text) if scalar::is_null(text))
    }

    fn scalar(self) -> Option<&'t str> {
        match self.content() {
            Content::Plain(text) | Content::Text(text) => Some(text),
            Content::Sequence(_) | Content::Mapping(_) => None,
        }
    }

    /// A scalar as it is written, unless it is null or empty.
    pub fn text(self) -> Option<&'t str> {
        self.scalar().filter(|text| !text.is_empty() && !self.is_null())
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        let ids: &[NodeId] = match self.content() {
            Content::Sequence(ids) => ids,
            _ => &[],
        };
        ids.iter().map(move |&id| self.tree.node(id))
    }

    /// The entries written in this mapping, then those merged into it: an earlier one wins.
    pub fn entries(self) -> Vec<Self> {
        let merged = self.merged_mappings().flat_map(Self::entries);
        self.own_entries().filter(|entry| !entry.is_merge()).chain(merged).collect()
    }

    pub(super) fn own_entries(self) -> impl Iterator<Item = Self> {
        let ids: &[NodeId] = match self.content() {
            Content::Mapping(ids) => ids,
            _ => &[],
        };
        ids.as_chunks().0.iter().map(move |&[key, id]| Self { id, key: Some(key), ..self })
    }

    fn is_merge(self) -> bool {
        self.key() == MERGE_KEY
            && (self.is_mapping() || self.is_sequence() && self.items().all(Self::is_mapping))
    }

    fn merged_mappings(self) -> impl Iterator<Item = Self> {
        let merges = self.own_entries().filter(|entry| entry.is_merge());
        merges
            .flat_map(|merge| merge.is_mapping().then_some(merge).into_iter().chain(merge.items()))
    }

    pub fn get(self, key: &str) -> Option<Self> {
        let own = self.own_entries().find(|entry| entry.key() == key);
        own.or_else(|| self.merged_mappings().find_map(|mapping| mapping.get(key)))
    }

    pub fn find(self, keys: &[&str]) -> Option<Self> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn text_at(self, keys: &[&str]) -> Option<&'t str> {
        self.find(keys)?.text()
    }

    /// The entries with this key, at any depth.
    pub fn descendants(self, key: &str) -> Vec<Self> {
        let children = self.entries().into_iter().chain(self.items());
        children
            .flat_map(|it| if it.key() == key { vec![it] } else { it.descendants(key) })
            .collect()
    }

    /// The keys that this mapping has more than once. Overriding a merged key is not repeating it.
    pub fn repeated_keys(self) -> Vec<RepeatedKey<'t, 'a>> {
        let mut seen = HashMap::default();
        let repeated = |again: Self| {
            let first = *seen.entry(again.key()).or_insert(again);
            (first.key != again.key).then_some(RepeatedKey { first, again })
        };
        self.own_entries().filter(|entry| !entry.is_merge()).filter_map(repeated).collect()
    }

    /// The node as JSON, with aliases and merges expanded. Keys repeated at any depth are added to `repeated`.
    pub fn to_value(self, repeated: &mut Vec<RepeatedKey<'t, 'a>>) -> Value {
        match self.content() {
            Content::Plain(text) => scalar::resolve(text),
            Content::Text(text) => text.as_ref().into(),
            Content::Sequence(_) => self.items().map(|item| item.to_value(repeated)).collect(),
            Content::Mapping(_) => {
                let (entries, mut map) = (self.entries(), Map::new());
                for entry in &entries {
                    map.entry(entry.key()).or_insert_with(|| entry.to_value(repeated));
                }
                if map.len() < entries.len() {
                    repeated.extend(self.repeated_keys());
                }
                map.into()
            }
        }
    }

    /// The field path from here down to an entry, such as `spec.podSets[0].name`.
    pub fn path_to(self, entry: Self) -> String {
        let path = self.steps_to(entry).unwrap_or_else(|| entry.key().to_owned());
        path.trim_start_matches('.').to_owned()
    }

    fn steps_to(self, entry: Self) -> Option<String> {
        if (self.id, self.key) == (entry.id, entry.key) {
            return Some(String::new());
        }
        let through_item = |(index, item): (usize, Self)| {
            item.steps_to(entry).map(|rest| format!("[{index}]{rest}"))
        };
        let through_entry = |child: Self| {
            let (rest, key) = (child.steps_to(entry)?, child.key());
            Some(if key.contains(['.', '/']) {
                format!("[{key}]{rest}")
            } else {
                format!(".{key}{rest}")
            })
        };
        let found = self.items().enumerate().find_map(through_item);
        found.or_else(|| self.own_entries().find_map(through_entry))
    }
}
