//! QuotaGrants in files.

use quotum_api::Kind;

use crate::{Folder, QUEUES, brief, clean, manifests};

const GRANT: &str = r#"apiVersion: quotum.dev/v1alpha1
kind: QuotaGrant
metadata: {name: paper-deadline}
spec:
  clusterQueue: research
  from: {kind: Cohort, name: everyone}
  start: "2026-03-02T00:00:00Z"
  end: 2026-03-09T00:00:00Z
  resources: [{flavor: h100, name: nvidia.com/gpu, quantity: 256}]
"#;

#[test]
fn a_grant_is_read_from_a_folder() {
    let kueue = |kind, name| {
        format!(
            "---\napiVersion: kueue.x-k8s.io/v1beta2\nkind: {kind}\nmetadata: {{name: {name}}}\n"
        )
    };
    let others =
        format!("{QUEUES}{}{}", kueue("Cohort", "everyone"), kueue("ResourceFlavor", "h100"));
    let scenario = clean(Folder::of(&[("a.yaml", GRANT), ("b.yaml", &others)]).load(""));
    assert_eq!(scenario.manifests[0].kind, Kind::QuotaGrant);
}

#[test]
fn all_that_a_grant_names_should_be_declared() {
    let loaded = manifests(GRANT);
    assert_eq!((loaded.diagnostics.error_count(), loaded.diagnostics.warning_count()), (0, 3));
    for name in ["ClusterQueue `research`", "Cohort `everyone`", "ResourceFlavor `h100`"] {
        assert!(brief(&loaded).contains(&format!("there is no {name}")), "{}", brief(&loaded));
    }
}

#[test]
fn a_misspelt_kind_is_not_passed_over() {
    let said = brief(&manifests(&GRANT.replace("QuotaGrant", "QuotaGrants")));
    assert!(said.contains("did you mean `QuotaGrant`?"), "{said}");
}
