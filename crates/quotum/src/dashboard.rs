//! `quotum dashboard`.

use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use quotum_answers::History;
use quotum_input::Scenario;
use quotum_reconcile::Name;
use quotum_views::{Explanation, Overview};

use crate::output::print;
use crate::report;
use crate::source::Source;

/// However many pages are open, the cluster is read no more often.
const FRESH_FOR: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum dashboard
  quotum dashboard snapshot.yaml --port 0")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The port on 127.0.0.1; 0 takes any that is free
    #[arg(long, default_value_t = 8642)]
    port: u16,
}

pub fn run(Args { source, port }: Args) -> Result<()> {
    let (scenario, _) = source.read(&[])?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot listen on port {port}"))?;
    print(&format!("http://{}\n", listener.local_addr()?))?;
    quotum_report::serve(
        listener,
        Watched { source, scenario, read_at: Instant::now(), history: History::default() },
    )
}

struct Watched {
    source: Source,
    scenario: Scenario,
    read_at: Instant,
    history: History,
}

impl Watched {
    fn scenario(&mut self) -> Result<Scenario> {
        let is_piped = self.source.paths.iter().any(|it| it.as_os_str() == "-");
        if self.read_at.elapsed() > FRESH_FOR && !is_piped {
            (self.scenario, self.read_at) = (self.source.read(&[])?.0, Instant::now());
        }
        Ok(self.scenario.clone())
    }
}

impl quotum_report::Cluster for Watched {
    fn overview(&mut self) -> Result<Overview> {
        let (scenario, when) = (self.scenario()?, self.source.when());
        let rightsizing = report::proposals(&scenario, when)?;
        let mut simulation = when.reach(scenario)?;
        let (timeline, moment) =
            (self.history.observe(&mut simulation), quotum_answers::moment(&mut simulation));
        Ok(Overview { timeline, moment, rightsizing, ..Overview::default() })
    }

    fn explain(&mut self, namespace: &str, name: &str) -> Result<Explanation> {
        let simulation = self.source.when().reach(self.scenario()?)?;
        Ok(quotum_answers::explain(simulation, &Name::new(namespace, name))?)
    }
}
