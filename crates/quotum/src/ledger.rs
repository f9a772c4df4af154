//! Reading the ledger from a cluster or from manifests, and only the pages that a period needs.

use std::ops::Range;

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use quotum_api::Kind;
use quotum_client::Remote;
use quotum_input::Scenario;
use quotum_ledger::names::{LABEL, PAGE_END_KEY};
use quotum_ledger::{Millis, Records, labels_for};
use serde_json::Value;

/// The most months that are listed one by one.
const MAX_MONTHS: usize = 6;
/// How far a date's midnight can lie from that in UTC. The ledger's own zone is not known before it is read.
const ZONE_OFFSET: Millis = Millis(86_400_000);

/// The ledger of a cluster, with the pages for a period.
pub fn list(remote: &Remote, home: &str, period: Range<Millis>) -> Result<Records> {
    let now = Millis::of(quotum_clock::now());
    let months: Vec<_> =
        labels_for(period.start.min(now)..period.end.min(now)).take(MAX_MONTHS + 1).collect();
    let pages = if months.len() > MAX_MONTHS { vec![format!("{LABEL}=page")] } else { months };
    // The head comes first. It has a page until that has a ConfigMap, so none can be missed between the two lists.
    let mut objects = Vec::new();
    for selector in [format!("{LABEL} in (head,state)")].into_iter().chain(pages) {
        for item in remote.list_labelled(Kind::ConfigMap, home, &selector)? {
            objects.push(serde_json::from_value::<ConfigMap>(item)?);
        }
    }
    Ok(Records::read(&objects))
}

/// The ledger among the manifests, with the pages from some time on.
pub fn among(scenario: &Scenario, from: Millis) -> Records {
    let is_needed = |object: &&Value| {
        let end = object["data"][PAGE_END_KEY].as_str().and_then(|it| it.parse().ok());
        !object["metadata"]["labels"][LABEL].is_null()
            && end.is_none_or(|it| Millis::of(it) > from - ZONE_OFFSET)
    };
    let objects =
        scenario.manifests.iter().filter(|it| it.kind == Kind::ConfigMap).map(|it| &it.value);
    let objects =
        objects.filter(is_needed).filter_map(|it| serde_json::from_value(it.clone()).ok());
    Records::read(&objects.collect::<Vec<ConfigMap>>())
}
