use jiff::Timestamp;
use quotum_fleet::Reading;
use serde_json::{Value, json};

use crate::Lab;

const START: i64 = 1_767_225_600;

/// The readings of one GB300 for two minutes, from the moment that the policy is made.
fn readings(gpu: usize, runtime: Value) -> Vec<Reading> {
    let mut lab = Lab::new();
    lab.policy("it", json!({}), runtime);
    let machine = lab.machine("big", 0, 0);
    let times = (1..=120).filter_map(|second| Timestamp::from_second(START + second).ok());
    times.filter_map(|now| machine.read(&machine.gpus[gpu], now)).collect()
}

fn busy(mode: &str, shape: &str, minimum: i32, maximum: i32) -> Value {
    let range = json!({"minimum": minimum, "maximum": maximum});
    let pattern = json!({"type": shape, "gpuPercent": range, "memoryPercent": range});
    json!({"telemetry": {"utilization": {"mode": mode, "pattern": pattern}}})
}

fn load(runtime: Value) -> Vec<i32> {
    readings(0, runtime).iter().map(|it| it.gpu_percent).collect()
}

fn extremes(values: &[i32]) -> (i32, i32) {
    values.iter().fold((i32::MAX, i32::MIN), |(low, high), it| (low.min(*it), high.max(*it)))
}

#[test]
fn steady_fills_its_range_the_same_way_each_time_and_differently_for_each_gpu() {
    let steady = || busy("Pattern", "Steady", 20, 30);
    assert_eq!(extremes(&load(steady())), (20, 30));
    assert_eq!(readings(0, steady()), readings(0, busy("Pattern", "Steady", 30, 20)));
    assert_ne!(readings(0, steady()), readings(1, steady()));
}

#[test]
fn bursts_and_lulls_last_half_a_minute_in_the_outer_quarters() {
    let load = load(busy("Pattern", "Bursty", 0, 100));
    assert!(load.iter().all(|it| !(26..75).contains(it)));
    assert!(load.iter().zip(&load[30..]).all(|(now, later)| (*now > 50) != (*later > 50)));
    assert!(load[..60].windows(2).filter(|it| (it[0] > 50) != (it[1] > 50)).count() <= 2);
}

#[test]
fn a_wave_sweeps_its_range_smoothly_every_minute() {
    let load = load(busy("Pattern", "Wave", 10, 90));
    assert_eq!((extremes(&load), &load[..60]), ((10, 90), &load[60..]));
    assert!(load.windows(2).all(|it| it[0].abs_diff(it[1]) <= 5));
}

#[test]
fn fixed_holds_the_middle_and_power_and_memory_follow() {
    for (second, it) in readings(0, busy("Fixed", "Wave", 40, 60)).into_iter().enumerate() {
        assert_eq!((it.gpu_percent, it.power_milliwatts), (50, (175_000 + 1_400_000) / 2));
        assert_eq!((it.used_bytes, it.free_bytes), ((284_208 - 947) << 19, it.used_bytes));
        assert_eq!(it.energy_millijoules, 787_500 * (second as u64 + 1));
    }
}

#[test]
fn a_temperature_swings_only_if_patterned() {
    for (mode, expected) in [("Fixed", (70, 70)), ("Pattern", (65, 75))] {
        let runtime = json!({"telemetry": {"temperature": {"mode": mode, "gpuCelsius": 70}}});
        let degrees: Vec<_> = readings(0, runtime).iter().map(|it| it.gpu_celsius).collect();
        assert_eq!(extremes(&degrees), expected);
    }
}

#[test]
fn a_degraded_gpu_is_throttled_and_counts_errors_and_a_failed_one_is_silent() {
    let look = |runtime| {
        let all = readings(0, runtime);
        (all[0].clocks_mhz.sm, all[0].corrected_ecc_errors, all[119].corrected_ecc_errors)
    };
    assert_eq!(look(json!({})), (2070, 0, 0));
    assert_eq!(look(json!({"deviceState": "Degraded"})), (1035, 1, 120));
    assert_eq!(
        look(json!({"deviceState": "Degraded", "modes": {"ecc": "Disabled"}})),
        (1035, 0, 0)
    );
    assert_eq!(readings(0, json!({"deviceState": "Failed"})), []);
}

#[test]
fn extreme_settings_and_times_do_not_overflow() {
    let mut lab = Lab::new();
    let telemetry = json!({
        "performanceState": "P99999",
        "power": {"drawMilliWatts": i64::MAX},
        "temperature": {"mode": "Pattern", "gpuCelsius": i32::MAX, "memoryCelsius": i32::MIN},
    });
    lab.policy("it", json!({}), json!({"deviceState": "Degraded", "telemetry": telemetry}));
    let machine = lab.machine("big", 0, 0);
    assert_eq!(machine.gpus[0].runtime.performance_state, 15);
    let energy = |now| machine.read(&machine.gpus[0], now).unwrap().energy_millijoules;
    assert_eq!((energy(Timestamp::MIN), energy(Timestamp::MAX)), (0, u64::MAX));
}
