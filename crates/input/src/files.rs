//! Finds and reads the files that a command line names.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use walkdir::{DirEntry, WalkDir};

use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::limits::MAX_FILE_BYTES;
use crate::source::{Source, too_large};

const STANDARD_INPUT: &str = "-";
const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Replaces each folder by the manifests under it. A file that is reached twice counts once.
pub(crate) fn find_manifests(paths: &[PathBuf], diagnostics: &mut Diagnostics) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in paths {
        if path != STANDARD_INPUT && path.is_dir() {
            files.extend(manifests_under(path, diagnostics));
        } else {
            files.push(path.clone());
        }
    }
    let mut seen = HashSet::new();
    files.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    files
}

/// A hash that changes when a manifest under these paths is added, removed or written to.
pub fn fingerprint(paths: &[PathBuf]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for file in find_manifests(paths, &mut Diagnostics::default()) {
        let stamp = file.metadata().map(|it| (it.len(), it.modified().ok()));
        (file, stamp.ok()).hash(&mut hasher);
    }
    hasher.finish()
}

fn manifests_under(folder: &Path, diagnostics: &mut Diagnostics) -> Vec<PathBuf> {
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
    entry.file_type().is_file()
        && MANIFEST_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

pub(crate) fn read_all(paths: &[PathBuf], diagnostics: &mut Diagnostics) -> Vec<Source> {
    paths.iter().filter_map(|path| read(path, diagnostics)).collect()
}

fn read(path: &Path, diagnostics: &mut Diagnostics) -> Option<Source> {
    let (name, bytes) = if path == STANDARD_INPUT {
        ("<stdin>".to_owned(), read_bounded(io::stdin().lock(), 0))
    } else {
        (path.display().to_string(), read_file(path))
    };
    match bytes {
        Ok(bytes) => Source::decode(name, &bytes, diagnostics),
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
