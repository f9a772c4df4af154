//! Where a view gets its objects: from files, or else from the cluster of the kubeconfig.

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use quotum_answers::{Draft, Unlisted, When, draft_queues};
use quotum_api::config::DEFAULT_NAMESPACE;
use quotum_client::Remote;
use quotum_input::{ColumnRule, Inputs, Scenario};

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
    pub connection: Connection,
    /// The job or the file that warnings have to be about, if not all are wanted.
    #[arg(skip)]
    pub only_about: Option<String>,
}

#[derive(clap::Args)]
pub struct Logs {
    /// A job log: CSV, sacct --parsable2 output or SWF, gzipped or not; may be repeated
    #[arg(long, value_name = "FILE")]
    pub trace: Vec<PathBuf>,
    /// Where a log has a column, such as submit=submit_time:ms, or a constant, such as queue==main
    #[arg(long, value_name = "COLUMN=TITLE[:UNIT]", requires = "trace")]
    pub column: Vec<ColumnRule>,
    /// The zone of dates that name none, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = quotum_api::calendar::time_zone, requires = "trace")]
    pub time_zone: Option<TimeZone>,
    /// How many of Slurm's shards make one GPU
    #[arg(long, value_name = "COUNT", requires = "trace")]
    pub shards_per_gpu: Option<NonZeroU32>,
}

impl Logs {
    pub fn inputs(&self) -> Inputs<'_> {
        Inputs {
            traces: &self.trace,
            columns: &self.column,
            time_zone: self.time_zone.as_ref(),
            shards_per_gpu: self.shards_per_gpu,
            ..Inputs::default()
        }
    }
}

/// Gives a scenario that has only logs the queues that are drafted from them. Returns their GPUs, in words.
pub fn add_drafted_queues(scenario: &mut Scenario) -> Result<String> {
    let Draft { queues, nodes, total, caveats } = draft_queues(&scenario.trace);
    let text = queues + &nodes.unwrap_or_default();
    scenario.manifests =
        input::report(quotum_input::load_text(&[("<draft>", &text)], &[]))?.manifests;
    scenario.caveats.extend(caveats);
    Ok(total)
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

    /// Whether the question goes beyond the moment that the objects show.
    pub fn looks_ahead(&self) -> bool {
        self.until.is_some() || !self.logs.trace.is_empty()
    }

    /// Whether the user has named logs, and neither manifests nor a cluster.
    pub fn is_only_logs(&self) -> bool {
        let Connection { kubeconfig, context, .. } = &self.connection;
        !self.logs.trace.is_empty()
            && self.paths.is_empty()
            && kubeconfig.is_none()
            && context.is_none()
    }

    /// Reads the input for an answer that depends on who would be admitted.
    pub fn read(&self, change: &[PathBuf]) -> Result<(Scenario, Unlisted)> {
        let Loaded { scenario, unlisted, .. } =
            self.load(Inputs { change, ..Inputs::default() }, None)?;
        unlisted.require_all_that_decides()?;
        Ok((scenario, unlisted))
    }

    /// Reads the input for an answer that takes the objects as they are, unless it looks ahead.
    pub fn read_present(&self) -> Result<(Scenario, Unlisted)> {
        if self.looks_ahead() {
            return self.read(&[]);
        }
        let Loaded { mut scenario, unlisted, .. } = self.load(Inputs::default(), None)?;
        unlisted.keep_the_present(&mut scenario)?;
        Ok((scenario, unlisted))
    }

    /// Loads files or a cluster. A cluster is only ever read as its whole snapshot, so that the two cannot give
    /// different answers. A question about `only_namespace` can do with the right to list that one.
    pub fn load(
        &self,
        Inputs { change, namespace, .. }: Inputs,
        only_namespace: Option<&str>,
    ) -> Result<Loaded> {
        let remote = self.paths.is_empty().then(|| self.connection.open()).transpose()?;
        let home = &self.connection.controller_namespace;
        let list =
            remote.as_ref().map(|it| snapshot::take(it, home, only_namespace)).transpose()?;
        let listed = list.map(|it| format!("{it:#}"));
        let (listed, manifests) = (listed.as_deref(), &self.paths);
        let mut loaded =
            Inputs { listed, manifests, change, namespace, ..self.logs.inputs() }.load();
        if let Some(subject) = &self.only_about {
            loaded.diagnostics.retain_warnings(|it| {
                it.message.contains(&format!(" {subject}:"))
                    || it.origin.as_ref().is_some_and(|it| *it.file == **subject)
            });
        }
        let scenario = input::report(loaded)?;
        Ok(Loaded { unlisted: Unlisted::of(&scenario), scenario, remote })
    }
}

pub struct Loaded {
    pub scenario: Scenario,
    pub unlisted: Unlisted,
    /// The cluster, if the input came from one.
    pub remote: Option<Remote>,
}
