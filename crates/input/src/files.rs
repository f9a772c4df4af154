//! Finds and reads the files that a command line names.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use walkdir::{DirEntry, WalkDir};

use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::kustomize::is_kustomization;
use crate::limits::MAX_FILE_BYTES;
use crate::source::{Source, too_large};

pub(crate) const STANDARD_INPUT: &str = "-";
const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The YAML and JSON files under a folder, in name order.
pub(crate) fn manifests_under(folder: &Path, diagnostics: &mut Diagnostics) -> Vec<PathBuf> {
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())) {
        match entry {
            Ok(entry) if is_manifest(&entry) => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => {
                // Links that loop lead to nothing new, and editors' lock files are hidden links.
                let path = error.path().unwrap_or(folder);
                if let Some(cause) = error.io_error()
                    && (error.depth() == 0 || !is_hidden(path))
                {
                    diagnostics.push(unreadable(&path.to_string_lossy(), cause));
                }
            }
        }
    }
    files
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_manifest(entry: &DirEntry) -> bool {
    let extension = entry.path().extension().unwrap_or_default();
    let has_extension = MANIFEST_EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it));
    entry.file_type().is_file() && (has_extension || is_kustomization(entry.path()))
}

pub(crate) fn read_all(paths: &[PathBuf], diagnostics: &mut Diagnostics) -> Vec<Source> {
    paths.iter().filter_map(|path| read(path, diagnostics)).collect()
}

pub(crate) fn read(path: &Path, diagnostics: &mut Diagnostics) -> Option<Source> {
    read_if(path, |_| true, diagnostics)
}

/// Reads a file, unless its bytes show that it is of no interest.
pub(crate) fn read_if(
    path: &Path,
    is_wanted: impl Fn(&[u8]) -> bool,
    diagnostics: &mut Diagnostics,
) -> Option<Source> {
    let (name, bytes) = if path == STANDARD_INPUT {
        ("<stdin>".to_owned(), read_bounded(io::stdin().lock(), 0))
    } else {
        (path.display().to_string(), read_file(path))
    };
    match bytes {
        Ok(bytes) => is_wanted(&bytes).then(|| Source::decode(name, &bytes, diagnostics))?,
        Err(error) => {
            diagnostics.push(unreadable(&name, &error));
            None
        }
    }
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_FILE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    match path.extension().is_some_and(|it| it == "gz") {
        true => read_bounded(MultiGzDecoder::new(file), 0),
        false => read_bounded(file, size as usize),
    }
}

/// Reads up to one byte past the size limit, since a pipe has no size to check beforehand.
fn read_bounded(reader: impl Read, expected_size: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(expected_size);
    reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn unreadable(name: &str, error: &io::Error) -> Diagnostic<'static> {
    match error.kind() {
        io::ErrorKind::FileTooLarge => too_large(name),
        io::ErrorKind::NotFound => Diagnostic::error(format!("{name} does not exist")),
        io::ErrorKind::IsADirectory => Diagnostic::error(format!("{name} is a folder, not a file")),
        _ => Diagnostic::error(format!("cannot read {name}: {error}")),
    }
}
