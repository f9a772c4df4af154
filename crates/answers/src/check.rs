//! Everything that is wrong with some manifests, each with its place.

use std::collections::BTreeMap;

use quotum_api::{Kind, Object, validate_update};
use quotum_input::limits::MAX_SHOWN;
use quotum_input::{Loaded, Manifest, Origin, Scenario};
use quotum_reconcile::{Key, Name};
use quotum_simulator::SimulatedCluster;
use quotum_views::{Finding, Findings, Severity};

use crate::lints::{Lint, lints};
use crate::{Error, When, new_hardware};

pub fn check(Loaded { mut scenario, mut diagnostics }: Loaded) -> Result<Findings, Error> {
    diagnostics.include_review();
    // A finding is tied to its object by name, and the API server would give one.
    for (index, manifest) in scenario.manifests.iter_mut().enumerate() {
        quotum_simulator::generate_name(&mut manifest.value["metadata"], index);
    }
    let place =
        |origin: Option<&Origin>| (origin.map(|it| it.file.to_string()), origin.map(|it| it.line));
    let read = diagnostics.findings().map(|it| {
        let ((file, line), severity) = (
            place(it.origin.as_ref()),
            if it.is_error { Severity::Error } else { Severity::Warning },
        );
        Finding { file, line, severity, message: it.message, hint: it.hint }
    });
    let mut all = Findings {
        errors: diagnostics.error_count() as u64,
        warnings: diagnostics.warning_count() as u64,
        findings: read.collect(),
    };

    let mut in_time: Vec<_> = scenario.manifests.iter().collect();
    in_time.sort_by_key(|it| it.at);
    let (mut latest, mut found) = (BTreeMap::<Key, &Manifest>::new(), Vec::new());
    for manifest in in_time {
        let Some(key) = key_of(manifest) else { continue };
        let earlier = latest
            .insert(key.clone(), manifest)
            .filter(|it| it.at < manifest.at && it.delete_at.is_none_or(|at| at > manifest.at));
        let refusals = earlier.into_iter().flat_map(|it| refused_edits(it, manifest, &scenario));
        found.extend(
            refusals.map(|it| (Some(manifest.origin.clone()), Lint::error(key.clone(), it))),
        );
    }
    let origins: BTreeMap<_, _> =
        latest.into_iter().map(|(key, it)| (key, it.origin.clone())).collect();
    // What was left out as invalid would make sound objects look wrong.
    if all.errors == 0 {
        let starts = new_hardware::starts(&scenario.manifests);
        let mut cluster = SimulatedCluster::new(scenario, None);
        let last = cluster.clock().at(cluster.last_manifest()).timestamp();
        let (earlier, later) = starts.into_iter().partition(|it| *it <= last);
        let mut of_run = new_hardware::judge_at(&mut cluster, earlier)?;
        let mut cluster = When::default().advance(cluster)?;
        of_run.extend(lints(&mut cluster, origins.keys()));
        of_run.extend(new_hardware::judge_at(&mut cluster, later)?);
        found.extend(
            of_run.into_iter().filter_map(|it| Some((Some(origins.get(&it.about)?.clone()), it))),
        );
    }
    for (origin, Lint { about, severity, message, hint }) in found {
        let count = if severity == Severity::Error { &mut all.errors } else { &mut all.warnings };
        *count += 1;
        let (file, line) = place(origin.as_ref());
        all.findings.extend((*count <= 4 * MAX_SHOWN as u64).then(|| Finding {
            file,
            line,
            severity,
            message: format!("{about}: {message}"),
            hint,
        }));
    }
    all.findings.sort();
    Ok(all)
}

pub(crate) fn key_of(Manifest { kind, value, .. }: &Manifest) -> Option<Key> {
    let meta = &value["metadata"];
    Some(Name::new(meta["namespace"].as_str().unwrap_or(""), meta["name"].as_str()?).key(*kind))
}

/// The reasons for which the edit from `old` to `new` would be refused. Jobs and Workloads are not checked: what may
/// change of them depends on whether they run, which a document does not say.
pub(crate) fn refused_edits(old: &Manifest, new: &Manifest, scenario: &Scenario) -> Vec<String> {
    match [old, new].map(|it| Object::decode(it.kind, &it.value)) {
        [Ok(old), Ok(new)] if !old.kind().is_job() && old.kind() != Kind::Workload => {
            let configuration = scenario.configuration.clone().unwrap_or_default();
            validate_update(&old, &new, &configuration).iter().map(ToString::to_string).collect()
        }
        _ => Vec::new(),
    }
}
