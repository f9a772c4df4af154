//! The roles of each part, with the permissions that its reconcilers' watches call for.
//!
//! No part's roles rely on another's, so that any part can be left out.

use quotum_api::Kind;
use quotum_api::config::Configuration;
use quotum_api::installed::QUOTUM;
use quotum_api::parts::Part;
use quotum_api::platform::names::ADMIN_ROLE;
use quotum_reconcile::{Objects, Verb, Watch};
use serde_json::Value;

use super::permissions::{self, Permissions};
use super::{GROUP, grants, lease_rules, rule_for, rules};
use crate::{Installation, watches};

/// A role's name, the namespace that it is limited to, if any, and its rules.
pub(super) type Role<'a> = (&'static str, Option<&'a str>, Vec<Value>);

pub(super) fn roles(part: Part, installation: &Installation) -> Vec<Role<'_>> {
    let (configuration, home) = (installation.configuration(), installation.namespace());
    let (at_home, everywhere): (Vec<_>, Vec<_>) = (watches::of(part, configuration).into_iter())
        .partition(|it| matches!(it.objects, Objects::InOwnNamespace { .. }));
    let at_home = permissions::rules(&permissions::of(&at_home));
    let with_events = |permissions: &Permissions| {
        [permissions::rules(permissions), rules(grants::EVENTS)].concat()
    };
    let all = permissions::of(&everywhere);
    match part {
        Part::Admission => {
            // Pods are watched whether or not they are queued, and own a Workload only if they are.
            let owning_pods = permissions::of([&Watch::all(Kind::Pod).writes(&[Verb::Own])]);
            let owning_pods = &owning_pods - &permissions::of([&Watch::all(Kind::Pod)]);
            let others = everywhere.iter().filter(|it| !it.kind.is_job() || it.kind == Kind::Pod);
            let election = &configuration.leader_election;
            let lease_namespace = election.resource_namespace.as_deref().unwrap_or(home);
            let lease = lease_rules(&election.resource_name);
            vec![
                (QUOTUM, None, with_events(&(&permissions::of(others) - &owning_pods))),
                ("quotum-jobs", None, job_rules(&everywhere, configuration)),
                ("quotum-admission-lease", Some(lease_namespace), lease),
                ("quotum-budgets", Some(home), at_home),
            ]
        }
        Part::GpuQuota => vec![("quotum-gpu-quota", None, with_events(&all))],
        Part::Bootstrap => {
            let binding = rule_for(&[ADMIN_ROLE], (GROUP, &["clusterroles"], &["bind"]));
            let rules = [with_events(&all), rules(grants::BOOTSTRAP), vec![binding]].concat();
            vec![("quotum-bootstrap", None, rules)]
        }
        Part::Rightsizing => vec![
            ("quotum-rightsizing", None, with_events(&all)),
            ("quotum-history", Some(home), at_home),
        ],
        Part::Ledger => {
            let jobs = configuration.job_kinds();
            let others = everywhere
                .iter()
                .filter(|it| !(matches!(it.kind, Kind::Custom(_)) && jobs.contains(&it.kind)));
            vec![
                ("quotum-ledger", None, permissions::rules(&permissions::of(others))),
                ("quotum-ledger-jobs", None, job_rules(&everywhere, configuration)),
                // Its Events are all about its ConfigMaps.
                ("quotum-ledger-writer", Some(home), [at_home, rules(grants::EVENTS)].concat()),
            ]
        }
        Part::Fleet => vec![
            ("quotum-fleet", None, with_events(&all)),
            ("quotum-node-leases", Some("kube-node-lease"), rules(grants::NODE_LEASES)),
        ],
    }
}

/// The rules for the kinds of job, which are the only ones that depend on the configuration.
fn job_rules(watches: &[Watch], configuration: &Configuration) -> Vec<Value> {
    let of_kind =
        |kind| permissions::rules(&permissions::of(watches.iter().filter(|it| it.kind == kind)));
    configuration.job_kinds().into_iter().flat_map(of_kind).collect()
}
