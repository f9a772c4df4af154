use insta_cmd::assert_cmd_snapshot;

use crate::Folder;

#[test]
fn the_starter_simulates_as_the_readme_shows() {
    let folder = Folder::with(&[]);
    assert_cmd_snapshot!("init", folder.quotum("init demo"));
    let summary = folder.stdout("simulate demo --trace demo/jobs.csv");
    let shown = include_str!("../../../../README.md").split("```text\n").nth(1).unwrap();
    let mut parts = shown.split("```").next().unwrap().split("...\n");
    assert!(parts.all(|it| summary.contains(it)), "{summary}");
}

#[test]
fn nothing_is_overwritten() {
    assert_cmd_snapshot!(Folder::with(&[("teams.yaml", "mine")]).quotum("init ."));
}

#[test]
fn the_starters_first_experiment_goes_as_it_says() {
    let teams = include_str!("../../starter/teams.yaml");
    let waits = |teams: &str| {
        let folder = Folder::with(&[
            ("teams.yaml", teams),
            ("cluster.yaml", include_str!("../../starter/cluster.yaml")),
            ("jobs.csv", include_str!("../../starter/jobs.csv")),
        ]);
        let summary = folder.stdout("simulate . --trace jobs.csv -o json");
        let summary: serde_json::Value = serde_json::from_str(&summary).unwrap();
        [&summary, &summary["queues"][1]].map(|it| it["meanWaitSeconds"].as_f64().unwrap() / 3600.0)
    };
    let [_, product_lending] = waits(teams);
    let [all, product] = waits(&teams.replace("lendingLimit: 28", "lendingLimit: 0"));
    assert!(product >= product_lending);
    assert!(teams.contains(&format!("of all jobs is {all:.0} hours")), "{all}");
}
