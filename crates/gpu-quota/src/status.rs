//! The status of a GPUResourceQuota.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::Kind;
use quotum_api::tensor_fusion::names::PODS_RELEASED;
use quotum_api::tensor_fusion::{
    AvailablePercent, Measure, Pair, QuotaSpec, QuotaStatus, Usage, Used,
};
use quotum_reconcile::{Name, Stamp, Step};

use crate::reconciler::GpuQuotaReconciler;

const READY: &str = "Ready";
const ALERT: &str = "AlertThresholdReached";
const OWN_MANAGER: &str = "quotum";
/// How long the status is left to TensorFusion, which writes only when usage changes.
const FOREIGN_STATUS_LIFE: SignedDuration = SignedDuration::from_hours(24);

/// The time until which the status is left to another manager that has written `status.used`.
pub(crate) fn foreign_until(meta: &ObjectMeta) -> Option<Timestamp> {
    let others = meta.managed_fields.iter().flatten().filter(|it| {
        it.subresource.as_deref() == Some("status")
            && it.manager.as_deref() != Some(OWN_MANAGER)
            && it.fields_v1.as_ref().is_some_and(|it| it.0.pointer("/f:status/f:used").is_some())
    });
    others.filter_map(|it| it.time.as_ref()?.0.checked_add(FOREIGN_STATUS_LIFE).ok()).max()
}

impl GpuQuotaReconciler {
    pub(crate) fn status_step(&self, name: &Name, now: Timestamp) -> Option<Step> {
        let (record, spec) = (self.quotas.get(name)?, &self.ledger.limits(name)?.spec);
        if record.foreign_until.is_some_and(|it| now < it) {
            return None;
        }
        let (used, stamp) =
            (self.ledger.used(&name.namespace), Stamp { now, generation: record.meta.generation });
        let is_seen = self.namespaces.get(&name.namespace) == Some(&true);
        let ready = match (&record.fault, alert(spec, used)) {
            (Some(fault), _) if spec.fault().is_none() => {
                Err(("InvalidSpec", format!("{fault}. The last valid limits are in force")))
            }
            (Some(fault), _) => Err(("InvalidSpec", fault.clone())),
            (None, Some(alert)) => Err((ALERT, alert)),
            (None, None) if self.has_webhook && !is_seen => {
                Err(("Pending", "The webhook does not see the namespace yet".into()))
            }
            (None, None) => Ok(()),
        };
        let unenforced =
            "No webhook is registered, so pods are counted and none is held or refused";
        let has_gated_pods =
            self.ledger.by_namespace.get(&name.namespace).is_some_and(|it| !it.gated.is_empty());
        let warnings = [
            (
                PODS_RELEASED,
                "PodsWaiting",
                has_gated_pods.then(|| "Pods wait at the gate".to_owned()),
            ),
            ("Enforced", "NoWebhook", (!self.has_webhook).then(|| unenforced.to_owned())),
            ("ModelsKnown", "UnknownModel", self.unknown_models(&name.namespace)),
        ];

        let mut status = QuotaStatus {
            used: Some(written(used)),
            available_percent: available(spec, used),
            ..record.status.clone()
        };
        let (reason, message) =
            ready.clone().err().unwrap_or(("CapacitySufficient", "There is capacity left".into()));
        stamp.set(&mut status.conditions, READY, ready.is_ok(), reason, &message);
        for (type_, reason, message) in warnings {
            match message {
                Some(message) => stamp.set(&mut status.conditions, type_, false, reason, &message),
                None => status.conditions.retain(|it| it.type_ != type_),
            }
        }
        if status == record.status {
            return None;
        }
        status.last_update_time = Some(stamp.time());
        let is_new = |reason: &str| record.status.conditions.iter().all(|it| it.reason != reason);
        let changed = status.conditions.iter().filter(|it| {
            [ALERT, "InvalidSpec", "UnknownModel"].contains(&&*it.reason) && is_new(&it.reason)
        });
        let events = changed.map(|it| {
            record.meta.warning(name.key(Kind::GpuResourceQuota), &it.reason, &it.message)
        });
        Some(Step { events: events.collect(), ..Step::status(&record.status, &status)? })
    }

    fn unknown_models(&self, namespace: &str) -> Option<String> {
        let models = self.ledger.by_namespace.get(namespace)?.unknown_models.keys();
        let names: Vec<_> =
            models.map(|it| if it.is_empty() { "a GPU that no label names" } else { it }).collect();
        let largest = self.ledger.rules.largest.whole;
        let (tflops, vram) = (
            Measure::TflopsRequest.quantity(largest.tflops.into()),
            Measure::VramRequest.quantity(largest.vram.into()),
        );
        (!names.is_empty()).then(|| {
            format!(
                "Counted as {tflops} TFLOPS and {vram}, for lack of a known model: {}",
                names.join(", ")
            )
        })
    }
}

fn written(used: Usage) -> Used {
    let pair = |[tflops, vram]: [Measure; 2]| Pair {
        tflops: Some(tflops.quantity(used[tflops])),
        vram: Some(vram.quantity(used[vram])),
        compute: None,
    };
    Used {
        requests: pair([Measure::TflopsRequest, Measure::VramRequest]),
        limits: pair([Measure::TflopsLimit, Measure::VramLimit]),
        workers: Some(used[Measure::Workers].try_into().unwrap_or(i32::MAX)),
    }
}

/// What is free of a limit, and the total that it is a share of. Nothing is free of a limit of zero.
fn free(spec: &QuotaSpec, used: Usage, measure: Measure) -> Option<(i128, i128)> {
    let ceiling = i128::from(spec.ceiling(measure)?);
    Some(((ceiling - used[measure]).max(0), ceiling.max(1)))
}

fn available(spec: &QuotaSpec, used: Usage) -> AvailablePercent {
    let [requests_tflops, requests_vram, limits_tflops, limits_vram, workers] =
        Measure::ALL.map(|measure| {
            let hundredths =
                free(spec, used, measure).map(|(free, of)| (free * 20_000 + of) / (2 * of));
            hundredths.map_or("100".into(), |it| format!("{}.{:02}", it / 100, it % 100))
        });
    AvailablePercent { requests_tflops, requests_vram, limits_tflops, limits_vram, workers }
}

fn alert(spec: &QuotaSpec, used: Usage) -> Option<String> {
    let threshold = spec.alert_threshold();
    let is_over = |measure: &Measure| {
        free(spec, used, *measure)
            .is_some_and(|(free, of)| free * 100 < of * (100 - i128::from(threshold)))
    };
    let over: Vec<_> = Measure::ALL.into_iter().filter(is_over).map(Measure::name).collect();
    (!over.is_empty()).then(|| format!("More than {threshold}% is in use of {}", over.join(", ")))
}
