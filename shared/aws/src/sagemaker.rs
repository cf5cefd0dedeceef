//! SageMaker's training jobs.

use std::time::Duration;

use anyhow::Result;
use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use serde_json::json;

use crate::signed::{JSON, SignedPost, region_of};
use crate::{S3, S3Location};

/// Of the state: where jobs find their input and leave their output.
pub const TRAINING_PREFIX: &str = "training/";
const PATIENCE: Duration = Duration::from_secs(120);
/// A fitting takes minutes. This bounds the bill for one that hangs.
const MOST_RUNNING_SECONDS: u32 = 3600;

#[derive(Clone, clap::Args)]
pub struct SageMakerSettings {
    /// The role that training jobs take. Without one, the neural models are not retrained
    #[arg(long, env = "BRAIDCAST_TRAINING_ROLE", default_value = "")]
    training_role: String,
    #[arg(long, env = "BRAIDCAST_TRAINING_IMAGE", default_value = "")]
    training_image: String,
    #[arg(long, env = "BRAIDCAST_TRAINING_INSTANCE", default_value = "ml.g4dn.xlarge")]
    training_instance: String,
    /// What the names of this deployment's jobs begin with
    #[arg(long, env = "BRAIDCAST_TRAINING_NAME", default_value = "braidcast")]
    training_name: String,
    #[arg(long, env = "AWS_ENDPOINT_URL_SAGEMAKER")]
    sagemaker_endpoint: Option<String>,
}

pub struct SageMaker {
    settings: SageMakerSettings,
    config: SdkConfig,
    url: String,
    /// The state's `training/`, with time for large uploads.
    pub files: S3,
}

impl SageMaker {
    /// `None` if it is turned off.
    pub fn new(settings: SageMakerSettings, config: &SdkConfig, state: &S3Location) -> Option<Self> {
        let patient =
            config.to_builder().timeout_config(TimeoutConfig::builder().operation_timeout(PATIENCE).build()).build();
        let at = S3Location { bucket: state.bucket.clone(), prefix: format!("{}{TRAINING_PREFIX}", state.prefix) };
        let url = format!("s3://{}/{}", at.bucket, at.prefix);
        let files = S3::new(&patient, at);
        (!settings.training_role.is_empty()).then(|| Self { settings, config: config.clone(), url, files })
    }

    pub fn job_name(&self, model: &str) -> String {
        format!("{}-{model}-{:08x}", self.settings.training_name, fastrand::u32(..))
    }

    /// The job runs `entry_point` from `JOB/program.tar.gz` on `JOB/input/`, and leaves `JOB/output/model.tar.gz`.
    pub async fn start(&self, job: &str, entry_point: &str) -> Result<()> {
        let SageMakerSettings { training_role, training_image, training_instance, .. } = &self.settings;
        let url = &self.url;
        let input = json!({ "S3DataType": "S3Prefix", "S3Uri": format!("{url}{job}/input/") });
        let request = json!({
            "TrainingJobName": job,
            "RoleArn": training_role,
            "AlgorithmSpecification": { "TrainingImage": training_image, "TrainingInputMode": "File" },
            // The image reads each value as JSON.
            "HyperParameters": {
                "sagemaker_program": json!(entry_point).to_string(),
                "sagemaker_submit_directory": json!(format!("{url}{job}/program.tar.gz")).to_string(),
            },
            "InputDataConfig": [{ "ChannelName": "training", "DataSource": { "S3DataSource": input } }],
            "OutputDataConfig": { "S3OutputPath": url.trim_end_matches('/') },
            "ResourceConfig": { "InstanceType": training_instance, "InstanceCount": 1, "VolumeSizeInGB": 10 },
            "StoppingCondition": { "MaxRuntimeInSeconds": MOST_RUNNING_SECONDS },
        });
        let region = region_of(&self.config)?;
        let usual = || format!("https://api.sagemaker.{region}.amazonaws.com/");
        let url = &self.settings.sagemaker_endpoint.clone().unwrap_or_else(usual);
        let headers = &[JSON, ("x-amz-target", "SageMaker.CreateTrainingJob")];
        let call =
            SignedPost { service: "sagemaker", region, url, headers, body: request.to_string(), patience: PATIENCE };
        call.send(&self.config).await.map(drop)
    }
}
