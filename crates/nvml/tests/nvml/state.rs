//! Initialization, and what becomes of the state file.

use std::fs;

use quotum_fleet::state_file;
use serde_json::{Value, json};

use crate::{Host, SUCCESS, UNINITIALIZED, machine};

const DRIVER_NOT_LOADED: u32 = 9;
const CORRUPTED_INFOROM: u32 = 14;
const VERSION_MISMATCH: u32 = 18;

#[test]
fn it_answers_until_every_initialization_is_shut_down() {
    let host = Host::without_gpus();
    assert_eq!(call!(host, nvmlInit_v2()), DRIVER_NOT_LOADED);
    host.show(&machine("builtin-t4"));
    assert_eq!(host.temperature(1), Err(UNINITIALIZED));
    assert_eq!([call!(host, nvmlInit()), call!(host, nvmlInitWithFlags(0_u32))], [SUCCESS; 2]);
    let gpu = host.handle(3);
    assert_eq!(call!(host, nvmlShutdown()), SUCCESS);
    assert_eq!(host.temperature(gpu), Ok(30));
    assert_eq!(call!(host, nvmlShutdown()), SUCCESS);
    assert_eq!(host.temperature(gpu), Err(UNINITIALIZED));
    assert_eq!(call!(host, nvmlShutdown()), UNINITIALIZED);
}

#[test]
fn the_next_call_sees_a_new_file() {
    let mut machine = machine("builtin-t4");
    let host = Host::with(&machine);
    let gpu = host.handle(2);
    for celsius in 40..60 {
        machine.gpus[2].runtime.gpu_celsius = celsius;
        host.show(&machine);
        assert_eq!(host.temperature(gpu), Ok(celsius as u32));
    }
}

#[test]
fn a_bad_file_is_an_error_only_for_as_long_as_it_lasts() {
    let machine = machine("builtin-t4");
    let (host, good) = (Host::with(&machine), state_file::encode(&machine));
    let gpu = host.handle(0);
    for (bytes, code) in [
        (&b""[..], CORRUPTED_INFOROM),
        (&good[..good.len() / 2], CORRUPTED_INFOROM),
        (b"\xff\xfe\0", CORRUPTED_INFOROM),
        (br#"{"version": 1, "machine": {}}"#, CORRUPTED_INFOROM),
        (br#"{"version": 2, "hosts": []}"#, VERSION_MISMATCH),
    ] {
        fs::write(host.file(), bytes).unwrap();
        assert_eq!(host.temperature(gpu), Err(code));
    }
    fs::remove_file(host.file()).unwrap();
    assert_eq!(host.temperature(gpu), Err(DRIVER_NOT_LOADED));

    let mut newer: Value = serde_json::from_slice(&good).unwrap();
    newer["machine"]["gpus"][0]["runtime"]["fanPercent"] = json!(40);
    fs::write(host.file(), newer.to_string()).unwrap();
    assert_eq!(host.temperature(gpu), Ok(30));
}
