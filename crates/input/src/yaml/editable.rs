//! A document that can be patched, and still knows where each of its values was written.

use std::borrow::Cow;

use foldhash::HashSet;
use serde_json::Value;

use super::scalar;
use super::tree::{Content, Node, NodeId, Tree};
use crate::source::Location;

#[derive(Clone)]
pub(crate) struct Editable<'a> {
    pub at: Location<'a>,
    content: Owned<'a>,
}

#[derive(Clone)]
enum Owned<'a> {
    Plain(String),
    Text(String),
    Sequence(Vec<Editable<'a>>),
    Mapping(Vec<(String, Editable<'a>)>),
}

impl<'a> Editable<'a> {
    pub fn of(node: Node<'_, 'a>) -> Self {
        Self::placed(node, &|at| at)
    }

    /// Copies a node, with aliases and merges expanded. A repeated key stays, for the reader to report.
    pub(super) fn placed<'b>(
        node: Node<'_, 'b>,
        place: &impl Fn(Location<'b>) -> Location<'a>,
    ) -> Self {
        let content = match node.content() {
            Content::Plain(text) => Owned::Plain(text.to_string()),
            Content::Text(text) => Owned::Text(text.to_string()),
            Content::Sequence(_) => {
                Owned::Sequence(node.items().map(|it| Self::placed(it, place)).collect())
            }
            Content::Mapping(_) => {
                let own = node.own_entries().filter(|it| it.key() != "<<").count();
                let mut seen = HashSet::default();
                let entries = node.entries().into_iter().enumerate();
                let entries = entries.filter(|(index, it)| seen.insert(it.key()) || *index < own);
                Owned::Mapping(
                    entries.map(|(_, it)| (it.key().into(), Self::placed(it, place))).collect(),
                )
            }
        };
        Self { at: place(node.location()), content }
    }

    pub fn from_value(value: &Value, at: Location<'a>) -> Self {
        Self::edited(None, value, at)
    }

    /// A value that was made from `old`. What has not changed keeps its place, and the rest is placed `at` the edit.
    pub fn edited(old: Option<&Self>, value: &Value, at: Location<'a>) -> Self {
        let content = match value {
            Value::Object(fields) => {
                let entry = |(key, value): (&String, _)| {
                    (key.clone(), Self::edited(old.and_then(|it| it.get(key)), value, at))
                };
                Owned::Mapping(fields.iter().map(entry).collect())
            }
            Value::Array(items) => {
                let before = old.map(Self::items).unwrap_or_default();
                // The items after one that was added or removed have moved.
                let pairs = before.iter().rev().zip(items.iter().rev());
                let tail = pairs.take_while(|(old, new)| old.to_value() == **new).count();
                let (before, kept) = before.split_at(before.len() - tail);
                let head = items[..items.len() - tail].iter().enumerate();
                let head = head.map(|(index, it)| Self::edited(before.get(index), it, at));
                Owned::Sequence(head.chain(kept.iter().cloned()).collect())
            }
            _ => match (old.filter(|it| it.to_value() == *value), value) {
                (Some(old), _) => return old.clone(),
                (None, Value::String(text)) => Owned::Text(text.clone()),
                (None, _) => Owned::Plain(value.to_string()),
            },
        };
        let is_collection = value.is_object() || value.is_array();
        Self { at: old.filter(|_| is_collection).map_or(at, |it| it.at), content }
    }

    pub fn new_text(text: impl Into<String>, at: Location<'a>) -> Self {
        Self { at, content: Owned::Text(text.into()) }
    }

    pub fn new_mapping(at: Location<'a>) -> Self {
        Self { at, content: Owned::Mapping(Vec::new()) }
    }

    pub fn new_sequence(items: Vec<Self>, at: Location<'a>) -> Self {
        Self { at, content: Owned::Sequence(items) }
    }

    pub fn is_mapping(&self) -> bool {
        matches!(self.content, Owned::Mapping(_))
    }

    pub fn is_sequence(&self) -> bool {
        matches!(self.content, Owned::Sequence(_))
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.content, Owned::Plain(text) if scalar::is_null(text))
    }

    /// A scalar as it is written, unless it is null or empty.
    pub fn text(&self) -> Option<&str> {
        let (Owned::Plain(text) | Owned::Text(text)) = &self.content else { return None };
        Some(text.as_str()).filter(|text| !text.is_empty() && !self.is_null())
    }

    pub fn items(&self) -> &[Self] {
        if let Owned::Sequence(items) = &self.content { items } else { &[] }
    }

    pub fn items_mut(&mut self) -> &mut [Self] {
        if let Owned::Sequence(items) = &mut self.content { items } else { &mut [] }
    }

    pub fn entries(&self) -> &[(String, Self)] {
        if let Owned::Mapping(entries) = &self.content { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|it| it.0 == key).map(|it| &it.1)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Owned::Mapping(entries) = &mut self.content else { return None };
        entries.iter_mut().find(|it| it.0 == key).map(|it| &mut it.1)
    }

    pub fn find(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn text_at(&self, keys: &[&str]) -> Option<&str> {
        self.find(keys)?.text()
    }

    /// The items of the list under a key.
    pub fn list(&self, key: &str) -> &[Self] {
        self.get(key).map(Self::items).unwrap_or_default()
    }

    /// Sets a value, and makes the mappings above it. Anything else that is in the way stays, for the reader to report.
    pub fn set(&mut self, keys: &[&str], value: Self) {
        let [key, rest @ ..] = keys else { return *self = value };
        if self.is_null() {
            *self = Self::new_mapping(value.at);
        }
        if let Some(child) = self.get_mut(key) {
            child.set(rest, value);
        } else if let Owned::Mapping(entries) = &mut self.content {
            entries.push_mut(((*key).into(), Self::new_mapping(value.at))).1.set(rest, value);
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Self> {
        let Owned::Mapping(entries) = &mut self.content else { return None };
        entries.iter().position(|it| it.0 == key).map(|index| entries.remove(index).1)
    }

    fn children(&self) -> impl Iterator<Item = &Self> {
        self.items().iter().chain(self.entries().iter().map(|it| &it.1))
    }

    /// How many values this is made of. Long text counts for more, as it does in the limit on aliases.
    pub fn size(&self) -> usize {
        let own = 1 + self.text().map_or(0, |it| it.len() / super::parse::BYTES_PER_VALUE);
        own + self.children().map(Self::size).sum::<usize>()
    }

    pub fn height(&self) -> usize {
        self.children().map(|it| it.height() + 1).max().unwrap_or(0)
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Owned::Plain(text) => scalar::resolve(text),
            Owned::Text(text) => text.as_str().into(),
            Owned::Sequence(items) => items.iter().map(Self::to_value).collect(),
            Owned::Mapping(entries) => {
                entries.iter().map(|(key, it)| (key.clone(), it.to_value())).collect()
            }
        }
    }

    pub fn into_tree(self) -> Tree<'a> {
        let mut tree = Tree::default();
        self.add_to(&mut tree);
        tree
    }

    fn add_to(self, tree: &mut Tree<'a>) -> NodeId {
        let content = match self.content {
            Owned::Plain(text) => Content::Plain(Cow::Owned(text)),
            Owned::Text(text) => Content::Text(Cow::Owned(text)),
            Owned::Sequence(items) => {
                Content::Sequence(items.into_iter().map(|it| it.add_to(tree)).collect())
            }
            Owned::Mapping(entries) => {
                let pair = |(key, value): (String, Self)| {
                    [tree.add(Content::Text(Cow::Owned(key)), value.at), value.add_to(tree)]
                };
                Content::Mapping(entries.into_iter().flat_map(pair).collect())
            }
        };
        tree.add(content, self.at)
    }
}
