//! A certificate that somebody else keeps in a folder.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{CERTIFICATE, Identity, KEY};

pub struct Supplied {
    folder: PathBuf,
    /// What the folder is for, as an error says it.
    purpose: &'static str,
    files: Option<[Vec<u8>; 2]>,
    identity: Option<Identity>,
}

impl Supplied {
    pub fn new(folder: PathBuf, purpose: &'static str) -> Self {
        Self { folder, purpose, files: None, identity: None }
    }

    pub fn exists(&self) -> bool {
        self.folder.join(CERTIFICATE).exists()
    }

    /// The last good certificate and key, which are kept while the files are missing or half replaced.
    pub fn identity(&self) -> Option<Identity> {
        self.identity.clone()
    }

    pub fn reload(&mut self) -> Result<()> {
        self.read().with_context(|| {
            format!("cannot load a certificate from {} ({})", self.folder.display(), self.purpose)
        })
    }

    fn read(&mut self) -> Result<()> {
        let read = |name: &'static str| fs::read(self.folder.join(name)).context(name);
        let files = [read(CERTIFICATE)?, read(KEY)?];
        if self.files.as_ref() != Some(&files) {
            self.identity = Some(Identity::from_pem(&files[0], &files[1])?);
            self.files = Some(files);
        }
        Ok(())
    }
}
