//! Times calls, and reports their median and 99th percentile.

use std::time::Instant;

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::Value;

use crate::Figures;
use crate::drive::Viewer;

/// The durations of sequential calls, in milliseconds.
#[derive(Default)]
pub struct Latencies(Vec<f64>);

impl Latencies {
    pub fn figures() -> Figures {
        Figures::new(&["median, ms", "99th percentile, ms"])
    }

    pub async fn time<T>(&mut self, call: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let answer = call.await;
        self.0.push(began.elapsed().as_secs_f64() * 1e3);
        answer
    }

    /// The client's own work on the JSON is not counted.
    pub async fn post(&mut self, viewer: &Viewer, route: &str, body: &Value) -> Result<Value> {
        let request = viewer.request(Method::POST, route).json(body);
        let call = async {
            let response = request.send().await?;
            anyhow::Ok((response.status(), response.text().await?))
        };
        let (status, answer) = self.time(call).await?;
        ensure!(status.is_success(), "{route} answered {status}: {answer}");
        Ok(serde_json::from_str(&answer)?)
    }

    pub fn add_to(mut self, figures: &mut Figures, name: &str) {
        self.0.sort_by(f64::total_cmp);
        figures.row(name, [50, 99].map(|percent| self.0[self.0.len() * percent / 100]));
    }
}
