//! Reports the progress of a long command.

use std::sync::Mutex;
use std::time::{Duration, Instant};

const LINE_EVERY: Duration = Duration::from_secs(3);

/// Prints a line on standard error every few seconds. Unlike a progress bar, that also reads well in a log.
pub struct Progress {
    began: Instant,
    last_printed: Mutex<Instant>,
}

impl Progress {
    pub fn start(step: &str) -> Self {
        eprintln!("{:4} s  {step}", 0);
        Self { began: Instant::now(), last_printed: Mutex::new(Instant::now()) }
    }

    pub fn say(&self, step: &str) {
        let mut last_printed = self.last_printed.lock().expect("it is only swapped");
        if last_printed.elapsed() >= LINE_EVERY {
            *last_printed = Instant::now();
            eprintln!("{:4} s  {step}", self.began.elapsed().as_secs());
        }
    }
}
