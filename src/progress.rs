//! A progress bar on standard error, once the work has proved long and if that is a terminal.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use trace_lint_trace::Call;
use trace_lint_trace::model::{Model, Observer};

const DELAY: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);
const STEPS_PER_TRACE: u64 = 1000;

/// Runs `work` with a bar for that many traces.
pub fn with_bar<T>(traces: usize, work: impl FnOnce(&ProgressBar) -> T) -> T {
    let bar = &ProgressBar::hidden();
    if !io::stderr().is_terminal() {
        return work(bar);
    }
    bar.set_length(traces as u64 * STEPS_PER_TRACE);
    let style = ProgressStyle::with_template("Checking [{bar:40}] {percent:>3}% {elapsed}");
    bar.set_style(style.expect("the template is valid").progress_chars("=> "));
    std::thread::scope(|scope| {
        // Dropping the sender says that the work is over.
        let (_working, over) = mpsc::channel::<()>();
        scope.spawn(move || {
            let goes_on = |wait| over.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
            if goes_on(DELAY) {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                while goes_on(TICK) {
                    bar.tick();
                }
                bar.finish_and_clear();
            }
        });
        work(bar)
    })
}

/// Moves the bar by one trace's share: during the replay, and by the rest when it is dropped.
pub struct Progress<'b> {
    bar: &'b ProgressBar,
    calls_per_step: u64,
    calls: u64,
    steps_left: u64,
}

impl<'b> Progress<'b> {
    pub fn new(bar: &'b ProgressBar) -> Self {
        Self { bar, calls_per_step: u64::MAX, calls: 0, steps_left: STEPS_PER_TRACE }
    }

    pub fn expect(&mut self, calls: u64) {
        self.calls_per_step = (calls / STEPS_PER_TRACE).max(1000);
    }
}

impl Observer for Progress<'_> {
    #[inline]
    fn call(&mut self, _: &Model, _: &Call) {
        self.calls += 1;
        if self.calls == self.calls_per_step && self.steps_left > 0 {
            (self.calls, self.steps_left) = (0, self.steps_left - 1);
            self.bar.inc(1);
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.bar.inc(self.steps_left);
    }
}
