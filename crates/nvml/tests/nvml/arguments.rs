//! Callers' mistakes, and the room that they give for answers.

use std::ptr::{null, null_mut};

use crate::{Host, INVALID_ARGUMENT, NOT_SUPPORTED, SUCCESS, machine};

const NOT_FOUND: u32 = 6;
const INSUFFICIENT_SIZE: u32 = 7;
const ARGUMENT_VERSION_MISMATCH: u32 = 25;
const UNTOUCHED: u32 = 0xaaaa_aaaa;

#[test]
fn null_pointers_and_stray_numbers_are_refused() {
    let host = Host::with(&machine("builtin-h100"));
    let (gpu, nowhere, mut answer) = (host.handle(0), null_mut::<u32>(), 0_usize);
    let codes = [
        call!(host, nvmlDeviceGetCount_v2(nowhere)),
        call!(host, nvmlDeviceGetName(gpu, nowhere, 96_u32)),
        call!(host, nvmlDeviceGetMemoryInfo_v2(gpu, nowhere)),
        call!(host, nvmlDeviceGetTemperatureV(gpu, nowhere)),
        call!(host, nvmlDeviceGetFieldValues(gpu, 1_i32, nowhere)),
        call!(host, nvmlDeviceGetFieldValues(gpu, -1_i32, &raw mut answer)),
        call!(host, nvmlDeviceGetHandleByUUID(null::<u8>(), &raw mut answer)),
        call!(host, nvmlDeviceGetHandleByIndex_v2(8_u32, &raw mut answer)),
        call!(host, nvmlDeviceGetClockInfo(gpu, 4_u32, &raw mut answer)),
        call!(host, nvmlDeviceGetNvLinkState(gpu, 18_u32, &raw mut answer)),
        call!(host, nvmlEventSetFree(usize::MAX)),
    ];
    assert_eq!(codes, [INVALID_ARGUMENT; 11]);
    assert_eq!([0, usize::MAX].map(|it| host.temperature(it)), [Err(INVALID_ARGUMENT); 2]);
}

#[test]
fn a_string_needs_room_for_its_zero() {
    let host = Host::with(&machine("builtin-t4"));
    let (gpu, mut name) = (host.handle(0), [b'?'; 10]);
    assert_eq!(call!(host, nvmlDeviceGetName(gpu, &raw mut name, 8_u32)), INSUFFICIENT_SIZE);
    assert_eq!(&name, b"??????????");
    assert_eq!(call!(host, nvmlDeviceGetName(gpu, &raw mut name, 9_u32)), SUCCESS);
    assert_eq!(&name, b"Tesla T4\0?");
}

#[test]
fn each_version_of_a_struct_is_written_to_its_own_size() {
    let host = Host::with(&machine("builtin-gb200-nvl72"));
    let gpu = host.handle(0);
    let bytes_written = |version: u32, call: &dyn Fn(*mut u32) -> u32| {
        let mut words = [UNTOUCHED; 32];
        words[0] = version;
        assert_eq!(call(words.as_mut_ptr()), SUCCESS);
        4 * (words.iter().rposition(|it| *it != UNTOUCHED).unwrap() + 1)
    };
    assert_eq!(bytes_written(0, &|to| call!(host, nvmlDeviceGetPciInfo_v2(gpu, to))), 36);
    assert_eq!(bytes_written(0, &|to| call!(host, nvmlDeviceGetPciInfo_v3(gpu, to))), 68);
    let fabric = |to| call!(host, nvmlDeviceGetGpuFabricInfoV(gpu, to));
    assert_eq!(bytes_written(2 << 24 | 36, &fabric), 36);
    assert_eq!(bytes_written(3 << 24 | 40, &fabric), 40);
    assert_eq!(fabric(&mut (4 << 24 | 40)), ARGUMENT_VERSION_MISMATCH);
}

#[test]
fn a_bus_id_may_be_written_in_any_of_its_forms() {
    let host = Host::with(&machine("builtin-h100"));
    let find = |bus_id: &std::ffi::CStr| {
        let mut gpu = 0_usize;
        (call!(host, nvmlDeviceGetHandleByPciBusId_v2(bus_id.as_ptr(), &raw mut gpu)), gpu)
    };
    for bus_id in [c"00000000:4A:00.0", c"0000:4a:00.0", c"4a:00.0", c"0:4a:0"] {
        assert_eq!(find(bus_id), (SUCCESS, host.handle(2)));
    }
    assert_eq!([find(c"0000:4c:00.0").0, find(c"GPU 2").0], [NOT_FOUND, INVALID_ARGUMENT]);
}

#[test]
fn what_the_board_lacks_is_not_supported() {
    let host = Host::with(&machine("builtin-t4"));
    let (gpu, mut answer) = (host.handle(0), [0_u32; 32]);
    let codes = [
        call!(host, nvmlDeviceGetFanSpeed(gpu, &raw mut answer)),
        call!(host, nvmlDeviceGetMigMode(gpu, &raw mut answer, &raw mut answer)),
        call!(host, nvmlDeviceGetNvLinkState(gpu, 0_u32, &raw mut answer)),
        call!(host, nvmlDeviceGetVbiosVersion(gpu, &raw mut answer, 32_u32)),
        call!(host, nvmlDeviceSetPersistenceMode(gpu, 0_u32)),
    ];
    assert_eq!(codes, [NOT_SUPPORTED; 5]);
}
