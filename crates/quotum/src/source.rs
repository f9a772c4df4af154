//! Where a view gets its objects: from files, or else from the cluster of the kubeconfig.

use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use quotum_answers::When;
use quotum_api::Kind;
use quotum_api::config::DEFAULT_NAMESPACE;
use quotum_controller::Remote;
use quotum_input::{ColumnRule, Inputs, Scenario};
use serde_json::Value;

use crate::times::{duration, time};
use crate::{input, snapshot};

#[derive(clap::Args)]
pub struct Source {
    /// Manifests: files, folders, or - for standard input [default: the cluster]
    #[arg(value_name = "PATH", conflicts_with_all = ["kubeconfig", "context"])]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub logs: Logs,
    /// Answer after this much virtual time, such as 90m or 30d
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub until: Option<SignedDuration>,
    /// When virtual time starts [default: 2026-01-01, or the time of a snapshot or a dated trace]
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub start: Option<Timestamp>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Logs {
    /// A job log: CSV, sacct --parsable2 output or SWF, gzipped or not; may be repeated
    #[arg(long, value_name = "FILE")]
    pub trace: Vec<PathBuf>,
    /// Where a log has a column, such as submit=submit_time:ms, or a constant, such as queue==main
    #[arg(long, value_name = "COLUMN=TITLE[:UNIT]", requires = "trace")]
    pub column: Vec<ColumnRule>,
}

impl Logs {
    pub fn inputs(&self) -> Inputs<'_> {
        Inputs { traces: &self.trace, columns: &self.column, ..Inputs::default() }
    }
}

#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig to use [default: as kubectl does]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context of the kubeconfig to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Where quotum or Kueue keeps its Configuration
    #[arg(long, value_name = "NAME", default_value = DEFAULT_NAMESPACE)]
    pub controller_namespace: String,
}

impl Connection {
    pub fn open(&self) -> Result<Remote> {
        Remote::connect(self.kubeconfig.clone(), self.context.clone())
            .context("no files were given, and the cluster cannot be read")
    }
}

impl Source {
    pub fn when(&self) -> When {
        When { start: self.start, until: self.until }
    }

    /// With the cluster, if that is where it came from.
    pub fn load(
        &self,
        kinds: &[Kind],
        namespace: Option<&str>,
    ) -> Result<(Scenario, Option<Remote>)> {
        let remote = self.paths.is_empty().then(|| self.connection.open()).transpose()?;
        let list = remote.as_ref().map(|it| it.list(kinds, namespace)).transpose()?;
        Ok((self.with(list, Inputs::default())?, remote))
    }

    /// Of a cluster, `only` some kinds, or all that bear on a decision.
    pub fn read(&self, only: Option<&[Kind]>, change: &[PathBuf]) -> Result<Scenario> {
        self.with(self.list(only)?, Inputs { change, ..Inputs::default() })
    }

    /// With a file whose objects go to `namespace` unless they name one.
    pub fn read_with(&self, file: &[PathBuf], namespace: &str) -> Result<Scenario> {
        self.with(
            self.list(None)?,
            Inputs { change: file, namespace: Some(namespace), ..Inputs::default() },
        )
    }

    fn list(&self, only: Option<&[Kind]>) -> Result<Option<Value>> {
        self.paths.is_empty().then(|| snapshot::take(&self.connection, only)).transpose()
    }

    fn with(
        &self,
        list: Option<Value>,
        Inputs { change, namespace, .. }: Inputs,
    ) -> Result<Scenario> {
        let listed = list.map(|it| format!("{it:#}"));
        let (listed, manifests) = (listed.as_deref(), &self.paths);
        input::report(Inputs { listed, manifests, change, namespace, ..self.logs.inputs() }.load())
    }
}

/// What queues are made of, and the Workloads in them.
pub const QUEUE_KINDS: [Kind; 9] = [
    Kind::Topology,
    Kind::ResourceFlavor,
    Kind::AdmissionCheck,
    Kind::WorkloadPriorityClass,
    Kind::PriorityClass,
    Kind::Cohort,
    Kind::ClusterQueue,
    Kind::LocalQueue,
    Kind::Workload,
];
