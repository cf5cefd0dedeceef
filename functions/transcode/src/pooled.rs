//! A worker as one of a [`braidcast_jobs::Pool`]'s processes.

use std::io::Write;

use braidcast_jobs::{Stalled, Ticket, WorkerMessage};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::ffmpeg::exit_now;
use crate::limits::KEEP_OPEN_WHILE_IDLE;
use crate::settings::WorkerSettings;

/// Runs the jobs that arrive on standard input. The process ends with that input, even in the middle of a job.
pub async fn serve_pool(settings: WorkerSettings) -> anyhow::Result<()> {
    let (worker, transcoder) = settings.open(tell).await?;
    let (sender, mut tickets) = mpsc::unbounded_channel::<Ticket>();
    std::thread::spawn(move || {
        for ticket in std::io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            sender.send(ticket).ok();
        }
        exit_now(0)
    });
    loop {
        let ticket = match timeout(KEEP_OPEN_WHILE_IDLE, tickets.recv()).await {
            Ok(ticket) => ticket,
            Err(_idle) => {
                transcoder.close_source();
                tickets.recv().await
            }
        };
        match worker.run(&ticket.expect("the reader ends the process before it hangs up")).await {
            Ok(successors) => tell(WorkerMessage::Finished(successors)),
            Err(Stalled) => exit_now(1),
        }
    }
}

fn tell(message: WorkerMessage) {
    let line = serde_json::to_string(&message).expect("plain data serializes") + "\n";
    // If the server is gone, so is standard input.
    std::io::stdout().write_all(line.as_bytes()).ok();
}
