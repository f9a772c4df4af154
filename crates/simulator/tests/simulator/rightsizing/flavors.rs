//! History stays with the flavor that it is about, whatever the amounts and the order of the names.

use quotum_answers::{RightsizeQuestion, rightsize};

use super::*;

fn with_flavors(flavors: &[(&str, i64)]) -> Doc {
    let each = flavors.iter().map(
        |(name, gpus)| json!({"name": name, "resources": [{"name": GPU, "nominalQuota": gpus}]}),
    );
    let group = json!({"coveredResources": [GPU], "flavors": each.collect::<Vec<_>>()});
    enabled(short(queue("r", 0))).spec(json!({"resourceGroups": [group]}))
}

fn cluster(docs: impl IntoIterator<Item = Doc>) -> Cluster {
    let flavors = ["a100", "l40s", "sxm"].map(|it| kueue("ResourceFlavor", it, json!({})));
    Cluster::new(flavors.into_iter().chain([for_queue()]).chain(docs))
}

fn revert(cluster: &Cluster) -> String {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": cluster.objects()}).to_string();
    let scenario = quotum_input::load_text(&[("dump.json", &list)], &[]).scenario;
    let text =
        rightsize(scenario, &RightsizeQuestion::default()).expect("it runs").reversal.to_string();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn removing_an_idle_flavor_leaves_a_busy_one_its_peak() {
    for idle in ["a100", "l40s"] {
        let mut cluster = cluster([
            with_flavors(&[("h100", 16), (idle, 16)]),
            job("first", "r", 16).at(4 * HOUR).runs_for(HOUR),
            with_flavors(&[("h100", 16)]).at(7 * HOUR),
            job("next", "r", 16).at(13 * HOUR),
        ]);
        assert_eq!(cluster.at(13 * HOUR).running(), ["next"], "{idle}");
    }
}

#[test]
fn a_revert_raises_the_flavor_that_was_cut_and_no_other() {
    let mut cluster = cluster([
        with_flavors(&[("h100", 64)]),
        job("steady", "r", 8),
        with_flavors(&[("h100", 10), ("a100", 10)]).at(13 * HOUR),
    ]);
    let shown = revert(cluster.at(14 * HOUR));
    assert!(
        shown.contains("TO ClusterQueue r requests.nvidia.com/gpu@h100 10 64 Nothing"),
        "{shown}"
    );
}

#[test]
fn a_flavor_that_was_cut_and_removed_is_not_called_reverted_and_may_come_back() {
    let mut cluster = cluster([
        with_flavors(&[("h100", 64)]),
        job("steady", "r", 8).runs_for(12 * HOUR + 1),
        with_flavors(&[("sxm", 10)]).at(13 * HOUR),
        with_flavors(&[("h100", 10)]).at(15 * HOUR),
    ]);
    assert_eq!(reasons(cluster.at(14 * HOUR)), "Observing NotNeeded Removed");
    assert_eq!(
        revert(&cluster),
        "ClusterQueue r no longer has requests.nvidia.com/gpu@h100, which was 64 before a cut. It is not restored."
    );
    assert!(revert(cluster.at(15 * HOUR)).contains("requests.nvidia.com/gpu 10 64"));
}

#[test]
fn a_flavor_that_takes_the_place_of_another_is_observed_for_a_whole_window() {
    let mut cluster =
        cluster([with_flavors(&[("a100", 16)]), with_flavors(&[("h100", 16)]).at(9 * HOUR)]);
    assert_eq!(reasons(cluster.at(18 * HOUR)), "Observing NotNeeded NeverRightsized");
    assert_eq!(nominal(&cluster, "r"), "h100=16");
}

#[test]
fn a_floor_that_names_a_flavor_holds_when_that_is_the_only_one() {
    let floor = json!({"quotum": {"rightsizing": {"floor": {"nvidia.com/gpu@h100": 6}}}});
    let mut cluster = cluster([with_flavors(&[("h100", 16)]), configuration(floor)]);
    assert_eq!(nominal(cluster.at(12 * HOUR), "r"), "h100=6");
}
