//! The built library, loaded and called as a C program would.
//! `tests/e2e/nvml_clients.py` checks every figure.

#![allow(unsafe_code, reason = "the tests stand on the far side of the C boundary")]

/// Calls a function by name, and gives its return code.
macro_rules! call {
    ($host:expr, $name:ident($($argument:expr),*)) => {{
        let library = &$host.library;
        // SAFETY: each test passes what NVML's header declares.
        unsafe {
            let function = library.get::<unsafe extern "C" fn($(call!(@any $argument)),*) -> u32>(
                stringify!($name),
            );
            function.expect("it is exported")($($argument),*)
        }
    }};
    (@any $argument:expr) => { _ };
}

mod arguments;
mod faults;
mod state;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use libloading::Library;
use quotum_api::{Kind, Object};
use quotum_fleet::{Declared, Machine, Slot, state_file};
use serde_json::json;
use tempfile::TempDir;

const SUCCESS: u32 = 0;
const UNINITIALIZED: u32 = 1;
const INVALID_ARGUMENT: u32 = 2;
const NOT_SUPPORTED: u32 = 3;

/// The loaded library and its folder. The library has one state for the whole process, so there is one of these at a
/// time.
struct Host {
    library: Library,
    folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Host {
    fn without_gpus() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let folder = TempDir::new().expect("a temporary folder");
        let tests = std::env::current_exe().expect("a path");
        // SAFETY: other tests are waiting for their turn, and loading runs no code of ours.
        let library = unsafe {
            std::env::set_var(state_file::FOLDER_VARIABLE, folder.path());
            Library::new(tests.with_file_name(libloading::library_filename("nvidia_ml")))
        };
        Self { library: library.expect("the library is built"), folder, _turn }
    }

    fn with(machine: &Machine) -> Self {
        let host = Self::without_gpus();
        host.show(machine);
        assert_eq!(call!(host, nvmlInit_v2()), SUCCESS);
        host
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join(state_file::NAME)
    }

    fn show(&self, machine: &Machine) {
        let draft = self.folder.path().join("draft");
        std::fs::write(&draft, state_file::encode(machine)).expect("a writable folder");
        std::fs::rename(draft, self.file()).expect("a writable folder");
    }

    fn handle(&self, index: u32) -> usize {
        let mut handle = 0_usize;
        assert_eq!(call!(self, nvmlDeviceGetHandleByIndex_v2(index, &raw mut handle)), SUCCESS);
        handle
    }

    fn temperature(&self, gpu: usize) -> Result<u32, u32> {
        let mut celsius = 0_u32;
        match call!(self, nvmlDeviceGetTemperature(gpu, 0_u32, &raw mut celsius)) {
            SUCCESS => Ok(celsius),
            code => Err(code),
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        while call!(self, nvmlShutdown()) == SUCCESS {}
    }
}

fn machine(profile: &str) -> Machine {
    let group = json!({"id": "a", "count": 1, "profileRef": {"name": profile}});
    let inventory = json!({"metadata": {"name": "lab"}, "spec": {"rackGroups": [group]}});
    let mut declared = Declared::default();
    declared.observe(&Object::decode(Kind::SgpuInventory, &inventory).expect("it decodes"), None);
    let slot =
        Slot { inventory: "lab".into(), rack_group: "a".into(), rack_index: 0, node_index: 0 };
    declared.machine(&slot).expect("the slot exists")
}
