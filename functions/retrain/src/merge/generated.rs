//! Made-up costs, for tests and for the replay: the rule of thumb, bent by content that no feature shows, and by noise.

use braidcast_media::{Codec, Footage, FrameRate, Kbps, Output, Size};
use braidcast_merge::predictor::Estimate;
use fastrand::Rng;

use super::{Measurement, PAPER_TASKS, clip_of};

/// How much dearer than usual a video is to decode and to encode.
#[derive(Clone, Copy)]
pub struct Content(f32, f32);

/// A factor around 1, at most `spread` away in its logarithm.
fn factor(random: &mut Rng, spread: f32) -> f32 {
    ((random.f32() + random.f32() - 1.0) * spread).exp()
}

impl Content {
    pub fn random(random: &mut Rng) -> Self {
        Self(factor(random, 0.5), factor(random, 0.5))
    }

    pub fn cost(self, footage: &Footage, outputs: &[Output], random: &mut Rng) -> Estimate {
        Estimate::of(footage, outputs).scaled(self.0 * factor(random, 0.1), self.1 * factor(random, 0.1))
    }
}

/// Two to five of the paper's tasks, by number. As in the paper, at most one changes the codec.
pub fn sample_merge(random: &mut Rng) -> Vec<usize> {
    let plain = PAPER_TASKS.len() - 3;
    let degree = random.usize(2..=5);
    let codec = (random.u8(..3) == 0).then(|| random.usize(plain..PAPER_TASKS.len()));
    random.choose_multiple(0..plain, degree - usize::from(codec.is_some())).into_iter().chain(codec).collect()
}

pub fn generate(videos: usize, seed: u64) -> Vec<Measurement> {
    let mut random = Rng::with_seed(seed);
    let mut measurements = Vec::new();
    for video in 0..videos {
        let height = [360, 720, 1080][video % 3];
        let content = Content::random(&mut random);
        let size = Size { width: height * 16 / 9, height };
        let kbps = Kbps(random.u32(height..8 * height));
        for job in 0..40 {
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
            };
            let tasks = if job < 10 { vec![random.usize(..PAPER_TASKS.len())] } else { sample_merge(&mut random) };
            let outputs: Vec<Output> = tasks.iter().filter_map(|task| clip_of(PAPER_TASKS[*task], &footage)).collect();
            let cost = content.cost(&footage, &outputs, &mut random);
            measurements.push(Measurement {
                video: video.to_string(),
                footage,
                outputs,
                saving: cost.saving(),
                cpu_seconds: cost.cpu_seconds(),
                at: None,
            });
        }
    }
    measurements
}
