//! Starts training jobs on SageMaker.

use std::time::Duration;

use anyhow::Result;
use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use serde_json::json;

use crate::signed::{JSON, SignedPost, region_of};
use crate::{S3, S3Location};

/// The prefix within the state under which jobs find their input and leave their output.
pub const TRAINING_PREFIX: &str = "training/";
const TIMEOUT: Duration = Duration::from_secs(120);
/// Training takes minutes. This limit bounds the bill for a job that hangs.
const MAX_RUNTIME_SECONDS: u32 = 3600;

#[derive(Clone, clap::Args)]
pub struct SageMakerSettings {
    /// The IAM role that training jobs assume. Without one, the neural models are not retrained
    #[arg(long, env = "BRAIDCAST_TRAINING_ROLE", default_value = "")]
    training_role: String,
    #[arg(long, env = "BRAIDCAST_TRAINING_IMAGE", default_value = "")]
    training_image: String,
    #[arg(long, env = "BRAIDCAST_TRAINING_INSTANCE", default_value = "ml.g4dn.xlarge")]
    training_instance: String,
    /// The prefix for the names of this deployment's training jobs
    #[arg(long, env = "BRAIDCAST_TRAINING_NAME", default_value = "braidcast")]
    training_name: String,
    #[arg(long, env = "AWS_ENDPOINT_URL_SAGEMAKER")]
    sagemaker_endpoint: Option<String>,
}

pub struct SageMaker {
    settings: SageMakerSettings,
    config: SdkConfig,
    url: String,
    /// The state's `training/` prefix, with a timeout that is long enough for large uploads.
    pub files: S3,
}

impl SageMaker {
    /// Returns `None` if no training role is set.
    pub fn new(settings: SageMakerSettings, config: &SdkConfig, state: &S3Location) -> Option<Self> {
        let timeouts = TimeoutConfig::builder().operation_timeout(TIMEOUT).build();
        let upload_config = config.to_builder().timeout_config(timeouts).build();
        let location =
            S3Location { bucket: state.bucket.clone(), prefix: format!("{}{TRAINING_PREFIX}", state.prefix) };
        let url = format!("s3://{}/{}", location.bucket, location.prefix);
        let files = S3::new(&upload_config, location);
        (!settings.training_role.is_empty()).then(|| Self { settings, config: config.clone(), url, files })
    }

    pub fn job_name(&self, model: &str) -> String {
        format!("{}-{model}-{:08x}", self.settings.training_name, fastrand::u32(..))
    }

    /// Starts a job. It runs `entry_point` from `JOB/program.tar.gz` on the files in `JOB/input/`, and writes
    /// `JOB/output/model.tar.gz`.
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
            "StoppingCondition": { "MaxRuntimeInSeconds": MAX_RUNTIME_SECONDS },
        });
        let region = region_of(&self.config)?;
        let default_endpoint = || format!("https://api.sagemaker.{region}.amazonaws.com/");
        let url = &self.settings.sagemaker_endpoint.clone().unwrap_or_else(default_endpoint);
        let headers = &[JSON, ("x-amz-target", "SageMaker.CreateTrainingJob")];
        let call =
            SignedPost { service: "sagemaker", region, url, headers, body: request.to_string(), timeout: TIMEOUT };
        call.send(&self.config).await.map(drop)
    }
}
