//! Loads input as the command line does, and checks what is read and what is said about it.

mod configuration;
mod files;
mod folders;
mod grants;
mod kustomize;
mod left_out;
mod log_files;
mod log_times;
mod logs;
mod manifests;
mod policies;
mod sacct;
mod swf;
mod syntax;
mod traces;

use std::fs;
use std::path::PathBuf;

use quotum_input::{Loaded, Scenario, load_text};
use tempfile::TempDir;

const QUEUES: &str = "\
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research}
spec: {namespaceSelector: {}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: training, namespace: vision}
spec: {clusterQueue: research}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: urgent}
value: 100
";

fn manifests(text: &str) -> Loaded {
    load_text(&[("in.yaml", text)], &[])
}

/// A temporary folder of files, each given as its path and its text.
struct Folder(TempDir);

impl Folder {
    fn of(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().expect("a folder"));
        files.iter().for_each(|(path, text)| folder.write(path, text));
        folder
    }

    fn write(&self, path: &str, text: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.with_file_name("")).expect("a folder");
        fs::write(path, text).expect("a file");
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn load(&self, path: &str) -> Loaded {
        quotum_input::load(&[self.path(path)], &[])
    }

    /// The messages and the caveats about a path, with paths from this folder on.
    fn said(&self, path: &str) -> String {
        said(&self.load(path)).replace(&self.path("").display().to_string(), "")
    }
}

/// The messages without their excerpts, and then the caveats.
fn said(loaded: &Loaded) -> String {
    let caveats = loaded.scenario.caveats.iter().map(|it| format!("\ncaveat: {it}"));
    brief(loaded) + &caveats.collect::<String>()
}

/// The scenario of input that must give no message at all.
#[track_caller]
fn clean(loaded: Loaded) -> Scenario {
    assert_eq!(loaded.diagnostics.render(false), "");
    assert_eq!(loaded.scenario.caveats, [""; 0]);
    loaded.scenario
}

/// The messages without their excerpts.
fn brief(loaded: &Loaded) -> String {
    let rendered = loaded.diagnostics.render(false);
    let is_gutter = |character: char| character == ' ' || character.is_ascii_digit();
    let is_excerpt = |line: &&str| line.trim_start_matches(is_gutter).starts_with('|');
    let lines: Vec<_> =
        rendered.lines().filter(|line| !line.is_empty() && !is_excerpt(line)).collect();
    lines.join("\n")
}

fn names(scenario: &Scenario) -> Vec<&str> {
    scenario
        .manifests
        .iter()
        .filter_map(|manifest| manifest.value["metadata"]["name"].as_str())
        .collect()
}

fn namespace(name: &str) -> String {
    format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: {name}}}\n")
}
