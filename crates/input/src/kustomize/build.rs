//! Builds one kustomization with its bases and components, in kustomize's order of steps.

use std::path::{Path, PathBuf};

use super::files::{Kustomizations, Named, resolve};
use super::names::{self, NameReference};
use super::resource::Resource;
use super::{Built, fields, generators, metadata, mistake, patches};
use crate::diagnostics::Diagnostics;
use crate::limits::{MAX_KUSTOMIZATION_DEPTH, MAX_KUSTOMIZED_VALUES};
use crate::source::{Location, Source};
use crate::yaml::{self, Editable};

/// What reading a file costs at least, so that the limit also ends a build of many empty ones.
const VALUES_PER_FILE: usize = 50;

pub(super) struct Builder<'d, 'a> {
    files: &'a Kustomizations,
    pub diagnostics: &'d mut Diagnostics,
    /// The kustomizations that are being built, from the overlay down.
    stack: Vec<PathBuf>,
    values: usize,
}

/// What the steps so far have given.
#[derive(Default)]
pub(super) struct Output<'a> {
    pub resources: Vec<Resource<'a>>,
    pub name_references: Vec<NameReference>,
    /// A remote base or a generator was left out, so a patch may be for an object that is not here.
    pub is_partial: bool,
}

impl<'d, 'a> Builder<'d, 'a> {
    pub fn new(files: &'a Kustomizations, diagnostics: &'d mut Diagnostics) -> Self {
        Self { files, diagnostics, stack: Vec::new(), values: 0 }
    }

    /// The objects of an overlay, in the order in which kubectl would apply them.
    pub fn overlay(&mut self, path: &Path) -> Built<'a, Vec<Resource<'a>>> {
        let mut output = Output::default();
        self.stack.clear();
        let fields = self.apply(path, &mut output)?;
        if fields.is_none_or(|it| it.text_at(&["sortOptions", "order"]) != Some("fifo")) {
            output.resources.sort_by_cached_key(|it| {
                // kustomize sorts what has no namespace last.
                let namespace = if it.namespace().is_empty() { "~" } else { it.namespace() };
                let (group, version) = it.group_and_version();
                format!("{group}_{version}_{}|{namespace}|{}", it.kind(), it.name())
            });
        }
        Ok(output.resources)
    }

    /// Applies a kustomization to `output`, which is empty unless it is a component. Returns its fields.
    fn apply(&mut self, path: &Path, output: &mut Output<'a>) -> Built<'a, Option<Editable<'a>>> {
        let Some(source) = self.files.source(path) else { return Ok(None) };
        let Some(fields) = self.documents(source)?.into_iter().next() else { return Ok(None) };
        // Reading the file has given the warnings.
        let fields = fields::normalized(fields, &mut Diagnostics::default());
        fields::check(&fields, self.diagnostics)?;
        self.stack.push(path.into());
        for entry in fields.list("resources").iter().chain(fields.list("bases")) {
            let mut base = Output::default();
            self.include(entry, &mut base)?;
            output.resources.append(&mut base.resources);
            output.name_references.append(&mut base.name_references);
            output.is_partial |= base.is_partial;
        }
        output.is_partial |=
            ["generators", "helmCharts"].iter().any(|it| !fields.list(it).is_empty());
        for entry in fields.list("configurations") {
            for document in self.file(entry, entry.text())? {
                output.name_references.extend(names::references_in(&document, self.diagnostics));
            }
        }
        for generator in fields.list("configMapGenerator") {
            generators::generate(self, generator, output)?;
        }
        for entry in fields.list("components") {
            self.include(entry, output)?;
        }
        for entry in fields.list("patchesStrategicMerge").iter().chain(fields.list("patches")) {
            patches::apply(self, entry, output)?;
        }
        names::rename(&fields, &mut output.resources);
        metadata::add_labels_and_annotations(self, &fields, &mut output.resources)?;
        for entry in fields.list("patchesJson6902") {
            patches::apply(self, entry, output)?;
        }
        metadata::set_replicas(&fields, &mut output.resources)?;
        names::follow_renames(output);
        self.stack.pop();
        Ok(Some(fields))
    }

    /// Adds an entry of `resources` or `components`.
    fn include(&mut self, entry: &Editable<'a>, output: &mut Output<'a>) -> Built<'a, ()> {
        let written = entry.text().unwrap_or_default();
        match self.resolve(entry.text()) {
            Named::Kustomization(path) if self.stack.contains(&path) => {
                let message = format!("kustomizations form a cycle: `{written}` leads back here");
                Err(mistake(entry.at, message, "a base cannot use its own overlay"))
            }
            Named::Kustomization(_) if self.stack.len() >= MAX_KUSTOMIZATION_DEPTH => {
                let message =
                    format!("kustomizations nest more than {MAX_KUSTOMIZATION_DEPTH} deep");
                Err(mistake(entry.at, message, "use fewer bases of bases"))
            }
            Named::Kustomization(path) => self.apply(&path, output).map(drop),
            Named::FolderWithoutKustomization => {
                let message = format!("the folder `{written}` has no kustomization.yaml");
                Err(mistake(entry.at, message, "add one, or list the folder's files"))
            }
            Named::Remote => {
                // An address may have a token before its host.
                let address = written.rsplit('@').next().unwrap_or(written);
                fields::report_omission(
                    entry,
                    &format!("the remote base {address}"),
                    self.diagnostics,
                );
                output.is_partial = true;
                Ok(())
            }
            Named::File(_) | Named::Missing => {
                for document in self.file(entry, entry.text())? {
                    add_objects(document, &mut output.resources);
                }
                Ok(())
            }
        }
    }

    fn resolve(&self, written: Option<&str>) -> Named {
        let named = self.stack.last().zip(written);
        named.map_or(Named::Missing, |(kustomization, written)| resolve(kustomization, written))
    }

    /// The file that an entry of the present kustomization names.
    pub fn source(&self, entry: &Editable<'a>, written: Option<&str>) -> Built<'a, &'a Source> {
        let source = match self.resolve(written) {
            Named::File(path) => self.files.source(&path),
            _ => None,
        };
        source.ok_or_else(|| {
            let message = match written {
                Some(written) => format!("there is no file `{written}` that can be read"),
                None => "expected a path".into(),
            };
            mistake(entry.at, message, "paths start at the folder of the kustomization")
        })
    }

    pub fn file(
        &mut self,
        entry: &Editable<'a>,
        written: Option<&str>,
    ) -> Built<'a, Vec<Editable<'a>>> {
        self.documents(self.source(entry, written)?)
    }

    fn documents(&mut self, source: &'a Source) -> Built<'a, Vec<Editable<'a>>> {
        self.count(VALUES_PER_FILE, source.at(0..0))?;
        let mut all = Vec::new();
        for tree in yaml::documents(source) {
            if let Some(document) = tree.map_err(|it| it.error)?.root().map(Editable::of) {
                self.count(document.size(), document.at)?;
                all.push(document);
            }
        }
        Ok(all)
    }

    /// Counts values against the limit. Bases that are used twice at each level would double them without end.
    pub fn count(&mut self, values: usize, at: Location<'a>) -> Built<'a, ()> {
        self.values = self.values.saturating_add(values);
        if self.is_past_limit() {
            let message =
                format!("kustomizations expand to more than {MAX_KUSTOMIZED_VALUES} values");
            return Err(mistake(at, message, "give a folder that holds less"));
        }
        Ok(())
    }

    pub fn is_past_limit(&self) -> bool {
        self.values > MAX_KUSTOMIZED_VALUES
    }
}

fn add_objects<'a>(document: Editable<'a>, resources: &mut Vec<Resource<'a>>) {
    let is_list = document.text_at(&["kind"]).is_some_and(|it| it.ends_with("List"));
    match document.get("items").filter(|it| is_list && it.is_sequence()) {
        // The items of a typed list may lack their type, and only the reader fills it in.
        Some(items) if items.items().iter().all(|it| it.get("kind").is_some()) => {
            items.items().iter().for_each(|it| add_objects(it.clone(), resources));
        }
        _ => resources.push(Resource::new(document)),
    }
}
