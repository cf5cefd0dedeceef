//! A simulated player, which adapts its bit rate to its downloads and stalls when its buffer runs out.

use fastrand::Rng;

use crate::distributions::{log_normal, log_uniform};

const SEGMENT_SECONDS: f64 = 2.0;
const SEGMENTS_PER_REPORT: usize = 7;
const FULL_BUFFER_SECONDS: f64 = 10.0;
/// A player picks the highest rung that fits in this share of its estimated bandwidth.
const USABLE_SHARE: f64 = 0.85;

struct Rung {
    mbps: f64,
    quality: f32,
}

/// The lowest rung comes first.
pub struct Ladder([Rung; 5]);

impl Ladder {
    pub fn random(random: &mut Rng) -> Self {
        let top = log_uniform(random, 2.5, 8.0);
        // Some players report quality as a share of the top bit rate, and others on a scale of their own.
        let by_bit_rate = random.bool();
        let rungs = [(0.08, 0.1), (0.18, 0.3), (0.35, 0.5), (0.65, 0.75), (1.0, 1.0)];
        Self(rungs.map(|(share, quality)| Rung {
            mbps: top * share,
            quality: if by_bit_rate { share as f32 } else { quality },
        }))
    }
}

#[derive(Default)]
pub struct Player {
    estimate_mbps: f64,
    buffer_seconds: f64,
}

impl Player {
    /// Plays until the next report. Returns the quality of each segment, and the number of stalls.
    pub fn play(&mut self, ladder: &Ladder, mbps: f64, jitter: f64, random: &mut Rng) -> (Vec<f32>, u32) {
        let mut qualities = Vec::new();
        let mut stalls = 0;
        for _ in 0..SEGMENTS_PER_REPORT {
            let rung =
                ladder.0.iter().rfind(|rung| rung.mbps <= USABLE_SHARE * self.estimate_mbps).unwrap_or(&ladder.0[0]);
            let rate = mbps * log_normal(random, jitter);
            let is_starting = self.estimate_mbps == 0.0;
            let seconds = rung.mbps * SEGMENT_SECONDS / rate;
            stalls += u32::from(seconds > self.buffer_seconds && !is_starting);
            self.buffer_seconds = ((self.buffer_seconds - seconds).max(0.0) + SEGMENT_SECONDS).min(FULL_BUFFER_SECONDS);
            // A harmonic mean falls quickly and rises slowly.
            self.estimate_mbps = if is_starting { rate } else { 2.0 / (1.0 / self.estimate_mbps + 1.0 / rate) };
            qualities.push(rung.quality);
        }
        (qualities, stalls)
    }
}
