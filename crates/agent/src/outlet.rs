//! Where machines go: into the folder, and to whoever serves the metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use quotum_fleet::Machine;
use tokio::sync::watch;
use tracing::info;

use crate::folder::Folder;

/// The machines, by the Node's name.
pub type Hosts = BTreeMap<Arc<str>, Arc<Machine>>;
/// The latest machines. Absent until the source has been read in full.
pub type Latest = watch::Receiver<Option<Arc<Hosts>>>;

pub struct Outlet {
    folder: Option<Folder>,
    latest: watch::Sender<Option<Arc<Hosts>>>,
}

impl Outlet {
    pub fn new(folder: Option<Folder>) -> Self {
        Self { folder, latest: watch::Sender::new(None) }
    }

    pub fn subscribe(&self) -> Latest {
        self.latest.subscribe()
    }

    pub fn left_behind(&self) -> Option<Machine> {
        self.folder.as_ref()?.machine()
    }

    pub fn publish(&self, hosts: &Hosts) -> Result<()> {
        if self.latest.borrow().as_deref() == Some(hosts) {
            return Ok(());
        }
        if let Some(folder) = &self.folder {
            folder.show(hosts.values().next().map(Arc::as_ref))?;
        }
        self.latest.send_replace(Some(Arc::new(hosts.clone())));
        let gpus: usize = hosts.values().map(|machine| machine.gpus.len()).sum();
        info!(nodes = hosts.len(), gpus, "up to date");
        Ok(())
    }
}
