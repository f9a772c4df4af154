//! Initialization, and the state file that stands in for the kernel driver.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use quotum_fleet::Machine;
use quotum_fleet::state_file::{self, DEFAULT_FOLDER, FOLDER_VARIABLE, Unreadable};

use crate::error::{Error, Result};

/// The size limit of the state file, which is several times what the largest object in a cluster could lead to.
const MAX_FILE_BYTES: u64 = 16 << 20;

static DRIVER: Mutex<Option<Driver>> = Mutex::new(None);

struct Driver {
    /// Initializations that no shutdown has matched yet.
    users: usize,
    file: PathBuf,
    decoded: Option<(Vec<u8>, Arc<Machine>)>,
}

impl Driver {
    /// Reads the machine from the state file. Reading it on every call costs little, and unlike a modification time it
    /// cannot miss a change.
    fn machine(&mut self) -> Result<Arc<Machine>> {
        let bytes = self.read().map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => Error::NoPermission,
            _ => Error::DriverNotLoaded,
        })?;
        if let Some((_, machine)) = self.decoded.as_ref().filter(|(known, _)| *known == bytes) {
            return Ok(machine.clone());
        }
        let machine = Arc::new(state_file::decode(&bytes).map_err(|error| match error {
            Unreadable::Damaged => Error::CorruptedInforom,
            Unreadable::OtherVersion => Error::LibraryVersionMismatch,
        })?);
        self.decoded = Some((bytes, machine.clone()));
        Ok(machine)
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.decoded.as_ref().map_or(0, |it| it.0.len() + 1));
        File::open(&self.file)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

fn lock() -> MutexGuard<'static, Option<Driver>> {
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn initialize() -> Result {
    let mut current = lock();
    if let Some(driver) = &mut *current {
        driver.users += 1;
        return Ok(());
    }
    let folder = std::env::var_os(FOLDER_VARIABLE).unwrap_or_else(|| DEFAULT_FOLDER.into());
    // The process may change its working folder.
    let folder = std::path::absolute(folder).map_err(|_| Error::DriverNotLoaded)?;
    let mut driver = Driver { users: 1, file: folder.join(state_file::NAME), decoded: None };
    driver.machine()?;
    *current = Some(driver);
    Ok(())
}

pub fn shut_down() -> Result {
    let mut current = lock();
    current.as_mut().ok_or(Error::Uninitialized)?.users -= 1;
    current.take_if(|driver| driver.users == 0);
    Ok(())
}

/// The machine as the state file has it now.
pub fn machine() -> Result<Arc<Machine>> {
    lock().as_mut().ok_or(Error::Uninitialized)?.machine()
}
