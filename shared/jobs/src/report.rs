use braidcast_media::{Footage, Output};
use braidcast_storage::Event;
use braidcast_telemetry::metrics::Metric;
use serde::{Deserialize, Serialize};

use crate::{Forecast, JobInput, Signature, Ticket};

/// What a worker tells the server that started it.
#[derive(Debug, Serialize, Deserialize)]
pub enum WorkerMessage {
    /// An output of the input with this signature was stored, or has failed.
    News(Signature),
    Round(Round),
    /// The job is over. These are the jobs that its read-ahead has listed.
    Finished(Vec<Ticket>),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub cpu_seconds: f64,
    pub decoded_frames: u64,
    pub source_bytes: u64,
    /// Only a job that decodes video has this.
    pub footage: Option<Footage>,
}

/// A round of video encoding, for the event log. The model's features are computed from `footage` and `outputs`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobEvent {
    /// A hash of the video key, so that the log holds no names.
    pub video: String,
    pub footage: Footage,
    pub outputs: Vec<Output>,
    /// The latest forecast for this job, or for the same outputs on the previous segment.
    pub forecast: Option<Forecast>,
    pub cpu_seconds: f64,
    pub seconds: f64,
    pub decoded_frames: u64,
}

/// A decoder runs at most this many frames ahead of the one that is wanted.
const DECODED_AHEAD: u64 = 16;

impl JobEvent {
    /// The footage as this round met it: a decoder that followed on from the segment before had no catching up to do.
    /// Returns `None` for a round that reused frames or made nothing, because the model does not predict those.
    pub fn footage_as_run(&self) -> Option<Footage> {
        let frames = u64::from(self.footage.frames);
        let catch_up = if self.decoded_frames <= frames + DECODED_AHEAD { 0 } else { self.footage.catch_up };
        let is_whole = self.decoded_frames * 2 >= frames && self.cpu_seconds > 0.0 && !self.outputs.is_empty();
        is_whole.then_some(Footage { catch_up, ..self.footage })
    }
}

impl Event for JobEvent {
    const KIND: &str = "job";
}

/// The outputs that a worker made together, and their cost.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub input: JobInput,
    pub outputs: Vec<Output>,
    /// Whether they share the decode with each other or with an earlier round.
    pub merged: bool,
    pub stored_bytes: u64,
    pub cost: Cost,
}

impl Round {
    pub fn how(&self, output: &Output) -> &'static str {
        match output {
            Output::Description | Output::PacketTable | Output::Examination => "probe",
            Output::AudioInit(_) | Output::QualityInit(_) | Output::BestInit(_) => "init",
            Output::Best(_) => "best",
            Output::Poster => "poster",
            Output::Audio(_) => "audio",
            Output::Text(_) => "text",
            _ if self.merged => "merged",
            _ => "alone",
        }
    }

    /// Adds the round to the logs and metrics.
    pub fn record(&self) {
        let Cost { cpu_seconds, decoded_frames, source_bytes, .. } = self.cost;
        let part = self.input.part;
        let video = self.input.source.video();
        let outputs = self.outputs.len();
        tracing::debug!(video, ?part, outputs, cpu_seconds, decoded_frames, source_bytes, "made");
        self.outputs.iter().for_each(|output| Metric::Outputs.record(self.how(output), 1.0));
        Metric::CpuSeconds.record(part.name(), cpu_seconds);
        Metric::DecodedFrames.record(part.name(), decoded_frames as f64);
        Metric::SourceBytes.record(part.name(), source_bytes as f64);
    }
}
