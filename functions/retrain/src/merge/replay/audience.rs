//! The simulated audience. Each viewer has their own seed, so every policy meets the same audience.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use braidcast_jobs::limits::PLAYBACK_DEADLINE;
use braidcast_jobs::{JobInput, Part, Source};
use braidcast_media::{
    Description, FrameRate, Presentation, SegmentIndex, Size, VideoTrack, plan_cuts, plan_long_cuts,
};
use braidcast_merge::Front;
use braidcast_merge::limits::{API_PATIENCE, PLAYBACK_PATIENCE};
use fastrand::Rng;
use futures::future::join_all;
use tokio::time::{Instant, sleep, sleep_until};

use crate::merge::clip_of;
use crate::merge::generated::Content;

const VIDEOS: usize = 40;
const VIDEO_SECONDS: u32 = 600;
/// Each kind of video is a codec, a height, a GOP length in seconds, and a bit rate in kbit/s.
const KINDS: [(&str, u32, u32, u64); 5] = [
    ("h264", 1080, 10, 5000),
    ("h264", 720, 8, 2000),
    ("h264", 1080, 2, 6000),
    ("hevc", 2160, 2, 20_000),
    ("hevc", 1080, 10, 3000),
];
const ARRIVALS_OVER: Duration = Duration::from_secs(600);
/// Every fourth viewer joins a flash crowd on the first video, and arrives within this range of seconds.
const FLASH_CROWD: std::ops::Range<f64> = 300.0..310.0;
/// One client in this many is a program that requests clips of the flash crowd's video, in codecs that are slow to
/// encode.
const CLIP_CLIENTS: usize = 50;
const BUFFERED_SEGMENTS: u32 = 3;
/// After each segment, a viewer leaves, seeks or switches quality with these probabilities.
const LEAVES: f64 = 0.04;
const SEEKS: f64 = 0.04;
const SWITCHES: f64 = 0.05;

pub struct Video {
    pub source: Source,
    pub description: Description,
    pub content: Content,
}

pub fn videos(seed: u64) -> Arc<[Video]> {
    let mut random = Rng::with_seed(seed);
    let rate = FrameRate::new(30, 1);
    let video = |number: usize| {
        let (codec, height, gop, kbps) = KINDS[number % KINDS.len()];
        let size = Size { width: height * 16 / 9, height };
        let keys = (0..VIDEO_SECONDS).step_by(gop as usize).map(|second| second * 30).collect::<Vec<_>>();
        let grid = plan_cuts(rate, VIDEO_SECONDS * 30, &keys);
        let gop_starts = grid.segments().filter(|segment| keys.contains(&grid.slots(*segment).start)).collect();
        let track = VideoTrack {
            codec: codec.into(),
            size,
            hdr: None,
            rate: None,
            weights: Vec::new(),
            original: Err(String::new()),
            gop_starts,
        };
        let source = Source::file(number.to_string(), "", kbps * 125 * u64::from(VIDEO_SECONDS));
        Video {
            source,
            description: Description {
                long_cuts: plan_long_cuts(&grid, None),
                grid,
                video: Some(track),
                audio: Vec::new(),
                text: Vec::new(),
                is_provisional: false,
            },
            content: Content::random(&mut random),
        }
    };
    (0..VIDEOS).map(video).collect()
}

#[derive(Default)]
pub struct Visits {
    /// The blob keys of the outputs that were requested.
    pub asked_for: HashSet<String>,
    pub segments: usize,
    pub late: usize,
    pub waited: Duration,
}

pub async fn visit(front: &Front, videos: &[Video], clients: usize, seed: u64) -> Visits {
    let mut seeds = Rng::with_seed(seed);
    let client = async |(number, mut random): (usize, Rng)| {
        let in_crowd = number % 4 == 0 || number % CLIP_CLIENTS == 1;
        let crowd_arrival =
            Duration::from_secs_f64(FLASH_CROWD.start + random.f64() * (FLASH_CROWD.end - FLASH_CROWD.start));
        sleep(if in_crowd { crowd_arrival } else { ARRIVALS_OVER.mul_f64(random.f64()) }).await;
        // Squaring favours the first videos, as a catalogue's audience does.
        let video = &videos[if in_crowd { 0 } else { 1 + (random.f64().powi(2) * (videos.len() - 1) as f64) as usize }];
        if number % CLIP_CLIENTS == 1 {
            cut_clips(front, video, random).await
        } else {
            watch(front, video, random).await
        }
    };
    let all = join_all((0..clients).map(|number| (number, seeds.fork())).map(client)).await;
    let mut total = Visits::default();
    for visits in all {
        total.asked_for.extend(visits.asked_for);
        total.waited += visits.waited;
        total.segments += visits.segments;
        total.late += visits.late;
    }
    total
}

async fn watch(front: &Front, Video { source, description, .. }: &Video, mut random: Rng) -> Visits {
    let qualities = Vec::from_iter(Presentation::of(description, &front.ladder).outputs());
    let count = description.grid.segment_count();
    let mut visits = Visits::default();
    let mut quality = (random.f64().powi(2) * qualities.len() as f64) as usize;
    let mut segment = 0;
    let mut playing_since = Instant::now();
    let mut fetched = 0u32;
    while segment < count {
        sleep_until(playing_since + Duration::from_secs(2) * fetched.saturating_sub(BUFFERED_SEGMENTS)).await;
        let output = qualities[quality];
        let asked = Instant::now();
        while front
            .scheduler
            .segment(source, description, output, segment, Instant::now() + PLAYBACK_PATIENCE)
            .await
            .is_err()
        {}
        visits
            .asked_for
            .insert(JobInput { source: source.clone(), part: Part::Video(SegmentIndex(segment)) }.blob_key(&output));
        visits.segments += 1;
        visits.waited += asked.elapsed();
        visits.late += usize::from(asked.elapsed() > PLAYBACK_DEADLINE);
        segment += 1;
        fetched += 1;
        match random.f64() {
            ..LEAVES => break,
            draw if draw < LEAVES + SEEKS => {
                segment = random.u32(..count);
                playing_since = Instant::now();
                fetched = 0;
            }
            draw if draw < LEAVES + SEEKS + SWITCHES => {
                quality = if random.bool() { quality.saturating_sub(1) } else { (quality + 1).min(qualities.len() - 1) }
            }
            _ => {}
        }
    }
    visits
}

async fn cut_clips(front: &Front, Video { source, description, .. }: &Video, mut random: Rng) -> Visits {
    let mut visits = Visits::default();
    let first = random.u32(..20);
    for segment in (first..first + 5).map(SegmentIndex) {
        let input = JobInput { source: source.clone(), part: Part::Video(segment) };
        let footage = description.footage(source.size(), segment);
        let output = footage
            .and_then(|footage| clip_of(["hevc", "vp9"][random.usize(..2)], &footage))
            .expect("the video has pictures");
        while front.scheduler.make_clips(&input, description, &[output], Instant::now() + API_PATIENCE).await.is_err() {
        }
        visits.asked_for.insert(input.blob_key(&output));
    }
    visits
}
