//! cargo-lambda's emulator of the Lambda service, with function instances that the test starts itself.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use axum::Router;
use axum::body::Bytes;
use axum::http::{StatusCode, Uri};
use tempfile::TempDir;

use crate::process::{Running, free_address, serve};
use crate::{SECRET, root};

pub const FRONT: &str = "braidcast-merge";
pub const WORKER: &str = "braidcast-transcode";

pub struct Emulator {
    pub url: String,
    /// This URL accepts an invocation at once, as Lambda does when it is asynchronous. The emulator itself would wait
    /// for the invocation to end.
    pub asynchronous_url: String,
    logs: TempDir,
    _service: Running,
}

impl Emulator {
    pub async fn start() -> Self {
        let address = free_address();
        let mut command = Command::new("cargo-lambda");
        command.current_dir(root()).args(["lambda", "watch", "--only-lambda-apis", "--ignore-changes"]);
        command.args(["--invoke-address", &address.ip().to_string(), "--invoke-port", &address.port().to_string()]);
        let url = format!("http://{address}");
        let http = braidcast_bench::drive::loopback_client();
        let upstream = url.clone();
        let accept = async move |path: Uri, event: Bytes| {
            tokio::spawn(http.post(format!("{upstream}{path}")).body(event).send());
            StatusCode::ACCEPTED
        };
        Self {
            url,
            asynchronous_url: serve(Router::new().fallback(accept)).await,
            logs: TempDir::new().unwrap(),
            _service: Running::listening(&mut command, address).await,
        }
    }

    /// Where an instance of `function` asks for its events.
    pub fn runtime_api(&self, function: &str) -> String {
        format!("{}/.rt/{function}", self.url)
    }

    /// Starts an instance of `function`. Its environment holds only what Lambda would set, and `variables`.
    pub fn instance(&self, function: &str, bootstrap: &Path, variables: &[(&str, String)]) -> Running {
        let log = File::options().create(true).append(true).open(self.logs.path().join(function)).unwrap();
        let mut command = Command::new(bootstrap);
        command.current_dir("/").env_clear().stdout(log.try_clone().unwrap()).stderr(log);
        command.envs([("AWS_LAMBDA_FUNCTION_NAME", function), ("AWS_LAMBDA_RUNTIME_API", &self.runtime_api(function))]);
        command.envs([("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "3538"), ("AWS_LAMBDA_FUNCTION_VERSION", "1")]);
        command.envs(crate::aws::OFFLINE);
        if function != WORKER {
            command.envs([
                ("BRAIDCAST_SECRET", SECRET),
                ("BRAIDCAST_WORKER_FUNCTION", WORKER),
                ("AWS_ENDPOINT_URL_LAMBDA", &self.asynchronous_url),
            ]);
        }
        Running::start(command.envs(variables.iter().cloned()))
    }

    pub fn log(&self, function: &str) -> String {
        std::fs::read_to_string(self.logs.path().join(function)).unwrap()
    }

    pub fn invocations_url(&self, function: &str) -> String {
        invocations_url(&self.url, function)
    }
}

pub fn invocations_url(service: &str, function: &str) -> String {
    format!("{service}/2015-03-31/functions/{function}/invocations")
}
