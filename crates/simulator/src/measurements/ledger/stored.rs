//! The ledger among the objects of a dump.

use quotum_api::config::{Configuration, DEFAULT_NAMESPACE};
use quotum_ledger::names::{LABEL, PAGE_END_KEY};
use quotum_ledger::{Millis, PageTotals, Role, Totals};
use serde_json::{Value, json};

use super::Ledger;

impl Ledger {
    /// Brings the ledger's ConfigMaps among some objects up to date. A head that cannot be read is left as it is.
    pub(crate) fn write_to(&self, objects: &mut Vec<Value>, configuration: &Configuration) {
        let Some(mut head) = self.head().filter(|_| !self.stored.has_unread_head()) else { return };
        let is_empty =
            head.unfiled.iter().chain([&head.checkpoint.open]).all(|it| it.rows.is_empty());
        if is_empty && self.stored.span().is_none() {
            return;
        }
        let role = |it: &Value| it["metadata"]["labels"][LABEL].as_str().map(str::to_owned);
        let is_replaced = |it: &Value| {
            [Role::Head, Role::State].iter().any(|own| role(it).as_deref() == Some(own.name()))
        };
        let namespace = objects.iter().find(|it| is_replaced(it));
        let namespace = namespace.and_then(|it| it["metadata"]["namespace"].as_str());
        let namespace = namespace
            .or(configuration.namespace.as_deref())
            .unwrap_or(DEFAULT_NAMESPACE)
            .to_owned();

        let (zone, until) = (&self.periods.zone, head.until());
        let horizon = self.periods.horizon(configuration.quotum.ledger.retention_months, until);
        let has_expired = |it: &Value| {
            let end = it["data"][PAGE_END_KEY].as_str().and_then(|it| it.parse().ok());
            role(it).is_some() && end.is_some_and(|it| Millis::of(it) <= horizon)
        };
        objects.retain(|it| !is_replaced(it) && !has_expired(it));
        let mut records = quotum_ledger::Records::clone(&self.stored);
        let old_unfiled = self.stored.head.iter().flat_map(|it| it.unfiled.clone());
        let new: Vec<_> =
            old_unfiled.chain(head.unfiled.clone()).filter(|it| it.time.end > horizon).collect();
        records.continue_with(head.clone());
        let oldest = Totals::oldest_needed(until, zone);
        let kept = || records.pages().filter(|it| it.time.end > horizon);
        let sums: Vec<_> = kept().map(|it| PageTotals::of(it, oldest)).collect();
        if head.since < horizon {
            head.since = kept().next().map_or(horizon, |it| it.time.start.min(horizon));
        }
        head.unfiled.clear();
        let totals = Totals::add_up(&sums.iter().collect::<Vec<_>>(), head.since..until, zone);
        let is_stored = |name: String| {
            objects.iter().any(|it| role(it).is_some() && it["metadata"]["name"] == name)
        };
        let pages =
            new.iter().filter(|it| !is_stored(it.name())).map(|it| it.to_object(&namespace));
        let written: Vec<_> = pages.chain(head.to_objects(&totals, &namespace)).collect();
        objects.extend(written.iter().map(|it| json!(it)));
    }
}
