//! Which machines a pod accepts, and which accept it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::{Exclusion, FlavorId, Node, Topology};

pub type Labels = BTreeMap<String, String>;

/// A kind of machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flavor {
    pub labels: Labels,
    /// The taints that keep pods off. Other taints are left out.
    pub taints: Vec<Taint>,
    /// The tolerations given to every pod that is assigned the flavor.
    pub tolerations: Vec<Toleration>,
    /// The topology of its nodes. With one, a workload is admitted only if each of its pods can be
    /// placed.
    pub topology: Option<Arc<Topology>>,
}

impl Flavor {
    pub fn includes(&self, node: &Node) -> bool {
        self.labels.iter().all(|(key, value)| node.labels.get(key) == Some(value))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { key, value, effect } = self;
        write!(f, "{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })
    }
}

/// A pod's toleration. An absent part matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Toleration {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<String>,
    /// The pod is still evicted after a time.
    pub expires: bool,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        [(&self.key, &taint.key), (&self.value, &taint.value), (&self.effect, &taint.effect)]
            .iter()
            .all(|(ours, theirs)| ours.as_ref().is_none_or(|ours| ours == *theirs))
    }
}

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: String,
    pub test: Operator,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl Requirement {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key))
    }

    fn accepts(&self, value: Option<&String>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match &self.test {
            Operator::In(values) => value.is_some_and(|value| values.contains(value)),
            Operator::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::Absent => value.is_none(),
            Operator::Above(bound) => number().is_some_and(|number| number > *bound),
            Operator::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

/// What a pod asks of its machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeFilter {
    /// The node selector. All of its requirements must hold.
    pub selector: Vec<Requirement>,
    /// The terms of the required node affinity. If there are any, all the requirements of one must
    /// hold.
    pub affinity: Vec<Vec<Requirement>>,
    pub tolerations: Vec<Toleration>,
    /// Flavors that are ruled out whatever their labels.
    pub refused_flavors: Vec<FlavorId>,
}

impl NodeFilter {
    /// Why the pod could not run on this node, however empty.
    pub fn exclusion(&self, node: &Node) -> Option<Exclusion> {
        match self.barring_taint(node) {
            Some(taint) => Some(Exclusion::Taint(taint.clone())),
            None => self.exclusion_by_labels(node),
        }
    }

    /// Why the pod does not select this node.
    pub fn exclusion_by_labels(&self, node: &Node) -> Option<Exclusion> {
        let holds =
            |all: &Vec<Requirement>| all.iter().all(|it| it.accepts(node.labels.get(&it.key)));
        if !holds(&self.selector) {
            return Some(Exclusion::Selector);
        }
        let is_matched = self.affinity.is_empty() || self.affinity.iter().any(holds);
        (!is_matched).then_some(Exclusion::Affinity)
    }

    /// A taint that keeps the pod off the node, or would evict it after a time.
    pub fn barring_taint<'a>(&self, node: &'a Node) -> Option<&'a Taint> {
        let lasting = || self.tolerations.iter().filter(|it| !it.expires);
        node.taints.iter().find(|taint| !lasting().any(|it| it.tolerates(taint)))
    }

    pub fn may_take(&self, id: FlavorId, flavor: &Flavor) -> bool {
        self.untolerated(flavor).is_none() && self.accepts(id, flavor)
    }

    pub(crate) fn untolerated<'a>(&self, flavor: &'a Flavor) -> Option<&'a Taint> {
        let tolerations = || self.tolerations.iter().chain(&flavor.tolerations);
        flavor.taints.iter().find(|taint| !tolerations().any(|it| it.tolerates(taint)))
    }

    /// Whether the pod may match the flavor's nodes. Only the labels that the flavor sets are
    /// tested, since its nodes may carry any other.
    pub(crate) fn accepts(&self, id: FlavorId, flavor: &Flavor) -> bool {
        let possible =
            |it: &Requirement| !flavor.labels.contains_key(&it.key) || it.matches(&flavor.labels);
        !self.refused_flavors.contains(&id)
            && self.selector.iter().all(possible)
            && (self.affinity.is_empty()
                || self.affinity.iter().any(|term| term.iter().all(possible)))
    }
}
