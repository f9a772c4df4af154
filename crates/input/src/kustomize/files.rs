//! Reads kustomizations, and the local files that they name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use super::{fields, generators};
use crate::diagnostics::Diagnostics;
use crate::files;
use crate::source::Source;
use crate::yaml::{self, Editable};

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Every file that some kustomizations lead to, by its real path.
#[derive(Default)]
pub(crate) struct Kustomizations {
    /// The files that a build reads. One that could not be read has been reported, and is `None`.
    sources: BTreeMap<PathBuf, Option<Source>>,
    /// The files that only fields which are not applied name.
    unread: BTreeSet<PathBuf>,
    /// The kustomizations that each kustomization uses.
    bases: BTreeMap<PathBuf, Vec<PathBuf>>,
    components: BTreeSet<PathBuf>,
}

/// What an entry of a kustomization stands for.
pub(super) enum Named {
    File(PathBuf),
    Kustomization(PathBuf),
    FolderWithoutKustomization,
    Remote,
    Missing,
}

pub(crate) fn is_kustomization(path: &Path) -> bool {
    NAMES.iter().any(|name| path.ends_with(name))
}

pub(crate) fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    NAMES.iter().map(|name| folder.join(name)).find(|it| it.is_file())
}

pub(super) fn resolve(kustomization: &Path, written: &str) -> Named {
    let is_remote = written.contains("://")
        || written.contains("?ref=")
        || ["git@", "git::", "github.com"].iter().any(|it| written.starts_with(it));
    match kustomization.with_file_name(written).canonicalize() {
        Ok(path) if path.is_file() => Named::File(path),
        Ok(path) if path.is_dir() => {
            kustomization_in(&path).map_or(Named::FolderWithoutKustomization, Named::Kustomization)
        }
        _ if is_remote => Named::Remote,
        _ => Named::Missing,
    }
}

impl Kustomizations {
    /// Reads kustomizations with all that they use. Returns the ones to build: those that none of the others uses.
    pub fn read(&mut self, found: &[PathBuf], diagnostics: &mut Diagnostics) -> Vec<PathBuf> {
        let found: Vec<_> = found.iter().map(|it| (real(it), it.clone())).collect();
        let mut pending: Vec<_> = found.iter().rev().cloned().collect();
        while let Some((path, shown)) = pending.pop() {
            if !self.bases.contains_key(&path) {
                let bases = self.read_one(&path, &shown, diagnostics);
                self.bases.insert(path, bases.iter().map(|it| it.0.clone()).collect());
                pending.extend(bases);
            }
        }
        let all: Vec<_> = found.into_iter().map(|it| it.0).collect();
        let used: BTreeSet<_> = all.iter().flat_map(|it| self.bases_of(it)).collect();
        // The members of a cycle are all used, and building one reports it.
        let is_overlay = |it: &&PathBuf| !used.contains(it) || self.bases_of(it).contains(it);
        let is_whole = |it: &&PathBuf| all.len() == 1 || !self.components.contains(*it);
        all.iter().filter(is_overlay).filter(is_whole).cloned().collect()
    }

    /// Whether a file is one of the kustomizations, or is named by one.
    pub fn uses(&self, path: &Path) -> bool {
        let path = real(path);
        self.sources.contains_key(&path) || self.unread.contains(&path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.keys()
    }

    pub fn sources_mut(&mut self) -> impl Iterator<Item = &mut Source> {
        self.sources.values_mut().flatten()
    }

    pub(super) fn source(&self, path: &Path) -> Option<&Source> {
        self.sources.get(path)?.as_ref()
    }

    /// The kustomizations that one uses, directly or not.
    fn bases_of<'s>(&'s self, path: &'s PathBuf) -> BTreeSet<&'s PathBuf> {
        let (mut all, mut pending) = (BTreeSet::new(), vec![path]);
        while let Some(path) = pending.pop() {
            pending.extend(self.bases.get(path).into_iter().flatten().filter(|it| all.insert(*it)));
        }
        all
    }

    /// Reads a kustomization and its files. Returns its bases, each with the path that messages show.
    fn read_one(
        &mut self,
        path: &Path,
        shown: &Path,
        diagnostics: &mut Diagnostics,
    ) -> Vec<(PathBuf, PathBuf)> {
        self.read_file(path, shown, diagnostics);
        let tree = self.source(path).and_then(|it| yaml::documents(it).next()?.ok());
        let Some(fields) = tree.as_ref().and_then(|it| it.root()).map(Editable::of) else {
            return Vec::new();
        };
        let fields = fields::normalized(fields, diagnostics);
        let is_component = fields.text_at(&["kind"]) == Some("Component");
        let [read, unread] = [read_entries(&fields), unread_entries(&fields)]
            .map(|all| all.into_iter().map(str::to_owned).collect::<Vec<_>>());
        self.components.extend(is_component.then(|| path.into()));
        for written in unread {
            if let Named::File(file) = resolve(path, &written) {
                self.unread.insert(file);
            }
        }
        let mut bases = Vec::new();
        for written in read {
            let shown = without_detours(&shown.with_file_name(&written));
            match resolve(path, &written) {
                Named::File(file) => self.read_file(&file, &shown, diagnostics),
                Named::Kustomization(file) => {
                    let shown = shown.join(file.file_name().unwrap_or_default());
                    bases.push((file, shown));
                }
                _ => {}
            }
        }
        bases
    }

    fn read_file(&mut self, path: &Path, shown: &Path, diagnostics: &mut Diagnostics) {
        self.sources.entry(path.into()).or_insert_with(|| {
            files::read(path, diagnostics)
                .map(|it| Source { name: shown.display().to_string(), ..it })
        });
    }
}

/// The entries that may name a file or a folder which a build reads.
fn read_entries<'t>(fields: &'t Editable<'_>) -> Vec<&'t str> {
    let lists = ["resources", "bases", "components", "patchesStrategicMerge", "configurations"];
    let plain = lists.into_iter().flat_map(|it| fields.list(it)).filter_map(Editable::text);
    let patches = ["patches", "patchesJson6902"].into_iter().flat_map(|it| fields.list(it));
    let generated = fields.list("configMapGenerator").iter().flat_map(generators::files_read);
    (plain.chain(patches.filter_map(|it| it.text().or_else(|| it.text_at(&["path"])))))
        .chain(generated.map(|(_, path, _)| path))
        .collect()
}

fn unread_entries<'t>(fields: &'t Editable<'_>) -> Vec<&'t str> {
    let lists = ["transformers", "generators", "validators", "crds", "replacements", "helmCharts"];
    let path = |it: &'t Editable<'_>| {
        it.text().or_else(|| it.text_at(&["path"])).or_else(|| it.text_at(&["valuesFile"]))
    };
    let generated = ["configMapGenerator", "secretGenerator"].into_iter();
    let generated = generated.flat_map(|it| fields.list(it)).flat_map(|it| it.list("files"));
    (lists.into_iter().flat_map(|it| fields.list(it)).filter_map(path))
        .chain(generated.filter_map(|it| it.text()?.rsplit('=').next()))
        .collect()
}

/// A file's real path. A kustomization that is a link keeps its own folder, from which its entries are found.
fn real(path: &Path) -> PathBuf {
    let real = match path.file_name().filter(|_| is_kustomization(path)) {
        Some(name) => path.with_file_name(".").canonicalize().map(|it| it.join(name)),
        None => path.canonicalize(),
    };
    real.unwrap_or_else(|_| path.into())
}

fn without_detours(path: &Path) -> PathBuf {
    let mut direct = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if direct.file_name().is_some() => _ = direct.pop(),
            other => direct.push(other),
        }
    }
    direct
}
