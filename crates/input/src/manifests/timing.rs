//! The `quotum.dev/` annotations that place an object in time.

use jiff::SignedDuration;
use quotum_api::annotations::{
    ACTIVE_DEADLINE, AT, CHECKPOINT_EVERY, CREATED_BY, DELETE_AT, FOLLOWS_HARDWARE, GRACE_PERIOD,
    LAST_BUDGET_EVENT, OBSERVATION_WINDOW, QUOTA_KIND, RIGHTSIZING, RIGHTSIZING_FLOOR, RUNS_FOR,
    SNAPSHOT_TAKEN_AT, STOPS_IN, VIRTUAL_NODES,
};
use quotum_api::platform::names::options;
use quotum_api::{Kind, suggest};

use super::object::Written;
use super::policies::{self, KEYS_OF_JOBS};
use crate::diagnostics::{Diagnostic, Severity, did_you_mean};
use crate::time;
use crate::yaml::Node;

pub(super) const PREFIX: &str = "quotum.dev";
const KEYS: [&str; 6] = [AT, DELETE_AT, RUNS_FOR, STOPS_IN, SNAPSHOT_TAKEN_AT, VIRTUAL_NODES];
const KEYS_OF_QUOTAS: [&str; 5] =
    [RIGHTSIZING, OBSERVATION_WINDOW, GRACE_PERIOD, RIGHTSIZING_FLOOR, FOLLOWS_HARDWARE];

pub(super) struct Timing {
    pub at: SignedDuration,
    pub delete_at: Option<SignedDuration>,
    pub runs_for: Option<SignedDuration>,
    pub stops_in: SignedDuration,
    pub checkpoint_every: Option<SignedDuration>,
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
        // Admission reads this annotation too, and ignores the blanks around it.
        time::duration(if key == CHECKPOINT_EVERY { text.trim() } else { text })
            .map_err(report)
            .ok()
    };
    let mut timing = Timing {
        at: duration(AT).unwrap_or_default(),
        delete_at: duration(DELETE_AT),
        runs_for: duration(RUNS_FOR),
        stops_in: duration(STOPS_IN).unwrap_or_default(),
        checkpoint_every: policies::is_job(object).then(|| duration(CHECKPOINT_EVERY)).flatten(),
    };

    if timing.checkpoint_every.take_if(|it| it.is_zero()).is_some()
        && let Some(entry) = annotation(CHECKPOINT_EVERY)
    {
        let problem = object.field(entry).says("the time between checkpoints must be above zero");
        problems.push(problem.hint("for a job without checkpoints, leave the annotation out"));
    }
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

/// The name in a key whose prefix looks meant as quotum's. Prefix and name are compared separately, or the shared prefix
/// would make any two keys look alike.
pub(super) fn own_name(key: &str) -> Option<&str> {
    let (prefix, name) = key.split_once('/')?;
    (prefix.starts_with("quotum") || suggest(prefix, [PREFIX]).is_some()).then_some(name)
}

/// Reports an unknown annotation that looks meant as quotum's, unless [`policies::check`] does.
fn check_key<'t, 'a>(object: Written<'t, 'a>, entry: Node<'t, 'a>) -> Option<Diagnostic<'a>> {
    let name = own_name(entry.key())?;
    let is_own_note = [CREATED_BY, LAST_BUDGET_EVENT].contains(&entry.key());
    if policies::meant_by(entry.key()).is_some()
        || KEYS_OF_JOBS.contains(&entry.key())
        || is_own_note
    {
        return None;
    }
    let of_its_kind: &[&str] = match object.kind {
        Some(Kind::ResourceQuota | Kind::GpuResourceQuota | Kind::ClusterQueue) => &KEYS_OF_QUOTAS,
        Some(Kind::ResourceQuotaDescriptor) => &[QUOTA_KIND],
        Some(Kind::KueueComponent) => &options::ALL,
        Some(Kind::Workload) => &[ACTIVE_DEADLINE],
        _ => &[],
    };
    let of_jobs = KEYS_OF_JOBS.iter().filter(|_| policies::is_job(object));
    let of_queues = quotum_api::policies::KEYS.iter().filter(|_| policies::takes_policies(object));
    let keys = KEYS.iter().chain(of_its_kind).chain(of_jobs).chain(of_queues);
    if keys.clone().any(|it| *it == entry.key()) {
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
