//! The real binary: exit status and both streams.

mod agent;
mod answers;
mod bootstrap;
mod grants;
mod init;
mod logs;
mod manifests;
mod rightsize;
mod simulate;
mod slurm_bills;
mod usage;

use std::process::Command;

use tempfile::TempDir;

/// A folder to run quotum in.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().expect("a temporary folder"));
        for (name, text) in files {
            std::fs::write(folder.0.path().join(name), text).expect("a writable folder");
        }
        folder
    }

    fn quotum(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_quotum"));
        command.current_dir(self.0.path()).args(arguments.split(' '));
        command
    }

    fn stdout(&self, arguments: &str) -> String {
        let output = self.quotum(arguments).output().expect("quotum starts");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).expect("text")
    }

    /// What a command says of a mistake by the user.
    fn refusal(&self, arguments: &str) -> String {
        let output = self.quotum(arguments).output().expect("quotum starts");
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).expect("text")
    }
}
