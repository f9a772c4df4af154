//! What a descriptor asks of its quota, and what the quota's owner allows.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::annotations::{
    FOLLOWS_HARDWARE, GRACE_PERIOD, OBSERVATION_WINDOW, QUOTA_KIND, RIGHTSIZING, RIGHTSIZING_FLOOR,
};
use quotum_api::config::Rightsizing;
use quotum_api::descriptor::{
    AllocationStrategy, Amounts, DescriptorSpec, ResourceQuotaDescriptor, Targets,
};
use quotum_api::{Kind, Quantity, duration};

use crate::Quota;
use crate::quota::resource_of;

/// Why a descriptor changes nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub reason: &'static str,
    pub message: String,
}

/// The settings of rightsizing for one quota. They come from the quota and the configuration, which a tenant cannot
/// edit.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub is_enabled: bool,
    pub follows_hardware: bool,
    /// A QuotaGrant that has yet to end gives to the quota or takes from it.
    pub has_grant: bool,
    pub window: SignedDuration,
    pub grace_period: SignedDuration,
    floor: Amounts,
    /// The floor that is set on the quota itself, which overrides the configured one.
    own_floor: Amounts,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub(crate) strategy: Strategy,
    targets: Targets,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Strategy {
    Judged,
    ReportedOnly,
    Every(SignedDuration),
    From(Timestamp),
    Standby,
}

/// The value of an annotation, or else of a label with the same key, since people write either.
fn mark<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    [&meta.annotations, &meta.labels]
        .into_iter()
        .find_map(|it| it.as_ref()?.get(key))
        .map(String::as_str)
}

/// The kind and name of a descriptor's quota.
pub fn quota_of(descriptor: &ResourceQuotaDescriptor) -> Result<(Kind, &str), Fault> {
    let written = mark(&descriptor.metadata, QUOTA_KIND).unwrap_or(Kind::ResourceQuota.name());
    let kind = Quota::KINDS.into_iter().find(|it| it.name() == written).ok_or_else(|| Fault {
        reason: "InvalidQuotaKind",
        message: format!("{QUOTA_KIND} is {written:?}, and must be ResourceQuota, GPUResourceQuota or ClusterQueue"),
    })?;
    Ok(match &*descriptor.spec.resource_quota_ref.name {
        "" => (kind, descriptor.metadata.name.as_deref().unwrap_or_default()),
        name => (kind, name),
    })
}

impl Settings {
    pub fn of(
        quota: &ObjectMeta,
        Quota { lines, .. }: &Quota,
        defaults: &Rightsizing,
    ) -> Result<Self, Fault> {
        let fault = |key: &str, why: String| Fault {
            reason: "InvalidSettings",
            message: format!("{key} on the quota is unusable: {why}"),
        };
        let length = |key, default, least| match mark(quota, key).map(duration::parse) {
            None => Ok(default),
            Some(Ok(length)) if length >= least => Ok(length),
            Some(Ok(_)) => Err(fault(key, format!("it must be at least {least:#}"))),
            Some(Err(error)) => Err(fault(key, error.to_string())),
        };
        let entries = mark(quota, RIGHTSIZING_FLOOR).into_iter().flat_map(|it| it.split(','));
        let own_floor = entries.filter(|it| !it.trim().is_empty()).map(|entry| {
            let read = entry
                .split_once('=')
                .and_then(|(key, amount)| Some((key.trim().into(), amount.trim().parse().ok()?)));
            let read = read.filter(|(_, amount): &(String, Quantity)| !amount.is_negative());
            read.ok_or_else(|| fault(RIGHTSIZING_FLOOR, format!("{entry:?} is not like cpu=4")))
        });
        let own_floor: Amounts = own_floor.collect::<Result<_, _>>()?;
        let is_used =
            |floor: &str| lines.keys().flat_map(|it| floor_keys(it)).any(|it| it == floor);
        if let Some(stray) = own_floor.keys().find(|it| !is_used(it)) {
            return Err(fault(RIGHTSIZING_FLOOR, format!("the quota has no {stray:?}")));
        }
        Ok(Self {
            is_enabled: mark(quota, RIGHTSIZING) == Some("enabled"),
            has_grant: false,
            follows_hardware: (mark(quota, FOLLOWS_HARDWARE).map_or(Ok(false), str::parse))
                .map_err(|_| fault(FOLLOWS_HARDWARE, "it must be \"true\" or \"false\"".into()))?,
            window: length(
                OBSERVATION_WINDOW,
                defaults.observation_window.0,
                Rightsizing::SHORTEST_WINDOW.0,
            )?,
            grace_period: length(GRACE_PERIOD, defaults.grace_period.0, SignedDuration::ZERO)?,
            floor: defaults.floor.clone(),
            own_floor,
        })
    }

    pub(crate) fn floor(&self, key: &str) -> Quantity {
        let within = |floor: &Amounts| floor_keys(key).iter().find_map(|it| floor.get(it).copied());
        within(&self.own_floor).or_else(|| within(&self.floor)).unwrap_or_default()
    }
}

/// The ways in which a floor may name a line of a quota, the most exact first.
fn floor_keys(key: &str) -> Vec<String> {
    let (resource, is_limit) = resource_of(key);
    let side = if is_limit { "limits" } else { "requests" };
    let flavor = key.find('@').map_or("", |at| &key[at..]);
    vec![key.into(), format!("{resource}{flavor}"), format!("{side}.{resource}"), resource.into()]
}

impl Policy {
    pub fn of(spec: &DescriptorSpec) -> Result<Self, Fault> {
        let AllocationStrategy {
            allocation_strategy_type: type_,
            constant,
            periodic,
            delayed,
            disaster_recovery,
        } = &spec.allocation_strategy;
        let judged_or = |is_judged, otherwise| if is_judged { Strategy::Judged } else { otherwise };
        let strategy = match (&**type_, constant, periodic, delayed, disaster_recovery) {
            ("Constant", Some(it), None, None, None) => {
                Some(judged_or(it.constant_allocated, Strategy::ReportedOnly))
            }
            ("Periodic", None, Some(it), None, None) => Some(Strategy::Every(it.interval.0)),
            ("Delayed", None, None, Some(it), None) => {
                it.expected_usage_date.as_ref().map(|it| Strategy::From(it.0))
            }
            ("DisasterRecovery", None, None, None, Some(it)) => {
                Some(judged_or(it.always_allocated, Strategy::Standby))
            }
            _ => None,
        };
        let strategy = strategy.ok_or_else(|| Fault {
            reason: "InvalidStrategy",
            message: format!(
                "allocationStrategyType is {type_:?}. It must be Constant, Periodic, Delayed or DisasterRecovery, with that member set and no other"
            ),
        })?;
        Ok(Self { strategy, targets: spec.target_allocations_policy.clone() })
    }

    pub fn window(&self, settings: &Settings) -> SignedDuration {
        match self.strategy {
            Strategy::Every(interval) => settings.window.max(interval),
            _ => settings.window,
        }
    }

    /// The target for a line of a quota, in percent. Absent if the resource is exempt.
    pub(crate) fn target(&self, key: &str) -> Option<i32> {
        let (resource, is_limit) = resource_of(key);
        let own = self.targets.requests_target_percent.get(resource).filter(|_| !is_limit);
        own.or(self.targets.limits_target_percent.get(resource))
            .copied()
            .filter(|it| (1..=100).contains(it))
    }
}
