//! Watches that fail and clocks that jump, with the part driven as the controller drives it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use quotum_api::config::Configuration;
use quotum_api::{Kind, Object};
use quotum_reconcile::{Change, Driver, Key, Name, Outcome};

use super::*;

const START: Timestamp = Timestamp::constant(1_767_225_600, 0);

/// An API server of one quota, and a controller that may not hear of every kind.
struct Shell {
    driver: Box<Driver>,
    objects: BTreeMap<Key, Value>,
    unheard: Option<Kind>,
    now: Timestamp,
    version: u64,
    events: Vec<String>,
}

fn time(second: i64) -> Timestamp {
    START + SignedDuration::from_secs(second)
}

impl Shell {
    fn new(quota: Doc) -> Self {
        let driver = quotum_usage::RightsizingReconciler::driver(&Configuration::default(), START);
        let (objects, events) = Default::default();
        let mut shell = Self { driver, objects, unheard: None, now: START, version: 0, events };
        shell.apply(descriptor()).apply(enabled(quota));
        shell
    }

    fn apply(&mut self, Doc(mut object): Doc) -> &mut Self {
        let kind = Kind::ALL.into_iter().find(|it| object["kind"] == it.name()).expect("a kind");
        let name = object["metadata"]["name"].as_str().expect("a name").to_owned();
        let namespace = if kind == Kind::ConfigMap { "kueue-system" } else { "default" };
        self.version += 1;
        let meta = json!({"namespace": namespace, "uid": name, "resourceVersion": self.version.to_string()});
        json_patch::merge(&mut object["metadata"], &meta);
        if self.unheard != Some(kind) {
            self.driver.observe(&Object::decode(kind, &object).expect("an object"), None);
        }
        self.objects.insert(Name::new(namespace, &name).key(kind), object);
        self
    }

    fn settle(&mut self) {
        self.driver.lead();
        while let Some(write) =
            self.driver.next_write().or_else(|| self.driver.next_report(Timestamp::MAX))
        {
            let mut object = self.objects.get(&write.target).cloned().unwrap_or_default();
            let version = object["metadata"]["resourceVersion"].as_str().unwrap_or_default();
            self.driver.settle(&write.target, write.ticket, &Outcome::Superseded);
            if version != write.resource_version {
                continue;
            }
            self.events.extend(write.events.into_iter().map(|it| it.reason));
            match write.change {
                Change::Create(patch) | Change::Patch(patch) => {
                    json_patch::merge(&mut object, &patch);
                }
                Change::Operations(all) | Change::StatusOperations(all) => {
                    let patch: json_patch::Patch =
                        serde_json::from_value(all.into()).expect("a patch");
                    json_patch::patch(&mut object, &patch).expect("it applies");
                }
                Change::Delete => {
                    self.objects.remove(&write.target);
                    self.driver.forget(&write.target);
                    continue;
                }
                other => panic!("unexpected: {other:?}"),
            }
            self.apply(Doc(object));
        }
    }

    /// Time passes with every alarm on time.
    fn at(&mut self, second: i64) -> &mut Self {
        self.settle();
        while let Some(alarm) = self.driver.wake_at().filter(|it| *it < time(second)) {
            self.driver.advance(alarm);
            self.settle();
        }
        self.jump_to(second)
    }

    fn jump_to(&mut self, second: i64) -> &mut Self {
        self.now = time(second);
        self.driver.advance(self.now);
        self.settle();
        self
    }

    fn list(&mut self, kind: Kind) {
        for (_, object) in self.objects.iter().filter(|(key, _)| key.kind == kind) {
            self.driver.observe(&Object::decode(kind, object).expect("an object"), None);
        }
    }

    fn lose(&mut self, kind: Kind, last_heard: i64) -> &mut Self {
        self.unheard = Some(kind);
        self.driver.lose_watch(kind, time(last_heard));
        self
    }

    fn regain(&mut self) -> &mut Self {
        let kind = self.unheard.take().expect("a lost watch");
        self.list(kind);
        self.driver.regain_watch(kind);
        self
    }

    /// A new controller, which finds no object of the kind that is `unheard`.
    fn restart_at(&mut self, second: i64, unheard: Option<Kind>) -> &mut Self {
        (self.driver, self.unheard) = (
            quotum_usage::RightsizingReconciler::driver(&Configuration::default(), time(second)),
            unheard,
        );
        for kind in [Kind::ResourceQuotaDescriptor, Kind::ConfigMap, Kind::ResourceQuota] {
            if unheard != Some(kind) {
                self.list(kind);
            }
        }
        self.jump_to(second)
    }

    fn get(&self, kind: Kind) -> &Value {
        self.objects.iter().find(|(key, _)| key.kind == kind).map_or(&Value::Null, |it| it.1)
    }

    fn hard(&self) -> &Value {
        &self.get(Kind::ResourceQuota)["spec"]["hard"][CPU]
    }

    fn status(&self) -> &Value {
        &self.get(Kind::ResourceQuotaDescriptor)["status"]
    }

    fn reason(&self, type_: &str) -> &Value {
        &condition(self.get(Kind::ResourceQuotaDescriptor), type_)["reason"]
    }
}

const NEEDED: [Kind; 4] =
    [Kind::ResourceQuota, Kind::LocalQueue, Kind::ConfigMap, Kind::ResourceQuotaDescriptor];

#[test]
fn time_without_a_watch_is_a_gap_from_when_it_was_last_heard() {
    for kind in NEEDED {
        let mut shell = Shell::new(quota(10));
        shell.at(3 * HOUR).lose(kind, 2 * HOUR).at(7 * HOUR).regain().at(10 * HOUR);
        let message =
            &condition(shell.get(Kind::ResourceQuotaDescriptor), "OutOfPolicy")["message"];
        assert!(message.as_str().is_some_and(|it| it.starts_with("50% of")), "{kind}: {message}");
        assert_eq!(shell.at(18 * HOUR).hard(), "100", "{kind}");
        assert_eq!(shell.at(20 * HOUR).hard(), "20", "{kind}");
    }
}

#[test]
fn nothing_is_announced_or_cut_while_a_watch_is_down_however_briefly() {
    for kind in NEEDED {
        let mut shell = Shell::new(quota(10));
        shell.at(10 * HOUR - 60).lose(kind, 10 * HOUR - 60).at(10 * HOUR + 60);
        assert!(shell.events.is_empty(), "{kind}: {:?}", shell.events);
        shell.regain().at(12 * HOUR).lose(kind, 12 * HOUR).at(12 * HOUR + 120);
        assert_eq!(shell.hard(), "100", "{kind}");
        assert_eq!(
            [shell.reason("OutOfPolicy"), shell.reason("RightsizeScheduled")],
            ["WatchDown", "Postponed"]
        );
        assert_eq!(shell.regain().at(12 * HOUR + 120).hard(), "20", "{kind}");
    }
}

#[test]
fn an_announcement_from_after_the_watch_was_last_heard_is_taken_back() {
    let mut shell = Shell::new(quota(10));
    assert_eq!(shell.at(10 * HOUR + 30).reason("RightsizeScheduled"), "Scheduled");
    shell.lose(Kind::ResourceQuota, 10 * HOUR - 30).at(10 * HOUR + 30);
    assert!(shell.status()["scheduledRightsizeDate"].is_null());
}

#[test]
fn the_watch_of_another_kind_of_quota_makes_no_gap() {
    let mut shell = Shell::new(quota(10));
    assert_eq!(shell.lose(Kind::GpuResourceQuota, 0).at(12 * HOUR).hard(), "20");
}

#[test]
fn a_404_or_an_empty_list_loses_neither_the_history_nor_what_a_revert_restores() {
    for (kind, is_at_start) in NEEDED.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let mut shell = Shell::new(quota(10));
        assert_eq!(shell.at(13 * HOUR).hard(), "20");
        if is_at_start {
            shell.restart_at(13 * HOUR, Some(kind));
        } else {
            shell.unheard = Some(kind);
            shell.driver.forget_all_but(kind, |_| false);
        }
        assert_eq!(shell.at(16 * HOUR).status()["preRightsizeQuota"][CPU], "100", "{kind}");
        shell.regain().at(16 * HOUR);
        assert_eq!(shell.reason("Rightsized"), "Rightsized", "{kind}");
        let start = shell.status()["observationWindowStart"].as_str().expect("a window");
        assert!(start <= "2026-01-01T06:00:00Z", "{kind}: {start}");
    }
}

#[test]
fn the_history_of_a_quota_that_went_unseen_goes_once_a_working_list_has_lacked_it_for_an_hour() {
    let mut shell = Shell::new(quota(10));
    shell.at(HOUR).objects.retain(|key, _| key.kind != Kind::ResourceQuota);
    shell.apply(quota(1).with(json!({"metadata": {"name": "other"}}))).restart_at(HOUR, None);
    shell.lose(Kind::ResourceQuota, HOUR).at(5 * HOUR).regain();
    assert!(!shell.at(6 * HOUR - 1).get(Kind::ConfigMap).is_null());
    assert!(shell.at(6 * HOUR).get(Kind::ConfigMap).is_null());
}

#[test]
fn a_clock_that_jumps_ahead_skips_none_of_the_grace_period() {
    // The jump is too small a part of this window to count against it.
    let mut shell = Shell::new(quota(10).annotated("quotum.dev/observation-window", "100h"));
    assert_eq!(shell.at(100 * HOUR).reason("RightsizeScheduled"), "Scheduled");
    assert_eq!(shell.jump_to(103 * HOUR).at(104 * HOUR + 53 * 60).hard(), "100");
    assert_eq!(shell.at(105 * HOUR).hard(), "20");
}

#[test]
fn a_history_that_was_saved_by_a_clock_far_ahead_is_whole_when_the_clock_is_right_again() {
    let mut shell = Shell::new(quota(10));
    shell.at(4 * HOUR).apply(enabled(quota(30))).at(5 * HOUR).apply(enabled(quota(10)));
    shell.at(10 * HOUR).jump_to(1000 * HOUR).at(1000 * HOUR + 4);
    assert_eq!(shell.hard(), "100");
    shell.restart_at(10 * HOUR + 4, None);
    assert_eq!(
        [shell.reason("OutOfPolicy"), &shell.status()["maxUsedQuota"][CPU]],
        ["BelowTarget", "30"]
    );
    assert_eq!(shell.at(12 * HOUR - 1).hard(), "100");
    assert_eq!(shell.at(12 * HOUR + 4).hard(), "60");
}
