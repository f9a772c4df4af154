//! Failed and Degraded GPUs, as a health checker meets them.

use quotum_api::mokka::DeviceState;

use crate::{Host, SUCCESS, machine};

const TIMEOUT: u32 = 10;
const GPU_IS_LOST: u32 = 15;
const CORRECTED_ERROR: u64 = 1;
const CRITICAL_XID: u64 = 8;

fn subscribe(host: &Host, gpu: usize, types: u64) -> usize {
    let mut set = 0_usize;
    assert_eq!(call!(host, nvmlEventSetCreate(&raw mut set)), SUCCESS);
    assert_eq!(call!(host, nvmlDeviceRegisterEvents(gpu, types, set)), SUCCESS);
    set
}

/// Waits for an event, and returns its GPU, its type and its data.
fn wait(host: &Host, set: usize, millis: u32) -> Result<[u64; 3], u32> {
    let mut event = [0_u64; 4];
    match call!(host, nvmlEventSetWait_v2(set, &raw mut event, millis)) {
        SUCCESS => Ok([event[0], event[1], event[2]]),
        code => Err(code),
    }
}

#[test]
fn a_failed_gpu_is_lost_and_raises_one_xid() {
    let mut machine = machine("builtin-a100");
    let host = Host::with(&machine);
    let [first, second] = [0, 1].map(|index| host.handle(index));
    let set = subscribe(&host, second, CRITICAL_XID);
    assert_eq!(wait(&host, set, 0), Err(TIMEOUT));

    machine.gpus[1].runtime.device_state = DeviceState::Failed;
    let event = std::thread::scope(|threads| {
        let waiter = threads.spawn(|| wait(&host, set, 60_000));
        host.show(&machine);
        waiter.join().unwrap()
    });
    assert_eq!(event, Ok([second as u64, CRITICAL_XID, 79]));
    assert_eq!(wait(&host, set, 0), Err(TIMEOUT));
    assert_eq!([first, second].map(|it| host.temperature(it)), [Ok(33), Err(GPU_IS_LOST)]);

    machine.gpus[1].runtime.device_state = DeviceState::Healthy;
    host.show(&machine);
    assert_eq!(host.temperature(second), Ok(33));
    assert_eq!(call!(host, nvmlEventSetFree(set)), SUCCESS);
}

#[test]
fn a_degraded_gpu_is_slowed_and_reports_ecc_errors() {
    let mut machine = machine("builtin-a100");
    let host = Host::with(&machine);
    let gpu = host.handle(0);
    let set = subscribe(&host, gpu, CRITICAL_XID | CORRECTED_ERROR);
    machine.gpus[0].runtime.device_state = DeviceState::Degraded;
    host.show(&machine);
    assert_eq!(wait(&host, set, 0), Ok([gpu as u64, CORRECTED_ERROR, 0]));
    let (mut mhz, mut reasons) = (0_u32, 0_u64);
    call!(host, nvmlDeviceGetClockInfo(gpu, 1_u32, &raw mut mhz));
    call!(host, nvmlDeviceGetCurrentClocksEventReasons(gpu, &raw mut reasons));
    assert_eq!((mhz, reasons & 8), (1410 / 2, 8));
}
