//! Polling for something that another process brings about.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Asks until the answer is `Ok(true)`. An error means "not yet", and the last one is reported if
/// time runs out.
pub fn wait_for(
    what: &str,
    timeout: Duration,
    mut is_ready: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let started = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        let last_error = match is_ready() {
            Ok(true) => return Ok(()),
            Ok(false) => None,
            Err(error) => Some(error),
        };
        if started.elapsed() >= timeout {
            let message = format!("gave up waiting for {what} after {timeout:?}");
            return Err(match last_error {
                Some(error) => error.context(message),
                None => anyhow!(message),
            });
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

#[cfg(test)]
mod tests {
    use anyhow::{bail, ensure};

    use super::*;

    #[test]
    fn an_error_is_tried_again() {
        let mut attempts = 0;
        let second_attempt = || {
            attempts += 1;
            ensure!(attempts > 1, "refused");
            Ok(true)
        };
        wait_for("the server", Duration::from_secs(60), second_attempt).unwrap();
        assert_eq!(attempts, 2);
    }

    #[test]
    fn a_timeout_reports_the_last_error() {
        let error = wait_for("the server", Duration::ZERO, || bail!("refused")).unwrap_err();
        assert_eq!(format!("{error:#}"), "gave up waiting for the server after 0ns: refused");
    }
}
