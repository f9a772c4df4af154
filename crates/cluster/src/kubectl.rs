//! kubectl, bound to one kubeconfig.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use crate::command::output;
use crate::{Tool, Tools};

/// Runs kubectl as one user. It owns nothing of the cluster, so a copy can go to another thread.
#[derive(Clone, Debug)]
pub struct Kubectl {
    program: PathBuf,
    pub(crate) kubeconfig: PathBuf,
    cache: PathBuf,
}

impl Kubectl {
    /// A kubectl that keeps its cache beside the kubeconfig.
    pub fn new(tools: &Tools, kubeconfig: PathBuf) -> Kubectl {
        let cache = kubeconfig.with_file_name("kubectl-cache");
        Kubectl { program: tools.path(Tool::Kubectl).to_owned(), kubeconfig, cache }
    }

    /// The same kubectl, as another user.
    pub fn with_kubeconfig(&self, kubeconfig: &Path) -> Kubectl {
        Kubectl { kubeconfig: kubeconfig.to_owned(), ..self.clone() }
    }

    /// Runs kubectl, and returns what it printed. The error of a refusal holds the server's words.
    pub fn run(&self, args: &[&str]) -> Result<String> {
        self.run_with_input(args, "")
    }

    pub fn run_with_input(&self, args: &[&str], input: &str) -> Result<String> {
        let mut command = Command::new(&self.program);
        command.env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", &self.cache);
        // The user's own preferences could change what a command means.
        command.env("KUBERC", "off");
        output(command.args(args), input)
            .map_err(|error| anyhow!("kubectl {}: {error:#}", args.join(" ")))
    }

    /// A client-side apply of YAML or JSON.
    pub fn apply(&self, manifests: &str) -> Result<String> {
        self.run_with_input(&["apply", "--filename=-"], manifests)
    }

    /// The object or list that `kubectl get` finds with these arguments.
    pub fn get_json(&self, args: &[&str]) -> Result<Value> {
        let text = self.run(&[&["get", "--output=json"], args].concat())?;
        serde_json::from_str(&text).context("kubectl did not print JSON")
    }
}
