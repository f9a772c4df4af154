//! The generated templates of the Helm chart, and the tests that they are up to date.
//!
//! The templates are made from the output of `Installation::manifests`, so they do not depend on
//! how the roles are built. `crates/quotum/tests/cluster/chart.rs` renders them with Helm.

mod kinds;
mod manifests;
mod rbac;
mod yaml;

use std::path::Path;
use std::{env, fs};

const REWRITE: &str = "QUOTUM_REWRITE=1 cargo test --workspace --test chart";

fn assert_up_to_date(name: &str, template: &str) {
    let file =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../charts/quotum/templates").join(name);
    let expected = format!(
        "{{{{/* Generated from crates/install. To rewrite it: {REWRITE} */}}}}\n{template}"
    );
    if env::var_os("QUOTUM_REWRITE").is_some_and(|it| it == "1") {
        fs::write(&file, &expected).expect("a writable chart");
    }
    assert!(
        fs::read_to_string(&file).is_ok_and(|found| found == expected),
        "charts/quotum/templates/{name} is out of date. To rewrite it, run:\n\n    {REWRITE}\n"
    );
}

#[test]
fn the_roles_are_up_to_date() {
    assert_up_to_date("rbac.yaml", &rbac::template());
}

#[test]
fn the_job_kinds_are_up_to_date() {
    assert_up_to_date("_kinds.tpl", &kinds::template());
}
