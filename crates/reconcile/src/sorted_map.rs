//! A map of many objects that can be read in the order of their names.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::ops::Index;

use foldhash::HashMap;

/// A map that is sorted by key, and looks a key up by its hash. A tree would compare a dozen names for each lookup.
#[derive(Clone)]
pub struct SortedMap<K, V> {
    values: HashMap<K, V>,
    keys: BTreeSet<K>,
}

impl<K, V> Default for SortedMap<K, V> {
    fn default() -> Self {
        Self { values: HashMap::default(), keys: BTreeSet::new() }
    }
}

impl<K: Clone + Hash + Ord, V> SortedMap<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.values.get(key)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.values.get_mut(key)
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.values.contains_key(key)
    }

    pub fn get_or_insert_with(&mut self, key: K, value: impl FnOnce() -> V) -> &mut V {
        self.values.entry(key).or_insert_with_key(|key| {
            self.keys.insert(key.clone());
            value()
        })
    }

    pub fn insert(&mut self, key: K, value: V) {
        if self.values.insert(key.clone(), value).is_none() {
            self.keys.insert(key);
        }
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let value = self.values.remove(key)?;
        self.keys.remove(key);
        Some(value)
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.keys.iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.keys.iter().map(|key| (key, &self.values[key]))
    }

    /// The entries whose keys do not sort before `first`.
    pub fn iter_from<'a>(
        &'a self,
        first: &K,
    ) -> impl Iterator<Item = (&'a K, &'a V)> + Clone + use<'a, K, V> {
        self.keys.range(first..).map(|key| (key, &self.values[key]))
    }

    pub fn for_each_mut(&mut self, mut visit: impl FnMut(&K, &mut V)) {
        for key in &self.keys {
            self.values.get_mut(key).into_iter().for_each(|value| visit(key, value));
        }
    }
}

impl<K: Hash + Eq, V> Index<&K> for SortedMap<K, V> {
    type Output = V;

    fn index(&self, key: &K) -> &V {
        &self.values[key]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_in_order_whatever_was_inserted_replaced_and_removed() {
        let mut map = SortedMap::default();
        for (key, value) in [(3, "c"), (1, "old"), (4, "d"), (1, "a")] {
            map.insert(key, value);
        }
        assert_eq!(*map.get_or_insert_with(2, || "b"), "b");
        assert_eq!(*map.get_or_insert_with(2, || "other"), "b");
        assert_eq!(map.remove(&3), Some("c"));
        assert_eq!(map.values().copied().collect::<Vec<_>>(), ["a", "b", "d"]);
        assert_eq!(map.iter_from(&3).collect::<Vec<_>>(), [(&4, &"d")]);
    }
}
