//! Format 1, which every later release has to read.

use std::io::Write;

use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use quotum_ledger::{Records, Totals, Unread};
use serde_json::{Value, json};

use crate::cluster::with;

const DAY: i64 = 86_400_000;
const MARCH: i64 = 1_772_323_200_000;

fn packed(value: &Value) -> ByteString {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(value.to_string().as_bytes()).expect("memory");
    ByteString(encoder.finish().expect("memory"))
}

fn config_map(name: &str, role: &str, values: Value) -> ConfigMap {
    let metadata = json!({"name": name, "labels": {"quotum.dev/ledger": role}});
    serde_json::from_value(
        json!({"metadata": metadata, "data": {"format": "1"}, "binaryData": values}),
    )
    .expect("a ConfigMap")
}

fn page(day: i64) -> Value {
    let from = MARCH + day * DAY;
    let rows = json!({
        "period": [from], "queue": ["q"], "cohort": ["all"], "ancestors": ["lab root"], "namespace": ["team"], "user": ["ana"], "flavor": ["h100"],
        "model": ["H100"], "labels": {"centre": ["4711"]}, "held": [7_200_000], "borrowed": [1_800_000], "lost": [3_600_000],
        "newJobs": [2], "continuedJobs": [1],
    });
    json!({
        "from": from, "to": from + DAY, "part": 1, "parts": 1, "hardware": {"H100": {"total": 8 * DAY, "unobserved": 5}},
        "gaps": [[from, from + 1000]], "rows": rows, "otherJobs": [[0, [[from + 1, ["model"]]]]],
    })
}

#[test]
fn a_head_and_a_page_in_format_1_are_read_whole() {
    let account = json!({"queue": "q", "cohort": "all", "namespace": "team", "user": "ana", "flavor": "h100", "model": "H100", "labels": {}});
    let job = json!({"id": 7, "run": 1000, "evicted": null, "over": false, "lastHeld": [[0, MARCH + DAY]], "stretches": [[MARCH, 0, MARCH, MARCH + DAY, 1_800_000, 0]], "pods": [[13, 0, 1000, 500_000, null]]});
    let state = json!({
        "since": MARCH, "timeZone": "Europe/Berlin", "previous": MARCH + DAY, "open": page(2), "unfiled": [page(1)],
        "accounts": [account], "jobs": [job], "recent": [12],
        "shares": [{"queue": "q", "flavor": "h100", "since": [[MARCH, 250_000]]}],
    });
    let spent = json!({"queue": "q", "cohort": "all", "ancestors": "lab root", "flavor": "h100", "model": "H100", "time": [1, 2, 3, 4]});
    let totals = json!({"until": "2026-03-04T00:00:00Z", "since": "2026-03-01T00:00:00Z", "gapSeconds": [0, 1, 2, 3], "spent": [spent]});
    let head = config_map(
        "quotum-ledger",
        "head",
        json!({"state.json.gz": packed(&state), "totals.json.gz": packed(&totals)}),
    );
    let records = Records::read([
        &head,
        &config_map("first", "page", json!({"page.json.gz": packed(&page(0))})),
    ]);

    let span = records.span().unwrap();
    assert_eq!(
        (span.start.0, span.end.0, records.gaps_in(&span).len()),
        (MARCH, MARCH + 3 * DAY, 3)
    );
    let row = records.rows_in(&span).next().unwrap();
    assert_eq!(
        (
            row.used.owned().hours(),
            &*row.account.labels["centre"],
            [vec![], vec!["model".into()]].map(|by| row.jobs_from(span.start, &by))
        ),
        (0.5, "4711", [3, 4])
    );
    assert_eq!(records.zone().unwrap().iana_name(), Some("Europe/Berlin"));
    assert_eq!(&*row.account.ancestors, "lab root");
    let state = records.head.unwrap();
    assert_eq!(state.checkpoint.at_risk().next().unwrap().2.hours(), 0.5);
    assert_eq!(state.shares.len(), 1);
    assert_eq!((state.running[0].id, state.running[0].holding.gpus.to_f64()), (13, 0.5));
    assert_eq!(json!(Totals::read(&head).unwrap()), totals);
}

#[test]
fn a_page_that_is_valid_json_and_impossible_is_damaged() {
    for patch in [
        json!({"rows": {"user": []}}),
        json!({"rows": {"ancestors": []}}),
        json!({"rows": {"labels": {"centre": []}}}),
        json!({"otherJobs": [[9, []]]}),
        json!({"part": 2}),
        json!({"to": 0}),
        json!({"to": i64::MAX}),
    ] {
        let object = config_map(
            "first",
            "page",
            json!({"page.json.gz": packed(&with(page(0), patch.clone()))}),
        );
        assert!(
            matches!(Records::read([&object]).unread.get("first"), Some(Unread::Damaged(_))),
            "{patch}"
        );
    }
}
