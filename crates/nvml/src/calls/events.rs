//! Event sets, by which health checkers learn of a failed GPU or an ECC error.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use quotum_fleet::Reading;

use crate::boundary::Out;
use crate::device::Handle;
use crate::driver;
use crate::error::{Error, Result};
use crate::layouts::EventData;

const CORRECTED_ERROR: u64 = 1;
const UNCORRECTED_ERROR: u64 = 2;
const CRITICAL_XID: u64 = 8;
const SUPPORTED: u64 = CORRECTED_ERROR | UNCORRECTED_ERROR | CRITICAL_XID;
const NO_INSTANCE: u32 = u32::MAX;
const PAUSE: Duration = Duration::from_millis(50);

/// The event sets, by a number that serves as the set's handle.
static SETS: Mutex<BTreeMap<usize, Vec<Subscription>>> = Mutex::new(BTreeMap::new());
static NEXT_SET: AtomicUsize = AtomicUsize::new(1);

/// A subscription to one type of event on one GPU. The event is a rise in what [`tally`] counts.
struct Subscription {
    gpu: Handle,
    event_type: u64,
    seen: u64,
}

export! {
    fn nvmlDeviceGetSupportedEventTypes(gpu: Handle, types: Out<u64>) {
        gpu.open().and_then(|_| types.put(SUPPORTED))
    }
    fn nvmlEventSetCreate(set: Out<usize>) {
        driver::machine()?;
        let number = NEXT_SET.fetch_add(1, Ordering::Relaxed);
        set.put(number).map(|()| _ = with_sets(|sets| sets.insert(number, Vec::new())))
    }
    fn nvmlEventSetFree(set: usize) {
        with_sets(|sets| sets.remove(&set)).map(drop).ok_or(Error::InvalidArgument)
    }
    fn nvmlDeviceRegisterEvents(gpu: Handle, types: u64, set: usize) {
        gpu.open()?;
        if types & !SUPPORTED != 0 {
            return Err(Error::NotSupported);
        }
        with_sets(|sets| subscribe(sets.get_mut(&set).ok_or(Error::InvalidArgument)?, gpu, types))
    }
    fn nvmlEventSetWait | nvmlEventSetWait_v2(set: usize, event: Out<EventData>, millis: u32) {
        let (started, patience) = (Instant::now(), Duration::from_millis(millis.into()));
        loop {
            let next = with_sets(|sets| sets.get_mut(&set).map(|set| next_event(set)));
            if let Some(next) = next.ok_or(Error::InvalidArgument)?? {
                return event.put(next);
            }
            let left = patience.checked_sub(started.elapsed()).ok_or(Error::Timeout)?;
            std::thread::sleep(left.min(PAUSE));
        }
    }
}

fn with_sets<T>(work: impl FnOnce(&mut BTreeMap<usize, Vec<Subscription>>) -> T) -> T {
    work(&mut SETS.lock().unwrap_or_else(PoisonError::into_inner))
}

fn subscribe(set: &mut Vec<Subscription>, gpu: Handle, types: u64) -> Result {
    for event_type in [CRITICAL_XID, UNCORRECTED_ERROR, CORRECTED_ERROR] {
        let is_known = set.iter().any(|it| it.gpu == gpu && it.event_type == event_type);
        if types & event_type != 0 && !is_known {
            set.push(Subscription { gpu, event_type, seen: tally(gpu, event_type)? });
        }
    }
    Ok(())
}

fn next_event(set: &mut [Subscription]) -> Result<Option<EventData>> {
    for Subscription { gpu, event_type, seen } in set {
        let now = tally(*gpu, *event_type)?;
        if now > std::mem::replace(seen, now) {
            return Ok(Some(EventData {
                device: *gpu,
                event_type: *event_type,
                data: if *event_type == CRITICAL_XID { Reading::XID_OF_FAILURE } else { 0 },
                gpu_instance: NO_INSTANCE,
                compute_instance: NO_INSTANCE,
            }));
        }
    }
    Ok(None)
}

fn tally(gpu: Handle, event_type: u64) -> Result<u64> {
    match gpu.open() {
        Ok(_) if event_type == CRITICAL_XID => Ok(0),
        Ok(gpu) => Ok(gpu.ecc_errors(event_type == CORRECTED_ERROR).unwrap_or(0)),
        Err(Error::GpuIsLost) => Ok((event_type == CRITICAL_XID).into()),
        Err(error) => Err(error),
    }
}
