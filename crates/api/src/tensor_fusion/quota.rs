//! The wire types. Their comments are also the descriptions in the generated CRD.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};

use super::Measure;
use crate::Quantity;
use crate::schema::markers::by_type;

pub const DEFAULT_MAX_WORKERS: i32 = 32768;
pub const DEFAULT_ALERT_THRESHOLD: i32 = 95;

wire_types! {
    /// How much TFLOPS and VRAM the pods of a namespace may hold.
    struct GpuResourceQuota {
        metadata: ObjectMeta = default,
        spec: QuotaSpec = default,
        status: QuotaStatus = default,
    }

    struct QuotaSpec {
        total: Option<Total> = default,
        single: Single = default,
    }

    /// Ceilings on the whole namespace. One that is zero allows nothing.
    struct Total {
        requests: Pair = default,
        limits: Pair = default,
        /// The most pods that may hold GPU capacity.
        #[schemars(extend("default" = DEFAULT_MAX_WORKERS))]
        max_workers: Option<i32> = default,
        /// The share in use above which the quota alerts. It still admits.
        #[schemars(range(min = 0, max = 100), extend("default" = DEFAULT_ALERT_THRESHOLD))]
        alert_threshold_percent: Option<i32> = default,
    }

    /// Caps and defaults for what one pod asks of each of its GPUs. An amount of zero is not applied.
    struct Single {
        max_requests: Pair = default,
        max_limits: Pair = default,
        /// The most GPUs for one pod.
        #[serde(rename = "maxGPUCount")]
        max_gpu_count: Option<i32> = default,
        /// Given to a pod without requests.
        default_requests: Pair = default,
        /// Given to a pod without limits.
        default_limits: Pair = default,
    }

    struct Pair {
        /// Dense FP16 TFLOPS.
        tflops: Option<Quantity> = default,
        /// Bytes.
        vram: Option<Quantity> = default,
        /// Has no effect.
        compute: Option<Quantity> = default,
    }

    struct QuotaStatus {
        used: Option<Used> = default,
        available_percent: AvailablePercent = default,
        last_update_time: Option<Time> = default,
        #[schemars(transform = by_type)]
        conditions: Vec<Condition> = default,
    }

    /// What released pods and admitted jobs are charged.
    struct Used {
        requests: Pair = default,
        limits: Pair = default,
        workers: Option<i32> = default,
    }

    /// The share of each ceiling that is free, with two decimals. Without a ceiling it is `100`.
    struct AvailablePercent {
        #[serde(rename = "requests.tflops")]
        requests_tflops: String = default,
        #[serde(rename = "requests.vram")]
        requests_vram: String = default,
        #[serde(rename = "limits.tflops")]
        limits_tflops: String = default,
        #[serde(rename = "limits.vram")]
        limits_vram: String = default,
        workers: String = default,
    }
}

fn amount([requests, limits]: [&Pair; 2], measure: Measure) -> Option<i64> {
    let all = [requests.tflops, requests.vram, limits.tflops, limits.vram, None];
    all[measure as usize].map(|it| measure.amount(it))
}

impl QuotaSpec {
    /// The namespace's limit on a measure, if it has one. A negative one allows nothing.
    pub fn ceiling(&self, measure: Measure) -> Option<i64> {
        self.written_ceiling(measure).map(|it| it.max(0))
    }

    fn written_ceiling(&self, measure: Measure) -> Option<i64> {
        let total = self.total.as_ref()?;
        match measure {
            Measure::Workers => Some(total.max_workers.unwrap_or(DEFAULT_MAX_WORKERS).into()),
            _ => amount([&total.requests, &total.limits], measure),
        }
    }

    pub fn cap(&self, measure: Measure) -> Option<i64> {
        amount([&self.single.max_requests, &self.single.max_limits], measure).filter(|it| *it > 0)
    }

    pub fn default_amount(&self, measure: Measure) -> Option<i64> {
        let Single { default_requests, default_limits, .. } = &self.single;
        amount([default_requests, default_limits], measure).filter(|it| *it > 0)
    }

    pub fn alert_threshold(&self) -> i32 {
        self.total
            .as_ref()
            .and_then(|it| it.alert_threshold_percent)
            .unwrap_or(DEFAULT_ALERT_THRESHOLD)
    }

    /// The first thing that makes the spec invalid.
    pub fn fault(&self) -> Option<String> {
        use Measure::*;
        let Single { max_requests, max_limits, default_requests, default_limits, .. } =
            &self.single;
        let negative = Measure::ALL.into_iter().find_map(|measure| {
            let each = [
                ("a total", self.written_ceiling(measure)),
                ("a maximum", amount([max_requests, max_limits], measure)),
                ("a default", amount([default_requests, default_limits], measure)),
            ];
            let (what, _) = each.into_iter().find(|(_, it)| it.is_some_and(i64::is_negative))?;
            Some(format!("{what} for {measure} is negative"))
        });
        let mut sides = [(TflopsRequest, TflopsLimit), (VramRequest, VramLimit)].into_iter();
        let crossed = sides.find_map(|(request, limit)| {
            let (high, low) = (self.ceiling(request)?, self.ceiling(limit)?);
            let [high_text, low_text] = [high, low].map(|it| request.quantity(it.into()));
            (0 < low && low < high).then(|| {
                format!("total.{limit} is {low_text}, below total.{request} of {high_text}")
            })
        });
        let count = self.single.max_gpu_count.filter(|it| *it < 0);
        negative.or(crossed).or(count.map(|_| "single.maxGPUCount is negative".into()))
    }
}
