//! The cohort trees of a schedule. Most have one, and some with policies have a second.

use quotum_api::Kind;
use serde_json::Value;

use super::audit::queues;
use super::server::{Server, name};

/// The Cohorts of the first tree, from the lowest to the root.
pub const COHORTS: [&str; 2] = ["all", "top"];
/// The only cohort of the second tree. It has no object.
pub const SECOND_COHORT: &str = "second";

/// Whether a ClusterQueue or a Cohort is in the second tree.
fn is_in_second(object: &Value) -> bool {
    object["spec"]["cohortName"] == SECOND_COHORT
}

/// The Cohort objects above a ClusterQueue, nearest first.
pub fn cohorts_above(queue: &Value) -> &'static [&'static str] {
    if is_in_second(queue) { &[] } else { &COHORTS }
}

/// The names of the ClusterQueues and Cohorts in the tree of one of them.
pub fn tree_of<'a>(member: &str, server: &'a Server) -> Vec<&'a str> {
    let all = || queues(server).chain(server.all(Kind::Cohort));
    let is_second = all().any(|it| name(it) == member && is_in_second(it));
    all().filter(|it| is_in_second(it) == is_second).map(name).collect()
}
