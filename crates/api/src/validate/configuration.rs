//! The controller's configuration file.

use std::collections::HashSet;

use super::{NEGATIVE, metadata};
use crate::Quantity;
use crate::config::PreemptionStrategy::{LessThanInitialShare, LessThanOrEqualToFinalShare};
use crate::config::{
    Configuration, ControllerMetricsCustomLabel, LeaderElection, LedgerSettings,
    QuotaCheckStrategy, Rightsizing, SourceKind, TlsOptions,
};
use crate::meta::{NAMESPACE_NAME_LABEL, selects};
use crate::place::{Place, quoted};
use crate::shape::Shape;

pub(super) fn check(at: Place, file: &Configuration) {
    check_durations(at, file);
    check_election(at.field("leaderElection"), &file.leader_election);
    check_custom_labels(at.field("metrics.customLabels"), &file.metrics.custom_labels);
    if let Some(tls) = &file.tls {
        check_tls(at.field("tls"), tls);
    }
    check_managed_namespaces(at.field("managedJobsNamespaceSelector"), file);
    if let Some(selector) = &file.metrics.local_queue_metrics.local_queue_selector {
        metadata::check_selector(
            at.field("metrics.localQueueMetrics.localQueueSelector"),
            selector,
        );
    }
    if let Some(fair_sharing) = &file.fair_sharing
        && !matches!(
            fair_sharing.preemption_strategies[..],
            [_] | [LessThanOrEqualToFinalShare, LessThanInitialShare]
        )
    {
        at.field("fairSharing.preemptionStrategies").fail_with_hint(
            "needs one strategy, or both in order",
            "the usual choice is [LessThanOrEqualToFinalShare, LessThanInitialShare]",
        );
    }
    for (resource, weight) in
        file.admission_fair_sharing.iter().flat_map(|sharing| &sharing.resource_weights)
    {
        at.field("admissionFairSharing.resourceWeights")
            .key(resource)
            .require(*weight >= 0.0, NEGATIVE);
    }
    for (at, model) in at.field("quotum.gpuModels").items(&file.quotum.gpu_models) {
        at.field("name").require(model.name.contains(char::is_alphanumeric), "must not be empty");
        for (field, amount) in [("tflops", model.tflops), ("vram", model.vram)] {
            at.field(field).require(amount > Quantity::ZERO, "must be more than zero");
        }
    }
    let rightsizing = &file.quotum.rightsizing;
    at.field("quotum.rightsizing.observationWindow").require(
        rightsizing.observation_window >= Rightsizing::SHORTEST_WINDOW,
        "must be at least 1s",
    );
    at.field("quotum.rightsizing.gracePeriod")
        .require(!rightsizing.grace_period.0.is_negative(), NEGATIVE);
    if let Some(Err(why)) = file.quotum.time_zone.as_deref().map(crate::calendar::time_zone) {
        at.field("quotum.timeZone").fail(why);
    }
    check_ledger(at.field("quotum.ledger"), &file.quotum.ledger);
    at.field("resources.excludeResourcePrefixes").require(
        file.resources.exclude_resource_prefixes.is_empty()
            || file.resources.quota_check_strategy != QuotaCheckStrategy::IgnoreUndeclared,
        "cannot be used with the quotaCheckStrategy IgnoreUndeclared",
    );
}

fn check_ledger(at: Place, ledger: &LedgerSettings) {
    let (least, most) =
        (LedgerSettings::LEAST_RETENTION_MONTHS, LedgerSettings::MOST_RETENTION_MONTHS);
    at.field("retentionMonths").require(
        (least..=most).contains(&ledger.retention_months),
        &format!("must be from {least} to {most}"),
    );
    let labels = at.field("labels");
    labels.require(
        ledger.labels.len() <= LedgerSettings::MAX_LABELS,
        &format!("may have at most {} keys", LedgerSettings::MAX_LABELS),
    );
    let mut seen = Default::default();
    for (at, key) in labels.items(&ledger.labels) {
        at.require_shape(key, Shape::LabelName);
        at.require_new(key, &mut seen);
    }
}

fn check_tls(at: Place, tls: &TlsOptions) {
    let is_known =
        matches!(tls.min_version.as_deref(), None | Some("" | "VersionTLS12" | "VersionTLS13"));
    at.field("minVersion").require(is_known, "must be VersionTLS12 or VersionTLS13");
    at.field("cipherSuites").require(
        tls.cipher_suites.is_empty() || !tls.needs_tls_13(),
        "cannot be chosen when minVersion is VersionTLS13",
    );
    at.field("curvePreferences")
        .require(tls.has_known_curve(), "must list 23 (P-256), 24 (P-384) or 29 (X25519)");
}

fn check_custom_labels(at: Place, labels: &[ControllerMetricsCustomLabel]) {
    for (index, (at, label)) in at.items(labels).enumerate() {
        let name = &label.name;
        at.field("name").require(
            name.starts_with(|it: char| it.is_ascii_alphabetic())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_'),
            "must be a letter, followed by letters, digits and underscores",
        );
        at.field("name")
            .require(labels[..index].iter().all(|it| it.name != *name), "is used twice");
        at.field("sourceAnnotationKey").require(
            label.source_label_key.is_none() || label.source_annotation_key.is_none(),
            "cannot be set together with sourceLabelKey",
        );
        for (field, key) in [
            ("sourceLabelKey", &label.source_label_key),
            ("sourceAnnotationKey", &label.source_annotation_key),
        ] {
            key.iter().for_each(|key| at.field(field).require_shape(key, Shape::LabelName));
        }
        let mut tracked = HashSet::new();
        for (at, value) in at.field("trackedValues").items(&label.tracked_values) {
            at.require_new(value, &mut tracked);
        }
        // Tenants choose these values, and each one is another series.
        at.field("trackedValues").require(
            label.source_kind != SourceKind::Workload || !label.tracked_values.is_empty(),
            "must list the values when sourceKind is Workload",
        );
    }
}

fn check_durations(at: Place, file: &Configuration) {
    let sharing = file.admission_fair_sharing.as_ref();
    let retention = &file.object_retention_policies.workloads;
    for (field, duration) in [
        ("waitForPodsReady.timeout", Some(file.wait_for_pods_ready.timeout)),
        ("waitForPodsReady.recoveryTimeout", file.wait_for_pods_ready.recovery_timeout),
        ("admissionFairSharing.usageHalfLifeTime", sharing.map(|it| it.usage_half_life_time)),
        (
            "admissionFairSharing.usageSamplingInterval",
            sharing.map(|it| it.usage_sampling_interval),
        ),
        ("objectRetentionPolicies.workloads.afterFinished", retention.after_finished),
        (
            "objectRetentionPolicies.workloads.afterDeactivatedByKueue",
            retention.after_deactivated_by_kueue,
        ),
        ("multiKueue.gcInterval", Some(file.multi_kueue.gc_interval)),
        ("multiKueue.workerLostTimeout", Some(file.multi_kueue.worker_lost_timeout)),
        ("leaderElection.leaseDuration", Some(file.leader_election.lease_duration)),
        ("leaderElection.renewDeadline", Some(file.leader_election.renew_deadline)),
        ("leaderElection.retryPeriod", Some(file.leader_election.retry_period)),
    ] {
        at.field(field)
            .require(duration.is_none_or(|duration| !duration.0.is_negative()), NEGATIVE);
    }
}

/// Checks the times of the leader election, since a leader has to stop before anybody else may start.
fn check_election(at: Place, election: &LeaderElection) {
    let [retry, renew, lease] =
        [election.retry_period, election.renew_deadline, election.lease_duration].map(|it| it.0);
    if election.leader_elect && ![retry, renew, lease].iter().any(|it| it.is_negative()) {
        at.field("retryPeriod").require(retry.is_positive(), "must be more than zero");
        at.field("renewDeadline").require(renew > retry, "must be longer than retryPeriod");
        at.field("leaseDuration").require(lease > renew, "must be longer than renewDeadline");
    }
}

/// Checks the selector of managed namespaces. Holding back the pods of Kubernetes or of the controller itself could
/// stop the cluster.
fn check_managed_namespaces(at: Place, file: &Configuration) {
    let Some(selector) = &file.managed_jobs_namespace_selector else { return };
    metadata::check_selector(at, selector);
    for namespace in ["kube-system"].into_iter().chain(file.namespace.as_deref()) {
        if selects(selector, |key| (key == NAMESPACE_NAME_LABEL).then_some(namespace)) {
            at.fail_with_hint(
                format!("must not select the namespace {}", quoted(namespace)),
                format!("exclude it with a NotIn expression on {NAMESPACE_NAME_LABEL}"),
            );
        }
    }
}
