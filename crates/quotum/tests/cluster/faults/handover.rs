//! Replicas that cannot do their work say so, and leave it to one that can.

use anyhow::Result;
use quotum_cluster::{Fault, Options, Proxy, Request, Rule, wait_for};
use serde_json::json;

use super::*;
use crate::fixture::{Fixture, NAMESPACE, Replica};
use crate::service::get;

const ADMISSION_LEASE: &str = "c1f6bfd2.kueue.x-k8s.io";
const OWN_LEASE: &str = "quotum";

struct Member<'a> {
    fixture: &'a Fixture,
    name: &'static str,
    proxy: Proxy,
    replica: Replica,
}

impl<'a> Member<'a> {
    fn start(fixture: &'a Fixture, name: &'static str) -> Result<Self> {
        let proxy = fixture.proxy()?;
        let replica = fixture.start_replica_behind(&proxy, &[("POD_NAME", name)])?;
        Ok(Self { fixture, name, proxy, replica })
    }

    fn forbid_reading(&self, resource: &'static str) -> Rule {
        let rule = self.proxy.inject(Fault::Status(403), move |it| it.reads(resource));
        self.proxy.cut(|it| it.reads(resource));
        rule
    }

    fn expect_probe(&self, path: &str, status: u16, text: &str) -> Result<()> {
        wait_for(&format!("{path} of {} to say {text}", self.name), PATIENCE, || {
            let answer = get(self.replica.ports.health, path)?;
            Ok(answer.0 == status && answer.1.contains(text))
        })
    }

    fn expect_to_hold(&self, lease: &str) -> Result<()> {
        wait_for(&format!("{} to hold {lease}", self.name), PATIENCE, || {
            Ok(holder(self.fixture, lease)?.starts_with(self.name))
        })
    }
}

fn holder(fixture: &Fixture, lease: &str) -> Result<String> {
    fixture.kubectl(&["get", "lease", lease, "-n", NAMESPACE, "-ojsonpath={.spec.holderIdentity}"])
}

#[test]
fn a_leader_that_cannot_work_says_so_and_hands_over() -> Result<()> {
    let election = json!({"leaseDuration": "8s", "renewDeadline": "6s", "retryPeriod": "1s"});
    let fixture = Fixture::install(Options::default(), json!({"leaderElection": election}))?;
    let (first, second) = (Member::start(&fixture, "first")?, Member::start(&fixture, "second")?);
    add_queue(&fixture, "main")?;
    first.expect_to_hold(ADMISSION_LEASE)?;
    first.expect_to_hold(OWN_LEASE)?;

    // The leader cannot read a kind of admission's, nor one of a part's.
    let unreadable = ["runtimeclasses", "sgpuinventories"];
    // A part that could never read its kind counts as turned off, and not as faulty.
    wait_for("the fleet's watch", PATIENCE, || {
        Ok(!first.proxy.requests(|it| it.reads(unreadable[1]) && it.is_watch()).is_empty())
    })?;
    let first_faults = unreadable.map(|it| first.forbid_reading(it));
    let cause = "admission cannot read runtimeclasses.node.k8s.io: injected 403";
    first.expect_probe("/readyz", 503, cause)?;
    first.expect_probe("/readyz", 503, "the fleet cannot read sgpuinventories")?;
    first.replica.wait_for_log(cause, 1)?;
    second.expect_to_hold(ADMISSION_LEASE)?;
    second.expect_to_hold(OWN_LEASE)?;
    first.expect_probe("/readyz/webhooks", 503, cause)?;
    run_job(&fixture, "after-reads", "main")?;

    // Both have the same faults. Nobody admits, but the other parts and the webhooks go on.
    let second_faults = unreadable.map(|it| second.forbid_reading(it));
    let vacancy =
        |lease| wait_for("a vacancy", PATIENCE, || Ok(holder(&fixture, lease)?.is_empty()));
    vacancy(ADMISSION_LEASE)?;
    second.replica.wait_for_log("giving up the Lease", 2)?;
    let terms = || {
        [&first, &second].map(|it| it.replica.process.log().matches("holding the Lease").count())
    };
    wait_for("quotum's Lease to be taken again", PATIENCE, || {
        Ok(terms().iter().sum::<usize>() > 4)
    })?;
    assert_ne!(holder(&fixture, OWN_LEASE)?, "");
    assert_eq!(holder(&fixture, ADMISSION_LEASE)?, "");
    for member in [&first, &second] {
        member.expect_probe("/readyz", 503, cause)?;
        member.expect_probe("/readyz/webhooks", 200, "ok")?;
        member.expect_probe("/healthz", 200, "ok")?;
    }
    create(&fixture, [job("during-the-outage", "main", 1)])?;

    drop(first_faults);
    expect_start(&fixture, "during-the-outage")?;
    first.expect_to_hold(ADMISSION_LEASE)?;
    drop(second_faults);
    first.expect_probe("/readyz", 200, "ok")?;
    second.expect_probe("/readyz", 200, "ok")?;

    // The leader can renew its Lease, and write nothing else.
    let is_work = |it: &Request| it.is_write() && !it.path.contains("/leases");
    let no_writes = first.proxy.inject(Fault::Status(503), is_work);
    run_job(&fixture, "after-writes", "main")?;
    second.expect_to_hold(ADMISSION_LEASE)?;
    first.expect_probe("/readyz", 503, "admission cannot write: injected 503")?;
    drop(no_writes);
    first.expect_probe("/readyz", 200, "ok")
}
