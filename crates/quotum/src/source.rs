//! Where a view gets its objects: from files, or else from the cluster of the kubeconfig.

use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use quotum_controller::Remote;
use quotum_input::{Inputs, Scenario};

use crate::simulate::{duration, time};
use crate::{BadInput, input};

#[derive(clap::Args)]
pub struct Source {
    /// Manifests: files, folders, or - for standard input [default: the cluster]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A CSV job log with the columns queue, submit, duration and gpus; may be repeated
    #[arg(long, value_name = "FILE")]
    pub trace: Vec<PathBuf>,
    /// Answer after this much virtual time, such as 90m or 30d
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub until: Option<SignedDuration>,
    /// When virtual time starts [default: 2026-01-01, or the time of a snapshot or a dated trace]
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub start: Option<Timestamp>,
    /// The kubeconfig to use [default: as kubectl does]
    #[arg(long, value_name = "FILE", conflicts_with = "paths")]
    kubeconfig: Option<PathBuf>,
    /// The context of the kubeconfig to use
    #[arg(long, value_name = "NAME", conflicts_with = "paths")]
    context: Option<String>,
}

impl Source {
    /// With the cluster, if that is where it came from.
    pub fn load(
        &self,
        kinds: &[Kind],
        namespace: Option<&str>,
    ) -> Result<(Scenario, Option<Remote>)> {
        if !self.paths.is_empty() {
            return Ok((input::load(&self.paths, &self.trace)?, None));
        }
        let remote = Remote::connect(self.kubeconfig.clone(), self.context.clone())
            .context("no files were given, and the cluster cannot be read")?;
        let list = remote.list(kinds, namespace)?;
        if list["items"].as_array().is_none_or(Vec::is_empty) {
            anyhow::ensure!(
                self.trace.is_empty(),
                BadInput("the cluster has no queues to replay a job log on".into())
            );
            return Ok((
                Scenario { snapshot_time: Some(Timestamp::now()), ..Scenario::default() },
                Some(remote),
            ));
        }
        let listed = format!("{list:#}");
        let loaded =
            Inputs { listed: Some(&listed), traces: &self.trace, ..Inputs::default() }.load();
        Ok((input::report(loaded)?, Some(remote)))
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
