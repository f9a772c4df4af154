//! An overview in the terms of the template.

use askama::Template;
use quotum_api::Quantity;
use quotum_views::text::{count, duration, percent};
use quotum_views::{
    Account, Balance, Figures, NodeLoad, Overview, Rack, ResourceProposal, Section,
};

use crate::chart::Charts;

/// The most Nodes that are drawn, since a browser slows down beyond this many.
const MAX_NODES: usize = 2000;
const MAX_CELLS: u32 = 16;
const MAX_WAITING: usize = 200;

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    overview: &'a Overview,
    is_live: bool,
    subtitle: String,
    tiles: Vec<(&'static str, String)>,
    charts: Option<Charts>,
    summary_sections: Vec<Section>,
    outlook_sections: Vec<Section>,
    tree: Vec<TreeRow<'a>>,
    racks: Vec<&'a Rack>,
    sections: Vec<Section>,
}

struct TreeRow<'a> {
    /// The queue or cohort, on the first of its rows only.
    account: Option<&'a Account>,
    depth: usize,
    balance: Option<&'a Balance>,
    /// Own use, borrowed and lent, as percentages.
    bar: [f64; 3],
}

/// Renders the HTML page. A live page reloads itself, and links each waiting job to its explanation.
pub fn render(overview: &Overview, is_live: bool) -> Result<String, askama::Error> {
    let mut shown = 0;
    let racks = overview.moment.racks.iter().take_while(|it| {
        shown += it.nodes.len();
        shown - it.nodes.len() < MAX_NODES
    });
    let subtitle = match &overview.summary {
        Some(it) => {
            format!("{} simulated, from {}", duration(it.duration_seconds), time(&it.start))
        }
        None => format!("As of {}", time(&overview.moment.status.at)),
    };
    Page {
        overview,
        is_live,
        subtitle,
        tiles: tiles(overview),
        charts: Charts::of(&overview.timeline),
        outlook_sections: overview.moment.status.outlook.sections(),
        summary_sections: overview
            .summary
            .iter()
            .flat_map(|it| [it.delays()].into_iter().chain(it.details()))
            .collect(),
        tree: tree(overview),
        racks: racks.collect(),
        sections: overview.plan.iter().flat_map(|it| it.sections()).collect(),
    }
    .render()
}

fn time(text: &str) -> String {
    text.replace('T', " ").replace('Z', " UTC")
}

fn tiles(overview: &Overview) -> Vec<(&'static str, String)> {
    let Some(Figures { finished, delays, evictions, utilisation, .. }) =
        overview.summary.as_ref().map(|it| &it.total)
    else {
        let (trees, timeline) = (&overview.moment.status.trees, &overview.timeline);
        let used: f64 = timeline.teams.iter().filter_map(|it| it.used.last()).sum();
        let gpus = timeline
            .capacity
            .last()
            .map(|all| ("GPUs in use", format!("{:.0} of {all:.0}", used.abs())));
        let jobs = [
            ("Jobs running", trees.iter().map(|it| it.running).sum()),
            ("Jobs waiting", trees.iter().map(|it| it.pending).sum()),
        ];
        return gpus.into_iter().chain(jobs.map(|(name, it)| (name, count(it)))).collect();
    };
    let [mean, p95, worst] = delays.cells();
    vec![
        ("Mean delay", mean),
        ("P95 delay", p95),
        ("Worst delay", worst),
        ("Jobs finished", format!("{} of {}", count(*finished), count(delays.jobs))),
        ("Evictions", count(*evictions)),
        ("Quota used", percent(*utilisation)),
    ]
}

fn tree(overview: &Overview) -> Vec<TreeRow<'_>> {
    let accounts = overview.moment.status.accounts().into_iter();
    let rows = accounts.flat_map(|(account, branch, _)| {
        let balances =
            account.resources.iter().map(Some).chain(account.resources.is_empty().then_some(None));
        balances.enumerate().map(move |(at, balance)| TreeRow {
            account: (at == 0).then_some(account),
            depth: branch.chars().count() / 3,
            balance,
            bar: balance.map(bar).unwrap_or_default(),
        })
    });
    rows.collect()
}

fn bar(it: &Balance) -> [f64; 3] {
    let [used, nominal, borrowed, lent] = [&it.used, &it.nominal, &it.borrowed, &it.lent]
        .map(|it| it.parse().map_or(0.0, Quantity::to_f64));
    [used - borrowed, borrowed, lent]
        .map(|it| (100.0 * it / (nominal + borrowed).max(f64::MIN_POSITIVE)).round())
}

fn figures(it: &ResourceProposal) -> [&str; 4] {
    [&it.peak, &it.p95, &it.proposal, &it.frees].map(|it| it.as_deref().unwrap_or("-"))
}

/// The CSS class of each of a Node's GPUs.
fn cells(node: &NodeLoad) -> impl Iterator<Item = &'static str> {
    let all = [("used", node.used), ("free", node.free), ("out", node.out)];
    all.into_iter()
        .flat_map(|(class, count)| std::iter::repeat_n(class, count as usize))
        .take(MAX_CELLS as usize)
}

fn load(rack: &Rack) -> String {
    let sum = |of: fn(&NodeLoad) -> u32| rack.nodes.iter().map(|it| u64::from(of(it))).sum::<u64>();
    let (used, free, out) = (sum(|it| it.used), sum(|it| it.free), sum(|it| it.out));
    format!(
        "{used} of {} in use{}",
        used + free + out,
        if out > 0 { format!(", {out} out") } else { String::new() }
    )
}
