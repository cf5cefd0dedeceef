//! Runs MinIO in place of S3 and dynalite in place of DynamoDB. Both make conditional writes atomic.

use std::path::Path;
use std::process::Command;

use aws_config::SdkConfig;
use aws_sdk_dynamodb::types::{AttributeDefinition, BillingMode, KeySchemaElement};
use aws_sdk_s3::config::Credentials;
use aws_sdk_s3::primitives::ByteStream;
use braidcast_aws::{DynamoDb, S3};
use tempfile::TempDir;

use crate::process::{Running, free_address};
use crate::template::Template;
use crate::{eventually, root};

const CREDENTIAL: &str = "dummy-credential";
pub const LIBRARY: &str = "s3://library/videos";
pub const STATE: &str = "s3://state";
pub const TABLE: &str = "table";

/// With these variables, the SDK looks nowhere else for credentials or a region.
pub const OFFLINE: [(&str, &str); 4] = [
    ("AWS_ACCESS_KEY_ID", CREDENTIAL),
    ("AWS_SECRET_ACCESS_KEY", CREDENTIAL),
    ("AWS_REGION", "us-east-1"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
];

pub struct LocalAws {
    pub s3_url: String,
    pub dynamodb_url: String,
    s3: SdkConfig,
    dynamodb: SdkConfig,
    _servers: [Running; 2],
    _data: TempDir,
}

pub async fn config(endpoint: &str) -> SdkConfig {
    let credentials = Credentials::new(CREDENTIAL, CREDENTIAL, None, None, "tests");
    braidcast_aws::config_loader()
        .region("us-east-1")
        .credentials_provider(credentials)
        .endpoint_url(endpoint)
        .load()
        .await
}

/// What a function needs in its environment to use the stores at these addresses.
pub fn variables(s3_url: &str, dynamodb_url: &str) -> Vec<(&'static str, String)> {
    let variables = [
        ("AWS_ENDPOINT_URL_S3", s3_url),
        ("AWS_ENDPOINT_URL_DYNAMODB", dynamodb_url),
        ("BRAIDCAST_LIBRARY", LIBRARY),
        ("BRAIDCAST_STATE", STATE),
        ("BRAIDCAST_TABLE", TABLE),
    ];
    OFFLINE.into_iter().chain(variables).map(|(name, value)| (name, value.into())).collect()
}

impl LocalAws {
    /// Starts both servers, creates both buckets, and creates the table as the template declares it.
    pub async fn start() -> Self {
        let data = TempDir::new().unwrap();
        let s3_at = free_address();
        let dynamodb_at = free_address();
        let mut minio = Command::new("minio");
        minio
            .args(["server", "--quiet", "--address", &s3_at.to_string()])
            .arg(data.path().join("s3"))
            .env("HOME", data.path());
        minio.envs([("MINIO_ROOT_USER", CREDENTIAL), ("MINIO_ROOT_PASSWORD", CREDENTIAL)]);
        minio.envs(["MINIO_BROWSER", "MINIO_UPDATE", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")));
        let mut dynalite = Command::new(root().join("node_modules/.bin/dynalite"));
        dynalite.args([
            "--createTableMs",
            "0",
            "--host",
            &dynamodb_at.ip().to_string(),
            "--port",
            &dynamodb_at.port().to_string(),
        ]);
        let servers =
            tokio::join!(Running::listening(&mut minio, s3_at), Running::listening(&mut dynalite, dynamodb_at));

        let s3_url = format!("http://{s3_at}");
        let dynamodb_url = format!("http://{dynamodb_at}");
        let s3 = config(&s3_url).await;
        let dynamodb = config(&dynamodb_url).await;
        for bucket in ["library", "state"] {
            eventually("a bucket", async || {
                aws_sdk_s3::Client::new(&s3).create_bucket().bucket(bucket).send().await.ok()
            })
            .await;
        }
        let mut table = aws_sdk_dynamodb::Client::new(&dynamodb)
            .create_table()
            .table_name(TABLE)
            .billing_mode(BillingMode::PayPerRequest);
        let declared = Template::read().properties("Table");
        for (key, attribute) in
            declared["KeySchema"].as_array().unwrap().iter().zip(declared["AttributeDefinitions"].as_array().unwrap())
        {
            let text = |of: &serde_json::Value, field: &str| of[field].as_str().unwrap().to_owned();
            let key = KeySchemaElement::builder()
                .attribute_name(text(key, "AttributeName"))
                .key_type(text(key, "KeyType").as_str().into());
            let definition = AttributeDefinition::builder().attribute_name(text(attribute, "AttributeName"));
            let definition = definition.attribute_type(text(attribute, "AttributeType").as_str().into());
            table = table.key_schema(key.build().unwrap()).attribute_definitions(definition.build().unwrap());
        }
        table.send().await.unwrap();
        Self { s3_url, dynamodb_url, s3, dynamodb, _servers: servers.into(), _data: data }
    }

    pub fn variables(&self) -> Vec<(&'static str, String)> {
        variables(&self.s3_url, &self.dynamodb_url)
    }

    pub fn bucket(&self, location: &str) -> S3 {
        S3::new(&self.s3, location.parse().unwrap())
    }

    pub fn table(&self) -> DynamoDb {
        DynamoDb::new(&self.dynamodb, TABLE.into())
    }

    /// Puts a file in the library, replacing any with the same key.
    pub async fn upload(&self, key: &str, file: &Path) {
        let put = aws_sdk_s3::Client::new(&self.s3).put_object().bucket("library").key(format!("videos/{key}"));
        let patient = aws_sdk_s3::Config::builder().timeout_config(aws_config::timeout::TimeoutConfig::disabled());
        put.body(ByteStream::from_path(file).await.unwrap()).customize().config_override(patient).send().await.unwrap();
    }
}
