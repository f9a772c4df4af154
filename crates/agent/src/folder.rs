//! The folder that pods mount.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use quotum_fleet::{Machine, state_file};
use tempfile::NamedTempFile;

use crate::Unusable;

const LIBRARY: &str = "libnvidia-ml.so.1";

pub struct Folder(PathBuf);

impl Folder {
    pub fn prepare(path: PathBuf, library: Option<&Path>) -> Result<Self> {
        let read = |library: &Path| {
            fs::read(library)
                .map_err(|error| Unusable(format!("cannot read {}: {error}", library.display())))
        };
        let library = library.map(read).transpose()?;
        fs::create_dir_all(&path).with_context(|| format!("cannot create {}", path.display()))?;
        let folder = Self(path);
        library.map_or(Ok(()), |library| folder.replace(LIBRARY, Some(&library)))?;
        Ok(folder)
    }

    /// The machine that an earlier agent left in the folder, if it can be read.
    pub fn machine(&self) -> Option<Machine> {
        state_file::decode(&fs::read(self.0.join(state_file::NAME)).ok()?).ok()
    }

    /// Writes the state file. Without a machine there is no file, which the library takes for having no driver.
    pub fn show(&self, machine: Option<&Machine>) -> Result<()> {
        self.replace(state_file::NAME, machine.map(state_file::encode).as_deref())
    }

    /// Replaces or removes a file. It replaces by renaming, so that a reader never sees half a file and a loaded
    /// library stays whole.
    fn replace(&self, name: &str, contents: Option<&[u8]>) -> Result<()> {
        let file = self.0.join(name);
        let write = |contents| -> io::Result<()> {
            let mut draft = NamedTempFile::new_in(&self.0)?;
            draft.write_all(contents)?;
            draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
            Ok(draft.persist(&file).map(drop)?)
        };
        let result = match contents {
            Some(contents) => write(contents),
            None if file.exists() => fs::remove_file(&file),
            None => Ok(()),
        };
        result.with_context(|| format!("cannot write {}", file.display()))
    }
}
