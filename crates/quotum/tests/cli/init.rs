use insta_cmd::assert_cmd_snapshot;

use crate::Folder;

#[test]
fn the_starter_simulates_as_the_readme_shows() {
    let folder = Folder::with(&[]);
    assert_cmd_snapshot!("init", folder.quotum("init demo"));
    let summary = folder.stdout("simulate demo --trace demo/jobs.csv");
    assert!(include_str!("../../../../README.md").contains(&summary), "{summary}");
}

#[test]
fn nothing_is_overwritten() {
    assert_cmd_snapshot!(Folder::with(&[("teams.yaml", "mine")]).quotum("init ."));
}
