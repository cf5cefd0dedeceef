//! Retraining as a Lambda function, which EventBridge calls.

use anyhow::Result;
use braidcast_aws::{SageMaker, SageMakerSettings};
use braidcast_stores::{Location, State};
use lambda_runtime::LambdaEvent;
use serde::Deserialize;

use super::{Fitter, RetrainSettings, Retrainer, Run};
use crate::ModelName;

#[derive(clap::Parser)]
pub struct LambdaSettings {
    #[arg(long, env = "BRAIDCAST_STATE")]
    state: Location,
    #[arg(long, env = "BRAIDCAST_TABLE")]
    table: Option<String>,
    #[command(flatten)]
    retrain: RetrainSettings,
    #[command(flatten)]
    sagemaker: SageMakerSettings,
}

#[derive(Deserialize)]
#[serde(tag = "detail-type", content = "detail")]
enum Event {
    #[serde(rename = "Scheduled Event")]
    Scheduled {},
    #[serde(rename = "SageMaker Training Job State Change", rename_all = "PascalCase")]
    JobStateChanged { training_job_name: String, training_job_status: String, failure_reason: Option<String> },
}

pub async fn serve_lambda(settings: LambdaSettings) -> Result<(), lambda_runtime::Error> {
    let State { blobs, records, .. } = State::open(&settings.state, settings.table.as_deref()).await?;
    let service = match &settings.state {
        Location::S3(state) => SageMaker::new(settings.sagemaker, braidcast_aws::config().await, state),
        Location::Folder(_) => None,
    };
    let fitter = service.map_or(Fitter::Unavailable, |service| Fitter::SageMaker(Box::new(service)));
    let retrainer = &Retrainer { blobs, records, fitter, settings: settings.retrain };
    lambda_runtime::run(lambda_runtime::service_fn(async |event: LambdaEvent<Event>| {
        handle_event(retrainer, event.payload).await.map_err(lambda_runtime::Error::from)
    }))
    .await
}

async fn handle_event(retrainer: &Retrainer, event: Event) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    match event {
        Event::Scheduled {} => {
            for model in ModelName::ALL {
                runs.push(retrainer.run(model).await?);
            }
        }
        Event::JobStateChanged { training_job_name: job, training_job_status: status, failure_reason } => {
            match status.as_str() {
                "Completed" => runs.extend(retrainer.job_ended(&job, None).await?),
                "Failed" | "Stopped" => {
                    let reason = failure_reason.as_deref().unwrap_or("no reason was given");
                    let failure = format!("{}: {reason}", status.to_lowercase());
                    runs.extend(retrainer.job_ended(&job, Some(failure)).await?);
                }
                _ => {}
            }
        }
    }
    Ok(runs)
}
