//! Defines every metric. A server keeps totals for Prometheus. A Lambda function logs each value at once, in
//! CloudWatch's embedded metric format, because it may be frozen before it could flush them.

use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram};
use prometheus_client::registry::Registry;
use serde_json::json;

pub const CLOUDWATCH_NAMESPACE: &str = "Braidcast";

const LATENCY_BUCKET_SECONDS: [f64; 9] = [0.001, 0.01, 0.1, 0.25, 0.5, 1.0, 2.5, 8.0, 25.0];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    Responses,
    ResponseSeconds,
    Segments,
    Outputs,
    CpuSeconds,
    DecodedFrames,
    SourceBytes,
    Recoveries,
    Retrainings,
    Jobs,
}

#[derive(Clone, Copy)]
enum Kind {
    /// A running total. The text is CloudWatch's name for its unit.
    Total(&'static str),
    Latency,
    /// Each value replaces the one before.
    Gauge,
}

pub struct Definition {
    pub name: &'static str,
    pub label: &'static str,
    kind: Kind,
    help: &'static str,
}

impl Metric {
    pub const ALL: [Self; 10] = [
        Self::Responses,
        Self::ResponseSeconds,
        Self::Segments,
        Self::Outputs,
        Self::CpuSeconds,
        Self::DecodedFrames,
        Self::SourceBytes,
        Self::Recoveries,
        Self::Retrainings,
        Self::Jobs,
    ];

    pub fn definition(self) -> Definition {
        use Kind::{Gauge, Latency, Total};
        let (name, label, kind, help) = match self {
            Self::Responses => ("responses", "class", Total("Count"), "HTTP answers, by status class"),
            Self::ResponseSeconds => ("response_seconds", "class", Latency, "Time to an HTTP answer"),
            Self::Segments => ("segments", "how", Total("Count"), "Segments served: started, joined or cached"),
            Self::Outputs => ("outputs", "how", Total("Count"), "Outputs made: alone, merged, audio, init and others"),
            Self::CpuSeconds => ("worker_cpu_seconds", "part", Total("Seconds"), "CPU time that workers spent"),
            Self::DecodedFrames => ("decoded_frames", "part", Total("Count"), "Source frames decoded"),
            Self::SourceBytes => ("source_bytes", "part", Total("Bytes"), "Bytes read from the library"),
            Self::Retrainings => ("retrainings", "outcome", Total("Count"), "Runs of retraining"),
            Self::Jobs => ("jobs", "state", Gauge, "Jobs in this server's pool: running or waiting"),
            Self::Recoveries => {
                ("recoveries", "cause", Total("Count"), "Jobs that started late, failed or were given up")
            }
        };
        Definition { name, label, kind, help }
    }

    pub fn record(self, label: &'static str, value: f64) {
        if EMBEDDED.load(Ordering::Relaxed) {
            writeln!(std::io::stdout(), "{}", self.embedded(label, value)).ok();
            return;
        }
        let labels = [(self.definition().label, label)];
        match &PROMETHEUS.1[self as usize] {
            Series::Total(family) => _ = family.get_or_create(&labels).inc_by(value),
            Series::Latency(family) => family.get_or_create(&labels).observe(value),
            Series::Gauge(family) => _ = family.get_or_create(&labels).set(value),
        }
    }

    fn embedded(self, label_value: &str, value: f64) -> serde_json::Value {
        let Definition { name, label, kind, .. } = self.definition();
        let unit = match kind {
            Kind::Total(unit) => unit,
            Kind::Latency => "Seconds",
            Kind::Gauge => "Count",
        };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        let declared = json!({
            "Namespace": CLOUDWATCH_NAMESPACE, "Dimensions": [[label]], "Metrics": [{ "Name": name, "Unit": unit }]
        });
        json!({ "_aws": { "Timestamp": now, "CloudWatchMetrics": [declared] }, label: label_value, name: value })
    }
}

type Labels = [(&'static str, &'static str); 1];

enum Series {
    Total(Family<Labels, Counter<f64, AtomicU64>>),
    Latency(Family<Labels, Histogram, fn() -> Histogram>),
    Gauge(Family<Labels, Gauge<f64, AtomicU64>>),
}

/// Whether values go to the log for CloudWatch, instead of being kept for Prometheus.
static EMBEDDED: AtomicBool = AtomicBool::new(false);

static PROMETHEUS: LazyLock<(Registry, [Series; Metric::ALL.len()])> = LazyLock::new(|| {
    let mut registry = Registry::with_prefix("braidcast");
    let series = Metric::ALL.map(|metric| {
        let Definition { name, kind, help, .. } = metric.definition();
        match kind {
            Kind::Total(_) => {
                let family = Family::default();
                registry.register(name, help, family.clone());
                Series::Total(family)
            }
            Kind::Gauge => {
                let family = Family::default();
                registry.register(name, help, family.clone());
                Series::Gauge(family)
            }
            Kind::Latency => {
                let buckets: fn() -> Histogram = || Histogram::new(LATENCY_BUCKET_SECONDS);
                let family = Family::new_with_constructor(buckets);
                registry.register(name, help, family.clone());
                Series::Latency(family)
            }
        }
    });
    (registry, series)
});

/// Sends all later values to standard output, for CloudWatch.
pub fn embed_in_logs() {
    EMBEDDED.store(true, Ordering::Relaxed);
}

/// Returns the totals so far, as OpenMetrics text.
pub fn for_prometheus() -> String {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &PROMETHEUS.0).expect("writing to a string succeeds");
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_definition_feeds_both_formats() {
        for metric in Metric::ALL {
            let Definition { name, label, .. } = metric.definition();
            metric.record("x", 2.0);
            let series = |suffix| format!("braidcast_{name}{suffix}{{{label}=\"x\"}} 2.0");
            assert!(["_total", "_sum", ""].iter().any(|suffix| for_prometheus().contains(&series(suffix))), "{name}");

            let line = metric.embedded("x", 2.0);
            let declared = &line["_aws"]["CloudWatchMetrics"][0];
            assert_eq!(line[declared["Metrics"][0]["Name"].as_str().unwrap()], 2.0);
            assert_eq!(line[declared["Dimensions"][0][0].as_str().unwrap()], "x");
        }
    }
}
