//! `quotum dashboard`.

use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use quotum_answers::{History, Unlisted};
use quotum_input::Scenario;
use quotum_reconcile::Name;
use quotum_simulator::SimulatedCluster;
use quotum_views::{Explanation, Overview};

use crate::output::print;
use crate::report;
use crate::source::Source;

/// How long what was read stays fresh. However many pages are open, the cluster is read no more often.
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
        Watched {
            source,
            scenario,
            cluster: None,
            read_at: Instant::now(),
            history: History::default(),
        },
    )
}

struct Watched {
    source: Source,
    scenario: Scenario,
    /// The scenario at its moment. Each question is put to a clone.
    cluster: Option<SimulatedCluster>,
    read_at: Instant,
    history: History,
}

impl Watched {
    /// The cluster at the moment of the question. It is read and run again once it is stale.
    fn cluster(&mut self) -> Result<&SimulatedCluster> {
        let is_piped = self.source.paths.iter().any(|it| it.as_os_str() == "-");
        if self.read_at.elapsed() > FRESH_FOR && !is_piped {
            (self.scenario, self.read_at) = (self.source.read(&[])?.0, Instant::now());
            self.cluster = None;
        }
        let cluster = match self.cluster.take() {
            Some(cluster) => cluster,
            None => self.source.when().reach(self.scenario.clone())?,
        };
        Ok(self.cluster.insert(cluster))
    }
}

impl quotum_report::Cluster for Watched {
    fn overview(&mut self) -> Result<Overview> {
        let mut cluster = self.cluster()?.clone();
        let rightsizing = report::proposals(&self.scenario, self.source.when())?;
        let (timeline, moment) =
            (self.history.observe(&cluster), quotum_answers::moment(&mut cluster));
        let unknown =
            Unlisted::of(&self.scenario).with(quotum_answers::caveats(&cluster)).sentences();
        Ok(Overview { timeline, moment, rightsizing, unknown, ..Overview::default() })
    }

    fn explain(&mut self, namespace: &str, name: &str) -> Result<Explanation> {
        let answer = quotum_answers::explain(self.cluster()?.clone(), &Name::new(namespace, name))?;
        Ok(Unlisted::of(&self.scenario).without_guesses(answer))
    }
}
