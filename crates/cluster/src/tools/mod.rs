//! Finding the programs of a control plane, and installing them where they are missing.

mod conda;
mod releases;

use std::env;
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};

/// The minor version of Kubernetes that is installed.
const KUBERNETES: &str = "1.34";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubectl,
    Helm,
}

impl Tool {
    /// Every tool, in the order of declaration.
    const ALL: [Tool; 6] = [
        Tool::Etcd,
        Tool::ApiServer,
        Tool::ControllerManager,
        Tool::Scheduler,
        Tool::Kubectl,
        Tool::Helm,
    ];

    /// The name of the program's file.
    pub const fn name(self) -> &'static str {
        match self {
            Tool::Etcd => "etcd",
            Tool::ApiServer => "kube-apiserver",
            Tool::ControllerManager => "kube-controller-manager",
            Tool::Scheduler => "kube-scheduler",
            Tool::Kubectl => "kubectl",
            Tool::Helm => "helm",
        }
    }
}

/// Where each program is.
#[derive(Clone, Debug)]
pub struct Tools(Vec<PathBuf>);

impl Tools {
    /// Finds the programs in `KUBEBUILDER_ASSETS`, or else on `PATH`. If a program is in neither, a whole set is
    /// installed in the user's cache folder, once.
    pub fn find_or_install() -> Result<Tools> {
        let assets = env::var_os("KUBEBUILDER_ASSETS").filter(|folder| !folder.is_empty());
        let mut folders: Vec<_> = assets.map(PathBuf::from).into_iter().collect();
        folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        Tools::find(&folders).or_else(|missing| {
            let prefix = cache_folder()?.join(format!("quotum/kubernetes-{KUBERNETES}"));
            install_once(&prefix, || match conda::find(&folders) {
                Some(installer) => conda::install(&installer, &prefix),
                None => releases::install(&releases::official()?, &prefix.join("bin")),
            })
            .with_context(|| format!("{missing}, and installing it failed"))?;
            folders.push(prefix.join("bin"));
            Tools::find(&folders)
        })
    }

    pub fn path(&self, tool: Tool) -> &Path {
        &self.0[tool as usize]
    }

    fn find(folders: &[PathBuf]) -> Result<Tools> {
        // kubectl supports only servers of nearly its own version, so the one beside ours wins.
        let server = find_program(Tool::ApiServer.name(), folders);
        let beside_server = server.map(|server| server.with_file_name(Tool::Kubectl.name()));
        let find = |tool: Tool| {
            (beside_server.clone().filter(|path| tool == Tool::Kubectl && path.is_file()))
                .or_else(|| find_program(tool.name(), folders))
                .with_context(|| format!("{} is not in KUBEBUILDER_ASSETS or on PATH", tool.name()))
        };
        Tool::ALL.into_iter().map(find).collect::<Result<_>>().map(Tools)
    }
}

fn find_program(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let found = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file())?;
    path::absolute(found).ok()
}

fn cache_folder() -> Result<PathBuf> {
    (env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute()))
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("neither XDG_CACHE_HOME nor HOME names a folder to install programs in")
}

/// Has one caller fill `prefix`, among any number of threads and processes. The others wait.
fn install_once(prefix: &Path, install: impl FnOnce() -> Result<()>) -> Result<()> {
    let cannot_write = || format!("cannot write to {}", prefix.display());
    let marker = prefix.join(".installed");
    if marker.exists() {
        return Ok(());
    }
    prefix.parent().map_or(Ok(()), fs::create_dir_all).with_context(cannot_write)?;
    let lock = File::create(prefix.with_added_extension("lock")).with_context(cannot_write)?;
    lock.lock()?;
    if marker.exists() {
        return Ok(());
    }
    if prefix.exists() {
        // An earlier attempt was cut short.
        fs::remove_dir_all(prefix).with_context(cannot_write)?;
    }
    install()?;
    fs::write(marker, "").with_context(cannot_write)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;

    use anyhow::bail;
    use tempfile::{TempDir, tempdir};

    use super::*;

    fn folder_with(tools: &[Tool]) -> TempDir {
        let folder = tempdir().unwrap();
        tools.iter().for_each(|tool| fs::write(folder.path().join(tool.name()), "").unwrap());
        folder
    }

    #[test]
    fn the_first_folder_wins_but_kubectl_follows_the_server() {
        let (first, second) = (folder_with(&[Tool::Etcd, Tool::Kubectl]), folder_with(&Tool::ALL));
        let tools = Tools::find(&[first.path().into(), second.path().into()]).unwrap();
        assert_eq!(tools.path(Tool::Etcd), first.path().join("etcd"));
        assert_eq!(tools.path(Tool::Kubectl), second.path().join("kubectl"));
        assert_eq!(tools.path(Tool::Helm), second.path().join("helm"));
    }

    #[test]
    fn a_missing_program_is_named() {
        let folder = folder_with(&[Tool::Etcd]);
        let error = Tools::find(&[folder.path().into()]).unwrap_err();
        assert_eq!(error.to_string(), "kube-apiserver is not in KUBEBUILDER_ASSETS or on PATH");
    }

    #[test]
    fn parallel_callers_install_once() {
        let (cache, installs) = (tempdir().unwrap(), AtomicUsize::new(0));
        let prefix = cache.path().join("tools");
        let install = || {
            installs.fetch_add(1, Ordering::Relaxed);
            Ok(fs::create_dir(&prefix)?)
        };
        thread::scope(|scope| {
            (0..8).for_each(|_| _ = scope.spawn(|| install_once(&prefix, install).unwrap()));
        });
        assert_eq!(installs.into_inner(), 1);
    }

    #[test]
    fn a_failed_install_starts_afresh() {
        let cache = tempdir().unwrap();
        let prefix = cache.path().join("tools");
        let cut_short = || {
            fs::create_dir_all(prefix.join("half"))?;
            bail!("the disk is full")
        };
        install_once(&prefix, cut_short).unwrap_err();
        install_once(&prefix, || Ok(fs::create_dir(&prefix)?)).unwrap();
        assert!(prefix.exists() && !prefix.join("half").exists());
    }
}
