//! The ledger as ConfigMaps. `docs/ledger-format.md` describes the format.

pub(crate) mod codec;
mod columns;
mod head;

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::tz::TimeZone;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::calendar::CalendarPeriod;
use quotum_api::meta::label;
use sha2::{Digest, Sha256};

use crate::names::{FORMAT, FORMAT_KEY, HEAD, LABEL, MONTH_LABEL_PREFIX, PAGE_END_KEY, PAGE_KEY};
use crate::{Millis, Page};
use codec::Unread;
use columns::StoredPage;
pub use head::{Head, RunningPod};

const DAY: Millis = Millis(86_400_000);

/// Which part of the ledger a ConfigMap is, as the value of its label says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Head,
    /// A continuation of the head's state.
    State,
    Page,
    /// A copy of a damaged head, which is kept for repair.
    Damaged,
}

impl Role {
    const ALL: [Self; 4] = [Self::Head, Self::State, Self::Page, Self::Damaged];

    pub fn name(self) -> &'static str {
        ["head", "state", "page", "damaged"][self as usize]
    }

    /// The role of a ConfigMap. A copy of the head under another name has none.
    pub fn of(meta: &ObjectMeta) -> Option<Self> {
        let role = Self::ALL.into_iter().find(|it| label(meta, LABEL) == Some(it.name()))?;
        ((role == Self::Head) == (meta.name.as_deref() == Some(HEAD))).then_some(role)
    }
}

impl Page {
    /// The name of the page's ConfigMap. It follows from the period, so that a page cannot be stored twice.
    pub fn name(&self) -> String {
        let start = self.time.start.timestamp().strftime("%Y%m%d-%H%M%S%3f");
        format!("{HEAD}-{start}-{}", self.part.0)
    }

    pub fn to_object(&self, namespace: &str) -> ConfigMap {
        let bytes = codec::pack(&StoredPage::from(self));
        let mut object = config_map(&self.name(), namespace, Role::Page, PAGE_KEY, bytes);
        let months = month_labels(self.earliest() - DAY - DAY..self.time.end + DAY + DAY)
            .map(|it| (it, "true".into()));
        object.metadata.labels.get_or_insert_default().extend(months);
        let times = [("from", self.time.start), (PAGE_END_KEY, self.time.end)];
        let times = times.map(|(key, it)| (key.into(), it.timestamp().to_string()));
        object.data.get_or_insert_default().extend(times);
        object
    }

    pub fn read(object: &ConfigMap) -> Result<Self, Unread> {
        let stored: StoredPage = codec::unpack(codec::bytes(object, PAGE_KEY)?)?;
        stored.try_into().map_err(Unread::damaged)
    }
}

/// Labels of which each page for some time has at least one, even if the bounds are up to a day off.
///
/// A page has the months within two days of it. So one label finds a month's pages in any time zone.
pub fn labels_for(time: Range<Millis>) -> impl Iterator<Item = String> {
    let middle = Millis(time.start.0.midpoint(time.end.0));
    month_labels((time.start + DAY).min(middle)..(time.end - DAY).max(middle + Millis(1)))
}

/// The labels of the months of UTC that some time touches.
fn month_labels(time: Range<Millis>) -> impl Iterator<Item = String> {
    let next = |it: &Millis| {
        let end = Millis::of(CalendarPeriod::Month.around(it.timestamp(), &TimeZone::UTC).end);
        (end > *it).then_some(end)
    };
    let months = std::iter::successors(Some(time.start), next).take_while(move |it| *it < time.end);
    months.map(|it| format!("{MONTH_LABEL_PREFIX}{}", it.timestamp().strftime("%Y-%m")))
}

fn config_map(name: &str, namespace: &str, role: Role, key: &str, bytes: Vec<u8>) -> ConfigMap {
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(name.into()),
            namespace: Some(namespace.into()),
            labels: Some(BTreeMap::from([(LABEL.into(), role.name().into())])),
            ..ObjectMeta::default()
        },
        data: Some([(FORMAT_KEY.into(), FORMAT.to_string())].into()),
        binary_data: Some([(key.into(), ByteString(bytes))].into()),
        immutable: None,
    }
}

/// The first 16 digits of the SHA-256 of some bytes.
pub(crate) fn checksum(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().take(8).map(|it| format!("{it:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_labels_for_a_time_find_every_page_within_a_day_of_it() {
        let (mut rng, hour) = (fastrand::Rng::with_seed(1), |it: i64| Millis(it * 3_600_000));
        for _ in 0..300 {
            let (from, length) = (rng.i64(0..2000), rng.choice([1, 24, 47, 744]).unwrap());
            let labels: Vec<_> = labels_for(hour(from)..hour(from + length)).collect();
            for start in [from - 24, from + length / 2, from + length + 23] {
                let page = Page { time: hour(start)..hour(start + 1), ..Page::default() };
                let own = page.to_object("").metadata.labels.unwrap();
                assert!(labels.iter().any(|it| own.contains_key(it)), "{from} {length} {start}");
            }
        }
        let march: Vec<_> = labels_for(hour(59 * 24)..hour(90 * 24)).collect();
        assert_eq!(march, ["ledger.quotum.dev/1970-03"]);
    }
}
