//! A node's labels. It may have fifty, and nearly all are the same as its neighbour's.

use std::sync::Arc;

use crate::Labels;

/// A node's labels, in the order of their keys.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeLabels(Box<[Arc<(String, String)>]>);

impl NodeLabels {
    /// Makes labels that share their memory with those that `neighbour` has too.
    pub fn beside(neighbour: &Self, labels: Labels) -> Self {
        let mut theirs = neighbour.0.iter().peekable();
        let share = |label: (String, String)| {
            while theirs.next_if(|it| it.0 < label.0).is_some() {}
            theirs.next_if(|it| ***it == label).cloned().unwrap_or_else(|| Arc::new(label))
        };
        Self(labels.into_iter().map(share).collect())
    }

    pub fn get(&self, key: &str) -> Option<&String> {
        let position = self.0.binary_search_by(|it| it.0.as_str().cmp(key)).ok()?;
        Some(&self.0[position].1)
    }
}

impl FromIterator<(String, String)> for NodeLabels {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(labels: I) -> Self {
        Self::beside(&Self::default(), labels.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(text: &str) -> Labels {
        let flavor_resources =
            text.split(' ').filter_map(|flavor_resource| flavor_resource.split_once('='));
        flavor_resources.map(|(key, value)| (key.into(), value.into())).collect()
    }

    #[test]
    fn only_equal_labels_are_shared() {
        let neighbour = NodeLabels::from_iter(labels("a=1 b=2 c=3 e=5"));
        let own = NodeLabels::beside(&neighbour, labels("b=0 c=3 d=4 e=5"));
        assert_eq!(own, NodeLabels::from_iter(labels("b=0 c=3 d=4 e=5")));
        assert_eq!(own.0.iter().map(Arc::strong_count).collect::<Vec<_>>(), [1, 2, 1, 2]);
        assert_eq!([own.get("a"), own.get("b")], [None, Some(&"0".into())]);
    }
}
