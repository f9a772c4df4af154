//! Ninety days of history for a thousand quotas: the memory that it takes, and the writes.
//!
//! The part is driven directly, and nothing but it keeps an object, as in the controller.

#![allow(clippy::print_stdout)]

mod peak;

use std::error::Error;
use std::process::Command;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use quotum_api::config::Configuration;
use quotum_api::{GoDuration, Kind, Object};
use quotum_reconcile::{Change, Driver, Key, Name, Outcome};
use serde_json::{Map, Value, json};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const QUOTAS: usize = 1000;
const HOURS: i64 = 90 * 24;
const RESOURCES: [&str; 4] =
    ["requests.cpu", "limits.cpu", "requests.memory", "requests.nvidia.com/gpu"];
/// The cases, each with how many times an hour the use of every resource changes.
const CASES: [(&str, i64); 2] = [("steady", 0), ("restless", 2)];

type Fallible = Result<(), Box<dyn Error>>;

struct Bench {
    driver: Box<Driver>,
    version: u64,
    writes: usize,
    largest_history: usize,
}

impl Bench {
    fn show(&mut self, key: &Key, mut object: Value) -> Fallible {
        self.version += 1;
        let Name { namespace, name } = &key.name;
        object["metadata"] = json!({"namespace": namespace, "name": name, "uid": name, "resourceVersion": self.version.to_string()});
        self.driver.observe(&Object::decode(key.kind, &object)?, None);
        Ok(())
    }

    fn settle(&mut self) -> Fallible {
        while let Some(write) =
            self.driver.next_write().or_else(|| self.driver.next_report(Timestamp::MAX))
        {
            let object = match write.change {
                Change::Create(history) | Change::Patch(history) => {
                    let size =
                        history["data"][quotum_usage::Record::KEY].as_str().map_or(0, str::len);
                    self.largest_history = self.largest_history.max(size);
                    history
                }
                Change::StatusOperations(mut replacement) => {
                    descriptor(replacement[0]["value"].take())
                }
                other => return Err(format!("unexpected: {other:?}").into()),
            };
            self.writes += 1;
            self.driver.settle(&write.target, write.ticket, &Outcome::Superseded);
            self.show(&write.target, object)?;
        }
        Ok(())
    }
}

fn descriptor(status: Value) -> Value {
    let strategy =
        json!({"allocationStrategyType": "Constant", "constant": {"constantAllocated": true}});
    let targets = json!({"limitsTargetPercent": {"cpu": 80, "memory": 80, "nvidia.com/gpu": 80}});
    json!({"spec": {"allocationStrategy": strategy, "targetAllocationsPolicy": targets}, "status": status})
}

fn quota(mut used: impl FnMut() -> u32) -> Value {
    let each = |amount: &mut dyn FnMut() -> u32| {
        RESOURCES
            .iter()
            .map(|it| ((*it).into(), amount().to_string().into()))
            .collect::<Map<_, _>>()
    };
    json!({"spec": {"hard": each(&mut || 200_000)}, "status": {"used": each(&mut used)}})
}

fn measure(case: &str, changes_an_hour: i64) -> Fallible {
    let (mut configuration, start) =
        (Configuration::default(), Timestamp::constant(1_767_225_600, 0));
    configuration.quotum.rightsizing.observation_window = GoDuration::from_secs(HOURS * 3600);
    let (driver, began) =
        (quotum_usage::RightsizingReconciler::driver(&configuration, start), Instant::now());
    let mut bench = Bench { driver, version: 0, writes: 0, largest_history: 0 };
    bench.driver.lead();
    let names: Vec<_> = (0..QUOTAS).map(|it| Name::new(&format!("team-{it}"), "compute")).collect();
    for name in &names {
        bench.show(&name.key(Kind::ResourceQuotaDescriptor), descriptor(json!({})))?;
        bench.show(&name.key(Kind::ResourceQuota), quota(|| 50_000))?;
    }
    bench.settle()?;
    bench.writes = 0;
    let (mut rng, steps) = (fastrand::Rng::with_seed(1), changes_an_hour.max(1));
    for step in 1..=HOURS * steps {
        bench.driver.advance(start + SignedDuration::from_secs(step * 3600 / steps));
        for name in names.iter().filter(|_| changes_an_hour > 0) {
            bench.show(&name.key(Kind::ResourceQuota), quota(|| rng.u32(..100_000)))?;
        }
        bench.settle()?;
    }
    let (elapsed, peak) = (began.elapsed(), peak::mebibytes());
    let gauges = bench.driver.reconciler().gauges();
    let judged =
        gauges.iter().filter(|it| it.name == "quotum_rightsizing_out_of_policy" && it.value == 1.0);
    assert_eq!(judged.count(), QUOTAS);
    let rate = bench.writes as f64 / QUOTAS as f64 / HOURS as f64;
    println!(
        "{case}: {rate:.3} writes per quota an hour, histories of up to {} bytes, peak {} MiB, {elapsed:.0?}",
        bench.largest_history, peak,
    );
    assert!(peak < 100 && (changes_an_hour > 0 || rate <= 2.0));
    Ok(())
}

/// Runs each case in a process of its own, so that each has its own peak of memory.
fn main() -> Fallible {
    if let Some((case, changes)) =
        CASES.into_iter().find(|(case, _)| std::env::args().any(|it| it == *case))
    {
        return measure(case, changes);
    }
    for (case, _) in CASES {
        assert!(Command::new(std::env::current_exe()?).arg(case).status()?.success());
    }
    Ok(())
}
