//! Tests the FEC planner, the recommender, the tracker and retraining as Lambda binaries under the emulator.
//! Stand-ins replace S3 and DynamoDB.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::HeaderMap;
use braidcast_bench::drive::{Viewer, loopback_client};
use braidcast_storage::{BlobReader, Blobs, EventLog};
use braidcast_tests::aws::{self, LocalAws};
use braidcast_tests::emulator::Emulator;
use braidcast_tests::library::Library;
use braidcast_tests::process::serve;
use braidcast_tests::tap::Tap;
use braidcast_tests::template::Template;
use braidcast_tests::{drift, eventually, gateway, json, post, program, refusal};
use reqwest::Method;
use serde_json::{Value, json};

const RETRAIN: &str = "braidcast-retrain";

fn assert_permitted(tap: &Tap, role: &str) {
    let used: BTreeSet<_> = tap.take().into_iter().map(|call| (call.resource.to_owned(), call.action)).collect();
    assert!(used.len() >= 4 && used.is_subset(&Template::read().permissions(role)), "{role} used {used:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn gateway_events_reach_each_sibling_within_its_permissions() {
    let aws = LocalAws::start().await;
    let emulator = Emulator::start().await;
    let tap = Tap::default();
    let variables = aws::variables(&tap.before(&aws.s3_url).await, &tap.before(&aws.dynamodb_url).await);
    let functions = ["braidcast-fec", "braidcast-recommend", "braidcast-tracker"];
    let _instances = functions.map(|function| emulator.instance(function, &program(function), &variables));
    let viewer = gateway::viewer(&emulator).await;

    let table = json!({ "block": 6, "gap": 1, "deadline": 14, "overhead": 0.2, "history": "0001100" });
    assert!(
        post(&viewer, "v1/fec/policy", table.clone()).await["rows"].is_array()
            && drift::loss_accuracy(&viewer).await > 0.5
    );
    assert_eq!(refusal(&Viewer::new(viewer.base.as_str()).unwrap(), "v1/fec/policy", table).await.0, 401);

    post(&viewer, "v1/channels", json!({ "on_air": [{ "channel": "a" }, { "channel": "b" }] })).await;
    post(&viewer, "v1/watches", json!({ "events": [{ "user": "100% #1", "channel": "a", "start": 1_790_000_000 }] }))
        .await;
    let items = post(&viewer, "v1/recommend", json!({ "user": "100% #1", "discover": true })).await["items"].take();
    assert!(items[0]["channel"] == "b" && items[1].is_null(), "{items}");
    assert_eq!(json(viewer.request(Method::DELETE, "v1/users/100%25%20%231")).await["erased"], 1);

    let reports = "v1/swarms/talks/100%25.mp4/reports";
    post(&viewer, reports, json!({ "peer": "a", "network": "10.4.0.0/24" })).await;
    assert_eq!(post(&viewer, reports, json!({ "peer": "b", "network": "10.4.0.0/24" })).await["connect"], json!(["a"]));
    assert_eq!(
        json(viewer.request(Method::GET, "v1/swarm?name=talks/100%25.mp4")).await["peers"].as_array().unwrap().len(),
        2
    );
    assert_permitted(&tap, "SiblingRole");
}

fn tar(folder: &Path, words: &str) {
    assert!(Command::new("tar").current_dir(folder).args(words.split(' ')).status().unwrap().success());
}

/// Does what SageMaker and its PyTorch image do with a request, and returns the folder that they would pack.
async fn run_training_job(aws: &LocalAws, request: &Value) -> Library {
    let state = aws.bucket(aws::STATE);
    let work = Library::empty();
    let output = Library::empty();
    let key = |url: &str| url.strip_prefix("s3://state/").unwrap().to_owned();
    let setting =
        |name: &str| serde_json::from_str::<String>(request["HyperParameters"][name].as_str().unwrap()).unwrap();
    let input = key(request["InputDataConfig"][0]["DataSource"]["S3DataSource"]["S3Uri"].as_str().unwrap());
    for key in state.list_all(&input).await.unwrap().into_iter().chain([key(&setting("sagemaker_submit_directory"))]) {
        std::fs::write(work.file(key.rsplit('/').next().unwrap()), state.get(&key).await.unwrap().unwrap()).unwrap();
    }
    tar(work.path(), "xzf program.tar.gz");
    let channel =
        format!("SM_CHANNEL_{}", request["InputDataConfig"][0]["ChannelName"].as_str().unwrap().to_uppercase());
    let mut python = tokio::process::Command::new(braidcast_retrain::torch::Python::default().program());
    python
        .current_dir(work.path())
        .arg(setting("sagemaker_program"))
        .env(channel, work.path())
        .env("SM_MODEL_DIR", output.path());
    let ended = python.output().await.unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    output
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scheduled_event_retrains_in_place_or_on_a_gpu_job_whose_end_meets_the_same_gate() {
    let aws = LocalAws::start().await;
    let emulator = Emulator::start().await;
    let tap = Tap::default();
    let requests = Arc::new(Mutex::new(Vec::<Value>::new()));
    let log = EventLog(Arc::new(aws.table()));
    let noted = requests.clone();
    let sagemaker = serve(Router::new().fallback(async move |headers: HeaderMap, body: String| {
        assert_eq!(headers["x-amz-target"], "SageMaker.CreateTrainingJob");
        assert!(headers["authorization"].to_str().unwrap().contains("/us-east-1/sagemaker/aws4_request"));
        noted.lock().unwrap().push(serde_json::from_str(&body).unwrap());
        r#"{"TrainingJobArn":"arn"}"#
    }));
    let mut variables = aws::variables(&tap.before(&aws.s3_url).await, &tap.before(&aws.dynamodb_url).await);
    variables.extend([
        ("AWS_ENDPOINT_URL_SAGEMAKER", sagemaker.await),
        ("BRAIDCAST_TRAINING_ROLE", "the role".into()),
        ("BRAIDCAST_RETRAIN_WINDOW", "1h".into()),
        ("BRAIDCAST_RETRAIN_STEPS", "150".into()),
    ]);
    let _instances =
        [RETRAIN, "braidcast-fec"].map(|function| emulator.instance(function, &program(function), &variables));
    let invoke =
        async |event: Value| json(loopback_client().post(emulator.invocations_url(RETRAIN)).json(&event)).await;
    let viewer = gateway::viewer(&emulator).await;
    let before = drift::loss_accuracy(&viewer).await;
    drift::log(&log, drift::slow_jobs(1)).await;
    drift::log(&log, drift::bursty_links()).await;

    let runs = invoke(gateway::sample_event("schedule")).await;
    assert_eq!(
        [0, 1, 2, 3].map(|model| &runs[model]["outcome"]),
        ["promoted", "submitted", "skipped", "skipped"],
        "{runs:#}"
    );
    let request = requests.lock().unwrap().pop().unwrap();
    assert!(request["RoleArn"] == "the role" && request["StoppingCondition"]["MaxRuntimeInSeconds"].is_number());
    let output = run_training_job(&aws, &request).await;
    let good = std::fs::read(output.file("model.onnx")).unwrap();
    let end = async |request: &Value, status: &str, onnx: &[u8], kept_share: usize| {
        let mut event = gateway::sample_event("training-job-ended");
        let job = request["TrainingJobName"].as_str().unwrap();
        std::fs::write(output.file("model.onnx"), onnx).unwrap();
        tar(output.path(), "czf model.tar.gz model.onnx weights.pt report.json");
        let archive = std::fs::read(output.file("model.tar.gz")).unwrap();
        let folder = request["OutputDataConfig"]["S3OutputPath"].as_str();
        let packed = archive[..archive.len() * kept_share / 100].to_vec();
        aws.bucket(folder.unwrap()).create(&format!("{job}/output/model.tar.gz"), packed.into()).await.unwrap();
        event["detail"] =
            json!({ "TrainingJobName": job, "TrainingJobStatus": status, "FailureReason": "no capacity" });
        invoke(event).await[0].clone()
    };

    // This puts NaN in the weights, which lie in the middle of the file. Bytes of 0xff are NaN at any alignment.
    let mut not_numbers = good.clone();
    not_numbers[good.len() / 2..][..16].fill(0xff);
    for (status, onnx, kept_share, outcome, cause) in [
        ("Failed", &good[..], 100, "failed", "no capacity"),
        ("Completed", &good, 50, "refused", "no whole archive"),
        ("Completed", &good[..good.len() / 2], 100, "refused", "not an ONNX model"),
        ("Completed", &not_numbers, 100, "refused", "not a number"),
        ("Completed", braidcast_tracker::SCHEMA.shipped, 100, "refused", "the challenger is broken"),
    ] {
        invoke(gateway::sample_event("schedule")).await;
        let another = requests.lock().unwrap().pop().unwrap();
        let run = end(&another, status, onnx, kept_share).await;
        assert!(run["outcome"] == outcome && run["reason"].as_str().unwrap().contains(cause), "{cause}: {run}");
    }
    assert!(end(&request, "InProgress", &good, 100).await.is_null());
    let run = end(&request, "Completed", &good, 100).await;
    assert_eq!(run["outcome"], "promoted", "{run}");
    assert!(end(&request, "Completed", &good, 100).await.is_null(), "the same event again");
    eventually("the new model to serve", async || (drift::loss_accuracy(&viewer).await > before + 0.03).then_some(()))
        .await;
    assert_permitted(&tap, "RetrainRole");
}
