//! A control plane on loopback, with quotum as its controller and virtual Nodes as its hardware.

mod controller;
mod guide;
mod interrupts;
mod programme;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use quotum_cluster::{Cluster, Options, Tools, wait_for};
use quotum_input::Scenario;

use controller::Controller;
use interrupts::Interrupts;
use programme::Programme;

const PATIENCE: Duration = Duration::from_secs(120);
/// How soon a controller that has ended is started again.
const TICK: Duration = Duration::from_millis(200);

/// A local cluster with quotum on it. Dropping it ends every process and removes every file.
pub struct Sandbox {
    controller: Controller,
    cluster: Cluster,
    programme: Programme,
    guide: String,
    interrupts: Interrupts,
    started: Instant,
    tell: fn(&str),
}

impl Sandbox {
    /// Starts a sandbox. `quotum` is the path of the program, and `tell` is given progress and warnings. It returns
    /// `None` if the user interrupts the start.
    pub fn start(scenario: Scenario, quotum: PathBuf, tell: fn(&str)) -> Result<Option<Self>> {
        // A download leaves nothing to clean up, so until it is over Ctrl-C may simply end us.
        Tools::find_or_install()?;
        let interrupts = Interrupts::catch()?;
        let default_queue = scenario.default_queues().into_iter().next();
        let mut programme = Programme::new(scenario.manifests);

        tell("Starting etcd, the API server and the scheduler");
        let mut cluster = Cluster::start(Options { controller_manager: false, scheduler: true })?;
        if interrupts.came_within(Duration::ZERO) {
            return Ok(None);
        }
        tell("Starting quotum and the controller manager");
        let configuration = scenario.configuration.unwrap_or_default();
        let mut controller = Controller::install(&cluster, configuration, quotum)?;
        cluster.start_controller_manager()?;
        controller.wait_until_called(&cluster)?;
        if interrupts.came_within(Duration::ZERO) {
            return Ok(None);
        }

        tell("Applying the manifests");
        let guide = guide::write(&cluster, &programme, default_queue, controller.log())?;
        programme.play(Duration::ZERO, cluster.admin(), tell);
        wait_for("the inventories to be judged", PATIENCE, || {
            Ok(interrupts.came_within(Duration::ZERO) || has_settled_fleet(&cluster)?)
        })?;
        wait_for("the default queues", PATIENCE, || {
            Ok(interrupts.came_within(Duration::ZERO) || has_settled_component(&cluster)?)
        })?;
        let started = Instant::now();
        Ok(Some(Self { controller, cluster, programme, guide, interrupts, started, tell }))
    }

    /// The text that says how to reach the sandbox, and what to try. A shell can evaluate it.
    pub fn guide(&self) -> &str {
        &self.guide
    }

    /// Runs the sandbox until the user interrupts it.
    pub fn run(mut self) -> Result<()> {
        while !self.interrupts.came_within(TICK) {
            self.programme.play(self.started.elapsed(), self.cluster.admin(), self.tell);
            if let Some(status) = self.controller.revive()? {
                (self.tell)(&format!("The controller ended ({status}), and is started again"));
            }
        }
        (self.tell)("Cleaning up");
        Ok(())
    }
}

/// Whether every inventory is programmed, or says why it never will be.
fn has_settled_fleet(cluster: &Cluster) -> Result<bool> {
    let reasons = r#"jsonpath={range .items[*]}{.status.conditions[?(@.type=="Programmed")].reason}{"\n"}{end}"#;
    let reasons = cluster.kubectl(&["get", "sgpuinventories", "--output", reasons])?;
    Ok(reasons.lines().all(|it| !matches!(it, "" | "RacksPending" | "ProjectionIncomplete")))
}

/// Whether there is no `Kueue` component, or it is ready, or it says why it is not.
fn has_settled_component(cluster: &Cluster) -> Result<bool> {
    let reasons =
        r#"jsonpath={range .items[*]}{.status.conditions[?(@.type=="Ready")].reason}{"\n"}{end}"#;
    let reasons = cluster.kubectl(&["get", "kueues", "--output", reasons])?;
    Ok(reasons.lines().all(|it| !matches!(it, "" | "Provisioning")))
}
