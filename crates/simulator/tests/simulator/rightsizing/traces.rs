//! Proposals for a job log, which its own replay must bear out. The window is the last 10 hours.

use jiff::SignedDuration;
use quotum_answers::{Proposals, RightsizeQuestion, rightsize};

use super::*;

fn propose(queues: &[Doc], rows: &str) -> Proposals {
    let docs = [&[kueue("ResourceFlavor", "h100", json!({}))], queues].concat();
    let items: Vec<_> = docs.into_iter().map(|it| it.0).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let trace = format!("queue,submit,duration,gpus\n{rows}");
    let scenario = quotum_input::load_text(&[("q.json", &list)], &[("jobs.csv", &trace)]).scenario;
    let window = Some(SignedDuration::from_hours(10));
    let proposals =
        rightsize(scenario, &RightsizeQuestion { window, ..Default::default() }).expect("it runs");
    assert!(
        proposals
            .view
            .waits
            .iter()
            .all(|it| it.present.mean_wait_seconds == it.proposed.mean_wait_seconds
                && it.present.finished == it.proposed.finished)
    );
    proposals
}

/// For each queue: its proposal, and the one that was rejected.
fn amounts(proposals: &Proposals) -> Vec<String> {
    let each = proposals.view.quotas.iter().map(|it| {
        let [proposal, rejected] = [&it.resources[0].proposal, &it.resources[0].rejected]
            .map(|it| it.as_deref().unwrap_or("-"));
        format!("{} {proposal} {rejected}", it.quota.name)
    });
    each.collect()
}

fn alone(name: &str, gpus: i64) -> Doc {
    queue(name, gpus).spec(json!({"cohortName": null}))
}

#[test]
fn a_harmful_proposal_is_raised_or_dropped_and_a_harmless_one_stands() {
    let rows = "raised,0,2h,16\ndropped,0,2h,60\nharmless,0,2h,2\nraised,20h,1h,4\ndropped,20h,1h,4\nharmless,20h,1h,4\n";
    let proposals = propose(&["dropped", "harmless", "raised"].map(|it| alone(it, 64)), rows);
    assert_eq!(amounts(&proposals), ["dropped 64 5", "harmless 5 -", "raised 20 5"]);
    let patched =
        proposals.cuts.iter().map(|it| &it.value["spec"]["resourceGroups"][0]["flavors"][0]);
    assert_eq!(
        patched.map(|it| &it["resources"][0]["nominalQuota"]).collect::<Vec<_>>(),
        ["5", "20"]
    );
}

#[test]
fn a_lender_is_not_cut_at_the_cost_of_its_borrower() {
    let rows = "borrower,0,2h,56\nlender,20h,1h,4\nother,20h,1h,4\n";
    let proposals = propose(&[queue("borrower", 0), queue("lender", 64), alone("other", 64)], rows);
    assert_eq!(amounts(&proposals), ["borrower 0 -", "lender 64 5", "other 5 -"]);
}
