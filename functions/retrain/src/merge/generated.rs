//! Simulated job costs, for tests and for the replay. Each is the rule-of-thumb estimate, scaled by noise and by a
//! factor for the video's content. No feature reveals that factor.

use braidcast_media::{Codec, Footage, FrameRate, Kbps, Output, Packets, Size};
use braidcast_merge::predictor::Estimate;
use fastrand::Rng;

use super::operations::output_of;
use super::{Measurement, PAPER_TASKS, clip_of};

const CONTENT_SPREAD: f32 = 0.5;
const NOISE_SPREAD: f32 = 0.1;
const JOBS_PER_VIDEO: usize = 40;
/// This many of each video's jobs have a single output. The others are merged.
const SINGLE_JOBS_PER_VIDEO: usize = 10;
/// The first of those make the largest quality in each way and codec.
const QUALITIES: [&str; 4] = ["q", "av1:q", "best:q", "best:av1:q"];

/// The factors by which a video is costlier than usual to decode and to encode.
#[derive(Clone, Copy)]
pub struct Content {
    decode: f32,
    encode: f32,
}

/// Draws a factor whose logarithm lies between `-spread` and `spread`.
pub fn random_factor(random: &mut Rng, spread: f32) -> f32 {
    ((random.f32() + random.f32() - 1.0) * spread).exp()
}

impl Content {
    pub fn random(random: &mut Rng) -> Self {
        Self { decode: random_factor(random, CONTENT_SPREAD), encode: random_factor(random, CONTENT_SPREAD) }
    }

    pub fn cost(self, footage: &Footage, outputs: &[Output], random: &mut Rng) -> Estimate {
        let decode = self.decode * random_factor(random, NOISE_SPREAD);
        let encode = self.encode * random_factor(random, NOISE_SPREAD);
        Estimate::of(footage, outputs).scaled(decode, encode)
    }
}

/// Draws two to five indices into [`PAPER_TASKS`]. As in the paper, at most one of the tasks changes the codec.
pub fn sample_merge(random: &mut Rng) -> Vec<usize> {
    let first_codec_task = PAPER_TASKS.len() - 3;
    let degree = random.usize(2..=5);
    let changes_codec = random.u8(..3) == 0;
    let codec_task = if changes_codec { Some(random.usize(first_codec_task..PAPER_TASKS.len())) } else { None };
    let mut tasks = random.choose_multiple(0..first_codec_task, degree - usize::from(changes_codec));
    tasks.extend(codec_task);
    tasks
}

pub fn generate(videos: usize, seed: u64) -> Vec<Measurement> {
    let mut random = Rng::with_seed(seed);
    let mut measurements = Vec::new();
    for video in 0..videos {
        let height = [360, 720, 1080][video % 3];
        let content = Content::random(&mut random);
        let size = Size { width: height * 16 / 9, height };
        let kbps = Kbps(random.u32(height..8 * height));
        let key_frame_bytes = u64::from(kbps.0) * random.u64(10..100);
        for job in 0..JOBS_PER_VIDEO {
            let catch_up = 60 * random.u32(..4);
            let footage = Footage {
                codec: Some(Codec::H264),
                size,
                rate: FrameRate::new(30, 1),
                hdr: false,
                has_audio: video % 2 == 0,
                kbps,
                frames: 60,
                catch_up,
                packets: Some(Packets {
                    bytes: 250 * u64::from(kbps.0),
                    key_frames: u32::from(catch_up == 0),
                    key_frame_bytes,
                    reordered_percent: 50,
                }),
            };
            let tasks = if job < SINGLE_JOBS_PER_VIDEO {
                vec![random.usize(..PAPER_TASKS.len())]
            } else {
                sample_merge(&mut random)
            };
            let outputs: Vec<Output> = match QUALITIES.get(job) {
                Some(way) => Vec::from_iter(output_of(&format!("{way}{size}"), &footage)),
                None => tasks.iter().filter_map(|task| clip_of(PAPER_TASKS[*task], &footage)).collect(),
            };
            let cost = content.cost(&footage, &outputs, &mut random);
            measurements.push(Measurement {
                video: video.to_string(),
                footage,
                outputs,
                saving: Some(cost.saving()),
                cpu_seconds: cost.cpu_seconds(),
                at: None,
            });
        }
    }
    measurements
}
