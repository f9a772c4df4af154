//! From a peak and a target to an amount. Peaks are in thousandths.

use quotum_api::{Quantity, Resource, Unit};

use crate::quota::resource_of;

const MEBIBYTE: i128 = 1 << 20;
const GIBIBYTE: i128 = 1 << 30;

/// Whether a quota's line is in bytes. Quotas also limit storage and other memory that no queue counts.
fn is_bytes(resource: &str) -> bool {
    Resource::of(resource).unit == Unit::Byte
        || ["memory", "storage", "vram"].iter().any(|it| resource.ends_with(it))
}

pub(crate) fn to_quantity(key: &str, thousandths: i64) -> Quantity {
    match is_bytes(resource_of(key).0) {
        true => Quantity::binary(round_up(thousandths.into(), 1000) / 1000),
        false => Quantity::from_milli(thousandths.into()),
    }
}

/// Whether a peak is below `target` percent of the quota. One that is too large to count never is.
pub(crate) fn falls_short(peak: i64, target: i32, quota: Quantity) -> bool {
    peak < i64::MAX && i128::from(peak) * 100 < i128::from(quota.ceil_milli()) * i128::from(target)
}

/// The least sensible amount of which the peak is at most `target` percent.
pub(crate) fn enough_for(key: &str, peak: i64, target: i32) -> Quantity {
    let resource = resource_of(key).0;
    let exact = round_up(i128::from(peak) * 100, target.into()) / i128::from(target);
    if !is_bytes(resource) {
        return Quantity::from_milli(round_up(exact, if resource == "cpu" { 100 } else { 1000 }));
    }
    let bytes = round_up(exact, 1000) / 1000;
    let page = resource.strip_prefix("hugepages-").and_then(|it| it.parse::<Quantity>().ok());
    let usual = if bytes > 16 * GIBIBYTE {
        GIBIBYTE
    } else if bytes > GIBIBYTE {
        64 * MEBIBYTE
    } else {
        MEBIBYTE
    };
    Quantity::binary(round_up(bytes, page.map_or(usual, |it| it.ceil_units().max(1).into())))
}

fn round_up(amount: i128, unit: i128) -> i128 {
    (amount + unit - 1) / unit * unit
}
