//! A worker as a Lambda function.

use std::time::{Duration, SystemTime};

use braidcast_jobs::{Stalled, Ticket, Worker, WorkerMessage};
use lambda_runtime::LambdaEvent;
use tracing::Instrument;

use crate::ffmpeg::exit_now;
use crate::settings::WorkerSettings;

/// The worker starts no further read-ahead with less time left than this, or than twice its longest job.
const TIME_FOR_A_JOB: Duration = Duration::from_secs(60);

pub async fn serve_lambda(settings: WorkerSettings) -> Result<(), lambda_runtime::Error> {
    let record = |message| {
        if let WorkerMessage::Round(round) = message {
            round.record();
        }
    };
    let (worker, _) = settings.open(record).await?;
    lambda_runtime::run(lambda_runtime::service_fn(|event: LambdaEvent<Ticket>| {
        let span = tracing::info_span!("invocation", request_id = event.context.request_id);
        invocation(&worker, event).instrument(span)
    }))
    .await
}

/// It never returns an error. A job's failure is written to its batch, which is where the fronts look.
async fn invocation(worker: &Worker, event: LambdaEvent<Ticket>) -> Result<(), lambda_runtime::Error> {
    // The Lambda emulator gives a deadline in 1970.
    let deadline = Some(event.context.deadline()).filter(|deadline| *deadline > SystemTime::now());
    let has_time = |longest_job: Duration| {
        deadline.is_none_or(|deadline| SystemTime::now() + TIME_FOR_A_JOB.max(2 * longest_job) < deadline)
    };
    worker.run_on(event.payload.clone(), has_time).await.unwrap_or_else(|Stalled| exit_now(1));
    Ok(())
}
