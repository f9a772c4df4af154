//! A child process that cannot outlive its handle, or this process.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

use crate::wait_for;

const LOG_LINES_IN_ERRORS: usize = 20;

pub struct Process {
    name: String,
    log: PathBuf,
    child: Child,
    watchdog: Child,
}

impl Process {
    /// Starts the command with both of its outputs appended to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Process> {
        let name = command.get_program().display().to_string();
        let file = File::options().create(true).append(true).open(log);
        let file = file.with_context(|| format!("cannot write {}", log.display()))?;
        // In a group of its own, Ctrl-C reaches only the parent, which chooses the order of stops.
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).process_group(0);
        let mut child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        match spawn_watchdog(&child) {
            Ok(watchdog) => Ok(Process { name, log: log.to_owned(), child, watchdog }),
            Err(error) => {
                end(&mut child);
                Err(error)
            }
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Everything in the log file so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// How the process ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            // The id is free for another process now, so the watchdog must never use it.
            end(&mut self.watchdog);
        }
        Ok(status)
    }

    /// Like [`wait_for`], but fails at once, with the end of the log, if the process exits.
    pub fn wait_until(
        &mut self,
        what: &str,
        timeout: Duration,
        mut is_ready: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        wait_for(what, timeout, || Ok(self.exit_status()?.is_some() || is_ready()?))
            .with_context(|| self.describe("is not ready"))?;
        self.ensure_running()
    }

    /// Fails, with the end of the log, if the process has exited.
    pub fn ensure_running(&mut self) -> Result<()> {
        match self.exit_status()? {
            Some(status) => bail!(self.describe(&format!("has ended ({status})"))),
            None => Ok(()),
        }
    }

    /// Ends the process without warning, as a crash would.
    pub fn kill(&mut self) {
        end(&mut self.watchdog);
        end(&mut self.child);
    }

    /// Asks the process to stop, as a kubelet would, and waits for it.
    pub fn terminate(&mut self, timeout: Duration) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.wait(timeout)
    }

    /// Waits for the process to end by itself.
    pub fn wait(&mut self, timeout: Duration) -> Result<ExitStatus> {
        wait_for("its exit", timeout, || Ok(self.exit_status()?.is_some()))
            .with_context(|| self.describe("still runs"))?;
        Ok(self.child.wait()?)
    }

    /// Holds the process still, as a long pause of its machine would.
    pub fn freeze(&mut self) -> Result<()> {
        self.signal(Signal::STOP)
    }

    pub fn resume(&mut self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        self.ensure_running()?;
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    fn describe(&self, state: &str) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_LINES_IN_ERRORS)..].join("\n");
        format!("{} {state}; {} ends with:\n{tail}\n", self.name, self.log.display())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Starts a shell that waits on a pipe from this process. However this process dies, the pipe closes and the shell
/// kills the child. However we die, the pipe closes and it kills the child. Linux's parent-death signal would not do:
/// it follows the spawning thread, and needs `unsafe`.
fn spawn_watchdog(child: &Child) -> Result<Child> {
    Command::new("sh")
        .args(["-c", &format!("read -r line; kill -KILL {}", child.id())])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .context("cannot start sh")
}

/// Kills a child and waits for it. Both calls do nothing to a child that has been waited for.
fn end(child: &mut Child) {
    _ = child.kill();
    _ = child.wait();
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::test_kill_process;
    use tempfile::NamedTempFile;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(30);

    fn spawn(program: &str, args: &[&str]) -> (Process, NamedTempFile) {
        let log = NamedTempFile::new().unwrap();
        (Process::spawn(Command::new(program).args(args), log.path()).unwrap(), log)
    }

    #[test]
    fn dropping_the_handle_ends_the_process() {
        let (process, _log) = spawn("sleep", &["600"]);
        let id = Pid::from_child(&process.child);
        drop(process);
        assert!(test_kill_process(id).is_err());
    }

    #[test]
    fn the_death_of_the_parent_ends_even_a_frozen_process() {
        let (mut process, _log) = spawn("sleep", &["600"]);
        process.freeze().unwrap();
        drop(process.watchdog.stdin.take());
        assert_eq!(process.wait(PATIENCE).unwrap().signal(), Some(Signal::KILL.as_raw()));
    }

    #[test]
    fn a_frozen_process_acts_only_once_resumed() {
        let script = "trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done";
        let (mut process, _log) = spawn("sh", &["-c", script]);
        wait_for("the trap", PATIENCE, || Ok(process.log() == "ready\n")).unwrap();
        process.freeze().unwrap();
        assert!(process.terminate(Duration::from_millis(300)).is_err());
        process.resume().unwrap();
        assert_eq!(process.wait(PATIENCE).unwrap().code(), Some(7));
    }

    #[test]
    fn an_early_exit_is_reported_with_the_log() {
        let (mut process, _log) = spawn("sh", &["-c", "echo no such flag >&2; exit 3"]);
        let error = process.wait_until("it", PATIENCE, || Ok(false)).unwrap_err().to_string();
        assert!(error.contains("exit status: 3") && error.contains("no such flag"), "{error}");
    }
}
