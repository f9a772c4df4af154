//! The file in which the agent leaves a [`Machine`] for the NVML library.

use serde::{Deserialize, Serialize};

use crate::Machine;

/// The folder in which the library looks for its state, unless [`FOLDER_VARIABLE`] says otherwise.
pub const DEFAULT_FOLDER: &str = "/var/lib/quotum/driver";
pub const FOLDER_VARIABLE: &str = "QUOTUM_DRIVER_FOLDER";
pub const NAME: &str = "gpus.json";
/// The version of the state file's format. A process keeps its library through an upgrade of the agent. Fields may be
/// added under the same version, and any other change takes a new one.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Contents<M> {
    version: u32,
    machine: M,
}

#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged,
    OtherVersion,
}

pub fn encode(machine: &Machine) -> Vec<u8> {
    serde_json::to_vec_pretty(&Contents { version: VERSION, machine }).unwrap_or_default()
}

pub fn decode(bytes: &[u8]) -> Result<Machine, Unreadable> {
    match serde_json::from_slice(bytes).map_err(|_| Unreadable::Damaged)? {
        Header { version: VERSION } => {}
        _ => return Err(Unreadable::OtherVersion),
    }
    let Contents { machine, .. } =
        serde_json::from_slice(bytes).map_err(|_| Unreadable::Damaged)?;
    Ok(machine)
}
