//! Installing from conda-forge.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{KUBERNETES, find_program};
use crate::command::output;

pub(super) fn find(folders: &[PathBuf]) -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].iter().find_map(|name| find_program(name, folders))
}

pub(super) fn install(installer: &Path, prefix: &Path) -> Result<()> {
    let mut command = Command::new(installer);
    command
        .args(["create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge"])
        .arg("--prefix")
        .arg(prefix)
        .args(["server", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES}")))
        .args(["etcd", "kubernetes-helm"]);
    output(&mut command, "").map(drop).with_context(|| format!("{} failed", installer.display()))
}
