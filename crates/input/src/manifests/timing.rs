//! The `quotum.dev/` annotations that place an object in time.

use jiff::SignedDuration;
use quotum_api::annotations::{
    AT, DELETE_AT, FOLLOWS_HARDWARE, GRACE_PERIOD, OBSERVATION_WINDOW, QUOTA_KIND, RIGHTSIZING,
    RIGHTSIZING_FLOOR, RUNS_FOR, SNAPSHOT_TAKEN_AT, STOPS_IN, VIRTUAL_NODES,
};
use quotum_api::platform::names::options;
use quotum_api::{Kind, suggest};

use super::object::Written;
use crate::diagnostics::{Diagnostic, Severity, did_you_mean};
use crate::time;
use crate::yaml::Node;

const PREFIX: &str = "quotum.dev";
const KEYS: [&str; 6] = [AT, DELETE_AT, RUNS_FOR, STOPS_IN, SNAPSHOT_TAKEN_AT, VIRTUAL_NODES];
const KEYS_OF_QUOTAS: [&str; 5] =
    [RIGHTSIZING, OBSERVATION_WINDOW, GRACE_PERIOD, RIGHTSIZING_FLOOR, FOLLOWS_HARDWARE];

pub(super) struct Timing {
    pub at: SignedDuration,
    pub delete_at: Option<SignedDuration>,
    pub runs_for: Option<SignedDuration>,
    pub stops_in: SignedDuration,
}

pub(super) fn read<'a>(object: Written<'_, 'a>, problems: &mut Vec<Diagnostic<'a>>) -> Timing {
    problems.extend(object.annotations().into_iter().filter_map(|entry| check_key(object, entry)));

    let annotation = |key| object.node.find(&["metadata", "annotations", key]);
    let mut duration = |key| {
        let entry = annotation(key)?;
        let text = entry.text().unwrap_or_default();
        let report = |refusal: time::Refusal| {
            let message = format!("`{text}` {}", refusal.message);
            problems.push(object.field(entry).says(&message).hint(refusal.hint));
        };
        time::duration(text).map_err(report).ok()
    };
    let mut timing = Timing {
        at: duration(AT).unwrap_or_default(),
        delete_at: duration(DELETE_AT),
        runs_for: duration(RUNS_FOR),
        stops_in: duration(STOPS_IN).unwrap_or_default(),
    };

    if timing.delete_at.take_if(|delete_at| *delete_at < timing.at).is_some()
        && let Some(entry) = annotation(DELETE_AT)
    {
        let problem = object.field(entry).says("the object is deleted before it is applied");
        problems.push(
            problem.hint(format!("`{AT}` and `{DELETE_AT}` both count from the start of the run")),
        );
    }
    timing
}

/// Reports an unknown annotation that looks meant as quotum's. Prefix and name are compared separately, or the shared
/// prefix would make any two keys look alike.
fn check_key<'t, 'a>(object: Written<'t, 'a>, entry: Node<'t, 'a>) -> Option<Diagnostic<'a>> {
    let (prefix, name) = entry.key().split_once('/')?;
    let is_ours = prefix.starts_with("quotum") || suggest(prefix, [PREFIX]).is_some();
    let of_its_kind: &[&str] = match object.kind {
        Some(Kind::ResourceQuota | Kind::GpuResourceQuota | Kind::ClusterQueue) => &KEYS_OF_QUOTAS,
        Some(Kind::ResourceQuotaDescriptor) => &[QUOTA_KIND],
        Some(Kind::KueueComponent) => &options::ALL,
        _ => &[],
    };
    let keys = KEYS.iter().chain(of_its_kind);
    if !is_ours || keys.clone().any(|it| *it == entry.key()) {
        return None;
    }
    let names: Vec<_> = keys.map(|key| key.rsplit('/').next().unwrap_or(key)).collect();
    let field = object.field(entry);
    match suggest(name, names.iter().copied()) {
        Some(name) => {
            Some(field.says("unknown annotation").hint(did_you_mean(&format!("{PREFIX}/{name}"))))
        }
        // The controller keeps notes of its own under the same prefix.
        None if object.is_from_cluster() => None,
        None => {
            let warning = field.says_as(Severity::Warning, "unknown annotation");
            Some(warning.hint(format!("those under `{PREFIX}/` are: {}", names.join(", "))))
        }
    }
}
