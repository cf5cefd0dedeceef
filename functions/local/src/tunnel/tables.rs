//! Gets policy tables for `fec send`, from a server or from the shipped model.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use braidcast_fec::{SCHEMA, features};
use braidcast_fec_codec::{Policy, PolicyRequest};
use braidcast_models::Model;
use url::Url;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct TableSettings {
    /// The Braidcast server to ask for policy tables, which then learns from this link [default: run the shipped model
    /// locally]
    #[arg(long, env = "BRAIDCAST_SERVER", value_name = "URL")]
    server: Option<Url>,
    /// That server's API key
    #[arg(long, env = "BRAIDCAST_SECRET", hide_env_values = true, value_name = "TEXT")]
    secret: Option<String>,
}

/// Where a sender's tables come from.
pub enum Tables {
    Server { http: reqwest::Client, route: Url, secret: Option<String> },
    Local(Arc<Model>),
}

impl TableSettings {
    pub fn open(self) -> Result<Tables> {
        let Some(server) = self.server else {
            return Ok(Tables::Local(Arc::new(Model::load(&SCHEMA, SCHEMA.shipped)?)));
        };
        ensure!(server.scheme().starts_with("http"), "--server must start with http:// or https://");
        let route = server.join(&format!("{}/v1/fec/policy", server.path().trim_end_matches('/')))?;
        Ok(Tables::Server {
            http: braidcast_aws::https_client().timeout(REQUEST_TIMEOUT).build()?,
            route,
            secret: self.secret,
        })
    }
}

impl Tables {
    pub async fn ask(&self, request: PolicyRequest) -> Result<Policy> {
        match self {
            Self::Server { http, route, secret } => {
                let mut post = http.post(route.clone());
                if let Some(secret) = secret {
                    post = post.bearer_auth(secret);
                }
                Ok(post.json(&request).send().await?.error_for_status()?.json().await?)
            }
            Self::Local(model) => {
                let model = model.clone();
                let history = features::parse(&request.history).map_err(anyhow::Error::msg)?;
                tokio::task::spawn_blocking(move || {
                    braidcast_fec::policy(&model, &history, request.shape, request.overhead)
                })
                .await?
            }
        }
    }
}
