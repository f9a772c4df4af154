//! Which files the paths of manifests stand for: those that are named, those in folders, and those of kustomizations.

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use quotum_api::kueue::names::GROUP;
use quotum_api::kueue::names::labels::QUEUE_NAME;

use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::files::{self, STANDARD_INPUT};
use crate::kustomize::{self, Kustomizations, is_kustomization, kustomization_in};
use crate::manifests::may_be_of_interest;
use crate::source::Source;
use crate::yaml::Tree;

/// The files of some paths, each read once.
#[derive(Default)]
pub(crate) struct Listing {
    entries: Vec<Entry>,
    kustomizations: Kustomizations,
    seen: HashSet<PathBuf>,
}

enum Entry {
    Named(Source),
    Found(Source),
    /// The kustomizations of one path that no other uses.
    Overlays(Vec<PathBuf>),
}

/// Something that documents are read from.
pub(crate) enum Input<'a> {
    /// A file that was named, all of whose documents must be objects.
    Named(&'a Source),
    /// A file of a folder, which may be some other program's.
    Found(&'a Source),
    /// An object that a kustomization gave.
    Built(Tree<'a>),
}

impl Listing {
    pub fn of(sources: impl IntoIterator<Item = Source>) -> Self {
        Self { entries: sources.into_iter().map(Entry::Named).collect(), ..Self::default() }
    }

    pub fn add(&mut self, paths: &[PathBuf], diagnostics: &mut Diagnostics) {
        for path in paths {
            if path != STANDARD_INPUT && path.is_dir() {
                self.add_folder(path, diagnostics);
            } else if is_kustomization(path) && path.is_file() {
                self.add_overlays(std::slice::from_ref(path), diagnostics);
            } else if self.seen.insert(real(path)) {
                self.entries.extend(files::read(path, diagnostics).map(Entry::Named));
            }
        }
    }

    /// Sets the namespace of the objects that name none.
    pub fn set_namespace(&mut self, namespace: &str) {
        let own = self.entries.iter_mut().filter_map(|entry| match entry {
            Entry::Named(source) | Entry::Found(source) => Some(source),
            Entry::Overlays(_) => None,
        });
        own.chain(self.kustomizations.sources_mut()).for_each(|it| it.namespace = namespace.into());
    }

    pub fn inputs(&self, diagnostics: &mut Diagnostics) -> Vec<Input<'_>> {
        let mut inputs = Vec::new();
        for entry in &self.entries {
            match entry {
                Entry::Named(source) => inputs.push(Input::Named(source)),
                Entry::Found(source) => inputs.push(Input::Found(source)),
                Entry::Overlays(files) => {
                    let objects = kustomize::build(&self.kustomizations, files, diagnostics);
                    inputs.extend(objects.into_iter().map(|it| Input::Built(it.into_tree())));
                }
            }
        }
        inputs
    }

    fn add_folder(&mut self, folder: &Path, diagnostics: &mut Diagnostics) {
        let all = files::manifests_under(folder, diagnostics);
        let found: Vec<_> = all.iter().filter(|it| is_kustomization(it)).cloned().collect();
        let own = kustomization_in(folder);
        self.add_overlays(if own.is_some() { own.as_slice() } else { &found }, diagnostics);

        let kustomized: BTreeSet<_> = found.iter().filter_map(|it| it.parent()).collect();
        for path in &all {
            if self.kustomizations.uses(path) || self.seen.contains(&real(path)) {
                continue;
            }
            let nearest = path.ancestors().find(|it| kustomized.contains(it));
            let is_applied =
                |it: &Path| kustomization_in(it).is_some_and(|it| self.kustomizations.uses(&it));
            match nearest {
                Some(_) if is_kustomization(path) => warn_of_unused(path, diagnostics),
                Some(nearest) if is_applied(nearest) => warn_if_unlisted(path, diagnostics),
                Some(_) => {}
                None => self.add_found(path, diagnostics),
            }
        }
    }

    fn add_overlays(&mut self, files: &[PathBuf], diagnostics: &mut Diagnostics) {
        let mut overlays = self.kustomizations.read(files, diagnostics);
        overlays.retain(|it| self.seen.insert(it.clone()));
        self.entries.push(Entry::Overlays(overlays));
    }

    fn add_found(&mut self, path: &Path, diagnostics: &mut Diagnostics) {
        let Some(source) = files::read_if(path, may_be_of_interest, diagnostics) else { return };
        self.seen.insert(real(path));
        match chart_of(path).zip(source.text.find("{{")) {
            None => self.entries.push(Entry::Found(source)),
            Some((chart, offset))
                if source.text.contains(GROUP) && self.seen.insert(chart.join("templates")) =>
            {
                let chart = chart.display();
                let warning = Diagnostic::warning("the templates of this Helm chart are left out");
                let hint = format!("render it: helm template {chart} | quotum check -");
                diagnostics.push(warning.at(source.at(offset..offset + 2)).hint(hint));
                diagnostics
                    .caveat(format!("The templates of the Helm chart in {chart} are left out"));
            }
            Some(_) => {}
        }
    }
}

/// A hash that changes when a manifest under these paths, or one that their kustomizations use, is added, removed or
/// written to.
pub fn fingerprint(paths: &[PathBuf]) -> u64 {
    let unsaid = &mut Diagnostics::default();
    let mut all = Vec::new();
    for path in paths {
        match path.is_dir() {
            true => all.extend(files::manifests_under(path, unsaid)),
            false => all.push(path.clone()),
        }
    }
    let found: Vec<_> = all.iter().filter(|it| is_kustomization(it)).cloned().collect();
    let mut kustomizations = Kustomizations::default();
    kustomizations.read(&found, unsaid);
    let mut hasher = DefaultHasher::new();
    for file in all.iter().chain(kustomizations.paths()) {
        let stamp = file.metadata().map(|it| (it.len(), it.modified().ok()));
        (file, stamp.ok()).hash(&mut hasher);
    }
    hasher.finish()
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// The Helm chart that has this file among its templates.
fn chart_of(path: &Path) -> Option<&Path> {
    let templates = path.ancestors().filter(|it| it.ends_with("templates"));
    templates.filter_map(Path::parent).find(|it| it.join("Chart.yaml").is_file())
}

fn warn_of_unused(kustomization: &Path, diagnostics: &mut Diagnostics) {
    let path = kustomization.display();
    let warning = Diagnostic::warning(format!(
        "{path} is not applied, since the kustomization above it does not use it"
    ));
    diagnostics
        .push(warning.hint("list its folder under `resources`, or give that folder as the path"));
    diagnostics.caveat(format!("The kustomization {path} is not applied"));
}

/// Warns of a file about queues that lies beside a kustomization which does not list it, since that is easily
/// forgotten.
fn warn_if_unlisted(path: &Path, diagnostics: &mut Diagnostics) {
    let Some(source) = files::read(path, &mut Diagnostics::default()) else { return };
    let marks = [&format!("{GROUP}/v1"), QUEUE_NAME];
    let Some(offset) = marks.iter().find_map(|it| source.text.find(it)) else { return };
    let warning = Diagnostic::warning("no kustomization lists this file, so it is left out");
    let hint = "list it under `resources`, or give it as a path of its own";
    diagnostics.push(warning.at(source.at(offset..offset + GROUP.len())).hint(hint));
    diagnostics
        .caveat(format!("The file {} is left out, since no kustomization lists it", source.name));
}
