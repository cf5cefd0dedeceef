//! A simulated library with a long tail, and a month of its viewings. The policy never sees the true values here.

use std::sync::Arc;
use std::time::Duration;

use braidcast_media::{
    BitRate, Codec, Description, Encoding, FrameRate, Grid, Layout, Original, OriginalVideo, Output, Player,
    PlayerCodec, Rung, Size, SourceRate, StoredTrack, Ticks, TimeBase, Timing, VideoTrack, plan_cuts, plan_long_cuts,
};
use braidcast_merge::predictor::Estimate;
use fastrand::Rng;

use crate::merge::generated::random_factor;

const MONTH: Duration = Duration::from_secs(30 * 86_400);
const FPS: u32 = 30;
const MINUTES: [u32; 4] = [1, 3, 10, 30];
/// Each kind of source is a codec, a height and a bit rate in kbit/s. Only H.264 is played as it is.
const KINDS: [(&str, u32, u64); 5] = [
    ("h264", 720, 2500),
    ("h264", 1080, 5000),
    ("h264", 1080, 16_000),
    ("hevc", 1080, 8000),
    ("mpeg2video", 720, 9000),
];
/// A video's views fall with this power of its rank.
const ZIPF_EXPONENT: f64 = 1.2;
/// Half of the videos are watched steadily. The others are news, whose audience fades over half a day to eight days.
const SHORTEST_NEWS: Duration = Duration::from_secs(12 * 3600);
const NEWS_SPREAD: f64 = 16.0;
const LEAVES_AT_ONCE: f64 = 0.25;
/// A player has fetched this much more than its viewer has seen.
const BUFFERED_SECONDS: f64 = 12.0;
const PLAYS_AV1: f64 = 0.55;
/// Each viewer's screen and link suit one of these heights.
const HEIGHTS: [u32; 10] = [1080, 1080, 1080, 1080, 1080, 1080, 720, 720, 480, 360];

pub struct Video {
    pub description: Arc<Description>,
    /// The factor by which its fast qualities are heavier than estimated.
    weight: f64,
    /// The best bytes as a share of the fast H.264 ones, in H.264 and in AV1.
    best_shares: [f64; 2],
    /// The factor by which its jobs take longer than the rule of thumb says.
    slowness: f64,
}

#[derive(Clone, Copy)]
pub struct Viewing {
    pub at: Duration,
    pub video: usize,
    pub plays_av1: bool,
    pub height: u32,
    pub fetched_seconds: f64,
}

pub fn player(plays_av1: bool) -> Player {
    if plays_av1 { "av1".parse().expect("it is a codec") } else { Player::default() }
}

pub fn frame_of(height: u32) -> Size {
    Size { width: (height * 16).div_ceil(9).next_multiple_of(2), height }
}

impl Video {
    pub fn random(random: &mut Rng) -> Self {
        let (codec, height, kbps) = KINDS[random.usize(..KINDS.len())];
        let seconds = 60 * MINUTES[random.usize(..MINUTES.len())];
        let grid = plan_cuts(FrameRate::new(FPS, 1), seconds * FPS, &[]);
        let long_cuts = plan_long_cuts(&grid, None);
        let size = frame_of(height);
        let bit_rate = BitRate { average: kbps * 1000, peak: kbps * 1800 };
        let video = VideoTrack {
            codec: codec.into(),
            size,
            hdr: None,
            rate: Some(SourceRate { bit_rate, key_frame_bits: bit_rate.average / 4, reordered_percent: 0 }),
            weights: Vec::new(),
            original: if codec == "h264" { Ok(original(size, bit_rate, &long_cuts)) } else { Err(String::new()) },
            gop_starts: grid.segments().collect(),
        };
        let description = Description {
            grid,
            long_cuts,
            video: Some(video),
            audio: Vec::new(),
            text: Vec::new(),
            is_provisional: false,
        };
        let mut factor = |spread| f64::from(random_factor(random, spread));
        Self {
            description: Arc::new(description),
            weight: factor(0.7),
            best_shares: [0.66 * factor(0.3), 0.48 * factor(0.5)],
            slowness: factor(0.5),
        }
    }

    /// The true bytes in a second of an output.
    pub fn bytes_per_second(&self, output: Output) -> f64 {
        let Encoding { size, codec, rate_control, .. } = output.encoding().expect("only video is simulated");
        let video = self.description.video.as_ref().expect("it has video");
        let usual_cap = Rung::usual_cap(size, self.description.grid.rate);
        let (estimate, _) = SourceRate::estimate(video.rate, &video.codec, video.size, size, usual_cap);
        let fast = (self.weight * estimate as f64).min(rate_control.kbps().bits_per_second() as f64) / 8.0;
        if matches!(output, Output::Best(_)) { fast * self.best_shares[usize::from(codec == Codec::Av1)] } else { fast }
    }

    /// The true CPU time for a second of these outputs together.
    pub fn cpu_per_second(&self, outputs: &[Output]) -> f64 {
        let first = self.description.grid.segments().next().expect("it has segments");
        let footage = self.description.footage(0, first).expect("it has video");
        self.slowness * f64::from(Estimate::of(&footage, outputs).cpu_seconds()) / self.description.grid.seconds(first)
    }
}

/// Only its bit rate and its codec matter here.
fn original(size: Size, bit_rate: BitRate, cuts: &Grid) -> Arc<Original> {
    let video = OriginalVideo {
        stored_size: size,
        is_rotated: false,
        origin: Ticks::ZERO,
        delay_slots: 0,
        segment_bytes: Vec::new(),
    };
    Arc::new(Original {
        track: StoredTrack {
            codec: PlayerCodec::H264,
            layout: Layout::MpegTs { pid: 0 },
            time_base: TimeBase::per_second(FPS),
        },
        codecs: String::new(),
        init: Vec::new(),
        cuts: cuts.clone(),
        entries: Vec::new(),
        bit_rate,
        timing: Timing::Video(video),
    })
}

/// Returns about `views` viewings, in order of time.
pub fn viewings(videos: &[Video], views: usize, random: &mut Rng) -> Vec<Viewing> {
    let popularity = |rank: usize| ((rank + 1) as f64).powf(-ZIPF_EXPONENT);
    let in_all: f64 = (0..videos.len()).map(popularity).sum();
    let exponential = |random: &mut Rng| -(1.0 - random.f64()).ln();
    let mut viewings = Vec::new();
    for (number, video) in videos.iter().enumerate() {
        let seconds = video.description.grid.total_seconds();
        let usual_stay = seconds * (0.1 + 0.8 * random.f64());
        let release = random.bool().then(|| MONTH.mul_f64(0.8 * random.f64()));
        let lifetime = SHORTEST_NEWS.mul_f64(NEWS_SPREAD.powf(random.f64()));
        let own_views = views as f64 * popularity(number) / in_all + random.f64();
        for _ in 0..own_views as usize {
            let stay = if random.f64() < LEAVES_AT_ONCE { 0.0 } else { usual_stay * exponential(random) };
            viewings.push(Viewing {
                at: match release {
                    Some(release) => release + lifetime.mul_f64(exponential(random)),
                    None => MONTH.mul_f64(random.f64()),
                },
                video: number,
                plays_av1: random.f64() < PLAYS_AV1,
                height: HEIGHTS[random.usize(..HEIGHTS.len())],
                fetched_seconds: seconds.min(stay + BUFFERED_SECONDS),
            });
        }
    }
    viewings.retain(|viewing| viewing.at < MONTH);
    viewings.sort_by_key(|viewing| viewing.at);
    viewings
}
