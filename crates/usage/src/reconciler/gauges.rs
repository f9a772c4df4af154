//! The metrics of a quota that is judged.

use quotum_reconcile::Gauge;

use super::{Descriptor, RightsizingReconciler};
use crate::Verdict;

impl RightsizingReconciler {
    pub(super) fn gauges_of(&self, descriptor: &Descriptor) -> Option<Vec<Gauge>> {
        let (key, (watched, ..)) = (descriptor.quota.as_ref().ok()?, self.terms(descriptor).ok()?);
        let (judgement, record) =
            (watched.judgement.as_ref()?, self.histories.get(&watched.history)?.record.as_ref()?);
        let labels = vec![
            ("kind", key.kind.to_string()),
            ("namespace", key.name.namespace.to_string()),
            ("name", key.name.name.to_string()),
            ("priority_class", watched.quota.priority_class.clone().unwrap_or_default()),
            ("allocation_strategy", descriptor.strategy.clone()),
        ];
        let is_out = matches!(judgement.verdict, Verdict::OutOfPolicy(_));
        let whole = [
            ("quotum_rightsizing_out_of_policy", Some(f64::from(is_out))),
            ("quotum_rightsizing_observed_ratio", Some(judgement.observed)),
            (
                "quotum_rightsizing_scheduled_timestamp_seconds",
                judgement.due().map(|it| it.as_second() as f64),
            ),
        ];
        let whole = whole.into_iter().filter_map(|(name, value)| {
            Some(Gauge { name, labels: labels.clone(), value: value? })
        });
        let mut gauges: Vec<_> = whole.collect();
        for (name, amounts) in [
            ("quotum_rightsizing_quota", &watched.quota.amounts()),
            ("quotum_rightsizing_peak", &judgement.peak),
            ("quotum_rightsizing_p95", &judgement.p95),
            ("quotum_rightsizing_mean", &judgement.mean),
            ("quotum_rightsizing_proposed", &judgement.proposal),
            ("quotum_rightsizing_before_cuts", &record.before_cuts(&watched.quota)),
        ] {
            gauges.extend(amounts.iter().map(|(resource, amount)| {
                let labels =
                    labels.iter().cloned().chain([("resource", resource.clone())]).collect();
                Gauge { name, labels, value: amount.to_f64() }
            }));
        }
        Some(gauges)
    }
}
