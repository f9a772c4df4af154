//! Values that are asked for by number, many at a time.

use jiff::Timestamp;

use super::fabric::{version, with_link};
use super::power::{managed_limit, managed_limits};
use crate::boundary::Array;
use crate::device::{Device, Handle, enabled};
use crate::error::{self, Error, Result, positive, unsigned};
use crate::layouts::{Field, FieldValue};

const ECC_CURRENT: u32 = 1;
const ECC_PENDING: u32 = 2;
const ECC_SBE_VOL_TOTAL: u32 = 3;
const ECC_DBE_VOL_TOTAL: u32 = 4;
const ECC_SBE_AGG_TOTAL: u32 = 5;
const ECC_DBE_AGG_TOTAL: u32 = 6;
const MEMORY_TEMP: u32 = 82;
const TOTAL_ENERGY_CONSUMPTION: u32 = 83;
const NVLINK_SPEED_MBPS_COMMON: u32 = 90;
const NVLINK_LINK_COUNT: u32 = 91;
const NVSWITCH_CONNECTED_LINK_COUNT: u32 = 147;
const NVLINK_GET_SPEED: u32 = 164;
const NVLINK_GET_STATE: u32 = 165;
const NVLINK_GET_VERSION: u32 = 166;
const POWER_AVERAGE: u32 = 185;
const POWER_INSTANT: u32 = 186;
const POWER_MIN_LIMIT: u32 = 187;
const POWER_MAX_LIMIT: u32 = 188;
const POWER_DEFAULT_LIMIT: u32 = 189;
const POWER_CURRENT_LIMIT: u32 = 190;

const UNSIGNED_INT: u32 = 1;
const UNSIGNED_LONG_LONG: u32 = 3;

enum Value {
    Narrow(u32),
    Wide(u64),
}

export! {
    fn nvmlDeviceGetFieldValues(gpu: Handle, count: i32, values: Array<FieldValue>) {
        let (gpu, timestamp_micros) = (gpu.open()?, Timestamp::now().as_microsecond());
        values.answer(u32::try_from(count).map_err(|_| Error::InvalidArgument)?, |field| {
            let answer = read(&gpu, field);
            let (value_type, value) = answer.as_ref().map_or((UNSIGNED_INT, [0; 8]), as_union);
            let code = error::code(answer.map(drop));
            FieldValue { field, timestamp_micros, latency_micros: 0, value_type, code, value }
        })
    }
}

fn read(gpu: &Device, Field { id, scope: link }: Field) -> Result<Value> {
    Ok(Value::Narrow(match id {
        ECC_SBE_VOL_TOTAL | ECC_SBE_AGG_TOTAL => return gpu.ecc_errors(true).map(Value::Wide),
        ECC_DBE_VOL_TOTAL | ECC_DBE_AGG_TOTAL => return gpu.ecc_errors(false).map(Value::Wide),
        TOTAL_ENERGY_CONSUMPTION => return Ok(Value::Wide(gpu.reading.energy_millijoules)),
        ECC_CURRENT | ECC_PENDING => enabled(gpu.runtime().ecc),
        MEMORY_TEMP => unsigned(gpu.reading.memory_celsius),
        NVLINK_LINK_COUNT | NVSWITCH_CONNECTED_LINK_COUNT => {
            gpu.fabric().map_or(0, |it| unsigned(it.links_per_gpu))
        }
        NVLINK_SPEED_MBPS_COMMON => positive(gpu.fabric()?.bandwidth_per_link_mbps)?,
        NVLINK_GET_SPEED => positive(with_link(gpu, link)?.bandwidth_per_link_mbps)?,
        NVLINK_GET_STATE => with_link(gpu, link).map(|_| 1)?,
        NVLINK_GET_VERSION => version(with_link(gpu, link)?),
        POWER_AVERAGE | POWER_INSTANT => unsigned(gpu.reading.power_milliwatts),
        POWER_MIN_LIMIT => unsigned(managed_limits(gpu)?.minimum),
        POWER_MAX_LIMIT => positive(managed_limits(gpu)?.maximum)?,
        POWER_DEFAULT_LIMIT | POWER_CURRENT_LIMIT => managed_limit(gpu)?,
        _ => return Err(Error::NotSupported),
    }))
}

fn as_union(value: &Value) -> (u32, [u8; 8]) {
    match value {
        Value::Wide(wide) => (UNSIGNED_LONG_LONG, wide.to_ne_bytes()),
        Value::Narrow(narrow) => {
            let [a, b, c, d] = narrow.to_ne_bytes();
            (UNSIGNED_INT, [a, b, c, d, 0, 0, 0, 0])
        }
    }
}
