//! The names that the manifests declare, against which references are checked.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use quotum_api::{Kind, suggest};

/// The priority classes that every cluster has.
pub(crate) const SYSTEM_PRIORITIES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

/// The names of the objects that the input declares. An invalid object counts as declared too, so that one mistake
/// gives one message.
#[derive(Clone, Default)]
pub(crate) struct Declared<'a> {
    /// The names by kind, then by namespace, which is empty for kinds that have none.
    names: BTreeMap<Kind, BTreeMap<String, BTreeSet<String>>>,

    /// There are no manifests, and a trace may name any queue.
    pub is_open: bool,
    unread_words: HashSet<&'a str>,
}

impl<'a> Declared<'a> {
    pub fn new() -> Self {
        let mut declared = Self::default();
        for (name, _) in SYSTEM_PRIORITIES {
            declared.add(Kind::PriorityClass, "", name);
        }
        declared
    }

    pub fn add(&mut self, kind: Kind, namespace: &str, name: &str) {
        let namespaces = self.names.entry(kind).or_default();
        namespaces.entry(namespace.to_owned()).or_default().insert(name.to_owned());
    }

    /// Takes in text that could not be read, which may declare any name that occurs in it.
    pub fn add_unread(&mut self, text: &'a str) {
        let ends_name =
            |character: char| !character.is_alphanumeric() && !matches!(character, '-' | '.');
        self.unread_words.extend(text.split(ends_name).filter(|word| !word.is_empty()));
    }

    pub fn is_unknown(&self, kind: Kind, namespace: &str, name: &str) -> bool {
        !self.in_namespace(kind, namespace).is_some_and(|names| names.contains(name))
            && !self.unread_words.contains(name)
    }

    pub fn names(&self, kind: Kind, namespace: &str) -> impl Iterator<Item = &str> {
        self.in_namespace(kind, namespace).into_iter().flatten().map(String::as_str)
    }

    /// The namespace and name of each object of a kind.
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = (&str, &str)> {
        let namespaces = self.names.get(&kind).into_iter().flatten();
        namespaces.flat_map(|(namespace, names)| {
            names.iter().map(move |name| (namespace.as_str(), name.as_str()))
        })
    }

    pub fn closest(&self, kind: Kind, namespace: &str, name: &str) -> Option<&str> {
        suggest(name, self.names(kind, namespace))
    }

    /// What to do about an unknown name that resembles no declared one.
    pub fn advice(&self, kind: Kind, namespace: &str, name: &str) -> String {
        const LISTED: usize = 5;
        if let Some((elsewhere, _)) = self.all(kind).find(|&(_, declared)| declared == name) {
            return format!("there is one of that name in namespace `{elsewhere}`");
        }
        let names: Vec<_> = self.names(kind, namespace).take(LISTED + 1).collect();
        match names.len() {
            1..=LISTED => format!("declare it, or use one of: {}", names.join(", ")),
            _ => "declare it, or add the file that does".to_owned(),
        }
    }

    fn in_namespace(&self, kind: Kind, namespace: &str) -> Option<&BTreeSet<String>> {
        self.names.get(&kind)?.get(namespace)
    }
}

/// The message that nothing declares a name.
pub(crate) fn no_such(kind: Kind, namespace: &str, name: &str) -> String {
    match namespace {
        "" => format!("there is no {kind} `{name}`"),
        _ => format!("there is no {kind} `{name}` in namespace `{namespace}`"),
    }
}
