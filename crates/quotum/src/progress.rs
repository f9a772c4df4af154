//! The progress of a long simulation on standard error: a bar on a terminal, and elsewhere a line now and then.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use quotum_simulator::Progress;

const TICK: Duration = Duration::from_millis(100);
const BEFORE_BAR: Duration = Duration::from_millis(500);
const BEFORE_FIRST_LINE: Duration = Duration::from_secs(2);
const BETWEEN_LINES: Duration = Duration::from_secs(10);

static DISPLAY: Mutex<Option<Display>> = Mutex::new(None);

struct Display {
    progress: Arc<Progress>,
    style: ProgressStyle,
    /// The steps that had been taken at the last output. Nothing is shown until there are more.
    steps_at_output: u64,
    simulating_since: Option<Instant>,
    lines: u32,
    bar: Option<ProgressBar>,
}

fn display() -> MutexGuard<'static, Option<Display>> {
    DISPLAY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows the progress of the simulations that this thread runs from now on. It is shown by a thread of its own, since one
/// instant of a simulation can take long.
pub fn show() -> Result<()> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%")?;
    let (progress, bar) = (Progress::of_this_thread(), None);
    *display() = Some(Display {
        progress,
        style,
        steps_at_output: 0,
        simulating_since: None,
        lines: 0,
        bar,
    });
    thread::Builder::new().name("progress".into()).spawn(|| {
        loop {
            thread::sleep(TICK);
            display().iter_mut().for_each(Display::update);
        }
    })?;
    Ok(())
}

/// Takes the bar away. It has to be called before any output.
pub fn clear() {
    if let Some(display) = &mut *display() {
        display.bar.take().iter().for_each(ProgressBar::finish_and_clear);
        (display.steps_at_output, display.simulating_since) = (display.progress.steps(), None);
        display.lines = 0;
    }
}

impl Display {
    fn update(&mut self) {
        if self.progress.steps() == self.steps_at_output {
            return;
        }
        let elapsed = TICK + self.simulating_since.get_or_insert_with(Instant::now).elapsed();
        let (percent, seconds) = (self.progress.percent(), elapsed.as_secs());
        let what = match self.progress.run() {
            1 => format!("Simulating for {seconds}s:"),
            run => format!("Simulating for {seconds}s, run {run}:"),
        };
        if !io::stderr().is_terminal() {
            if elapsed >= BEFORE_FIRST_LINE + BETWEEN_LINES * self.lines {
                self.lines += 1;
                _ = writeln!(io::stderr(), "{what} {percent}%");
            }
        } else if elapsed >= BEFORE_BAR {
            let bar = self
                .bar
                .get_or_insert_with(|| ProgressBar::new(100).with_style(self.style.clone()));
            bar.set_position(percent);
            bar.set_message(what);
        }
    }
}
