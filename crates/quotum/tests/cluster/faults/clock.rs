//! A replica whose machine has the wrong time.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use quotum_cluster::{Fault, Proxy, wait_for};
use serde_json::json;

use super::*;
use crate::fixture::{Fixture, Replica};

const DAY: i64 = 24 * 3600;

/// Returns the replica, whose machine is left a day behind.
pub fn steps_neither_fire_timers_nor_stall_them(
    fixture: &Fixture,
    proxy: &Proxy,
) -> Result<Replica> {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/data/offset_clock.c");
    let [library, file] = ["offset_clock.so", "offset"].map(|it| fixture.folder().join(it));
    let built =
        Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&library).status()?;
    ensure!(built.success(), "cannot build {source}");
    let set_offset = |seconds: i64| fs::write(&file, seconds.to_string());

    // The machine starts a year and more ahead, which no certificate of its making would survive.
    set_offset(400 * DAY)?;
    let [library_path, file_path] = [&library, &file].map(|it| it.to_string_lossy());
    let env = [("LD_PRELOAD", &*library_path), ("OFFSET_FILE", &*file_path)];
    let replica = fixture.start_replica_behind(proxy, &env)?;
    replica.wait_for_log("the time was wrong", 1)?;
    add_queue(fixture, "clock")?;
    let hour = json!({"metadata": {"labels": {"kueue.x-k8s.io/max-exec-time-seconds": "3600"}}});
    create(fixture, [merged(job("limited", "clock", 1), hour)])?;
    expect_start(fixture, "limited")?;
    let status = &workload_of(fixture, "limited")?["status"];
    let stamp: Timestamp =
        serde_json::from_value(status["conditions"][0]["lastTransitionTime"].clone())?;
    assert!(
        stamp.duration_until(Timestamp::now()).abs() < SignedDuration::from_mins(10),
        "{stamp}"
    );

    set_offset(800 * DAY)?;
    run_job(fixture, "after-a-step-forwards", "clock")?;

    set_offset(-DAY)?;
    let has_failed = AtomicBool::new(false);
    let _once = proxy.inject(Fault::Status(500), move |it| {
        it.path.contains("/jobs/after-a-step-back") && !has_failed.swap(true, Ordering::Relaxed)
    });
    run_job(fixture, "after-a-step-back", "clock")?;
    replica.wait_for_log("injected 500", 1)?;
    wait_for("the queue's status to count all three", PATIENCE, || {
        Ok(fixture.get_json(&["clusterqueue", "clock"])?["status"]["admittedWorkloads"] == 3)
    })?;
    assert!(is_started(fixture, "limited")?, "its hour is not over");
    Ok(replica)
}
