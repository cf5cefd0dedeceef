use std::sync::Mutex;
use std::time::{Duration, Instant};

const LINE_EVERY: Duration = Duration::from_secs(3);

/// A line on standard error every few seconds, which reads as well in a log as in a terminal.
pub struct Progress {
    began: Instant,
    said: Mutex<Instant>,
}

impl Progress {
    pub fn start(step: &str) -> Self {
        eprintln!("{:4} s  {step}", 0);
        Self { began: Instant::now(), said: Mutex::new(Instant::now()) }
    }

    pub fn say(&self, step: &str) {
        let mut said = self.said.lock().expect("it is only swapped");
        if said.elapsed() >= LINE_EVERY {
            *said = Instant::now();
            eprintln!("{:4} s  {step}", self.began.elapsed().as_secs());
        }
    }
}
