use tokio::signal::unix::{Signal, SignalKind, signal};

/// Ctrl-C, and a supervisor's request to stop.
pub struct Stop([Signal; 2]);

impl Stop {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn asked(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () }
    }
}
