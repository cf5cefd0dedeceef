//! Publishes a 720p live stream in 2 s segments in real time, with viewers spread over three qualities.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use tempfile::TempDir;
use tokio::time::{Instant, sleep_until};

use crate::drive::{Encoder, Rendition, Viewer, ffmpeg};
use crate::{Figures, cold_server, median};

const SEGMENTS: u32 = 10;
const SEGMENT_DURATION: Duration = Duration::from_secs(2);
const FRAMES_PER_SEGMENT: f64 = 60.0;
const QUALITIES: usize = 3;
const COLUMNS: &[&str] =
    &["to playable, median s", "worst s", "decodes a segment", "encodes a segment", "CPU s a segment"];

#[derive(clap::Args)]
pub struct LiveBench {
    /// A clip with audio, which is looped [default: a generated one]
    clip: Option<PathBuf>,
}

impl LiveBench {
    pub async fn run(self, runs: u8) -> Result<Figures> {
        let folder = TempDir::new()?;
        let library = TempDir::new()?;
        let mut figures = Figures::new(COLUMNS);
        let input = match self.clip {
            Some(clip) => {
                std::os::unix::fs::symlink(clip.canonicalize()?, folder.path().join("clip"))?;
                "-stream_loop -1 -i clip"
            }
            None => "-f lavfi -i testsrc2=s=1280x720:r=30 -f lavfi -i sine",
        };
        let encode = "-s 1280x720 -r 30 -c:v libx264 -preset veryfast -tune zerolatency -pix_fmt yuv420p \
            -force_key_frames expr:gte(t,n_forced*2) -maxrate 6M -bufsize 6M -c:a aac";
        ffmpeg(folder.path(), &format!("{input} -t {} {encode} -f hls -hls_time 2 index.m3u8", 2 * (SEGMENTS + 1)))?;
        for viewers in [0, QUALITIES, 500] {
            let mut measured = Vec::new();
            for _ in 0..runs {
                measured.push(broadcast(folder.path(), library.path(), viewers).await?);
            }
            figures.add(format!("{viewers} viewers"), &measured);
        }
        Ok(figures)
    }
}

async fn broadcast(segments: &Path, library: &Path, viewers: usize) -> Result<Vec<f64>> {
    let (server, _) = cold_server(library).await?;
    let viewer = &server.viewer;
    let encoder = Encoder::create(&server.viewer, "bench").await?;
    let segment = |number: u32| std::fs::read(segments.join(format!("index{number}.ts")));
    encoder.publish(0, segment(0)?, false).await?;
    let renditions = viewer.renditions(&encoder.key).await?;
    let audio = renditions.iter().find(|rendition| rendition.name == "audio").context("the clip has no sound")?;
    let watch = async |number: usize| {
        tokio::try_join!(
            fetch_newest_segment(viewer, &renditions[number % QUALITIES]),
            fetch_newest_segment(viewer, audio)
        )
        .map(drop)
    };
    try_join_all((0..viewers).map(watch)).await?;
    let counts = async || {
        let cpu_seconds = server.settled_cpu_seconds().await;
        let encodes =
            viewer.metric("outputs_total{how=\"merged\"").await? + viewer.metric("outputs_total{how=\"alone\"").await?;
        anyhow::Ok([viewer.metric("decoded_frames_total").await? / FRAMES_PER_SEGMENT, encodes, cpu_seconds])
    };
    let before = counts().await?;
    let began = Instant::now();
    let mut waits = Vec::new();

    for number in 1..=SEGMENTS {
        let bytes = segment(number)?;
        let due = began + SEGMENT_DURATION * (number - 1);
        sleep_until(due).await;
        let uploaded = Instant::now();
        encoder.publish(number as usize, bytes, false).await?;
        // One viewer of each quality asks at once. The other viewers' requests are spread over the segment's duration.
        let first = async {
            try_join_all((0..viewers.min(QUALITIES)).map(watch)).await?;
            anyhow::Ok(uploaded.elapsed().as_secs_f64())
        };
        let others = (QUALITIES..viewers).map(async |at| {
            sleep_until(due + SEGMENT_DURATION.mul_f64(0.95 * at as f64 / viewers as f64)).await;
            watch(at).await
        });
        let (wait, _) = tokio::try_join!(first, try_join_all(others))?;
        waits.push(wait);
    }
    let costs = counts().await?.into_iter().zip(before).map(|(after, before)| (after - before) / f64::from(SEGMENTS));
    let worst_wait = waits.iter().copied().fold(0.0, f64::max);
    Ok([median(waits), worst_wait].into_iter().chain(costs).collect())
}

async fn fetch_newest_segment(viewer: &Viewer, rendition: &Rendition) -> Result<Vec<u8>> {
    viewer.get(&viewer.playlist(rendition).await?.segments.last().context("the playlist is empty")?.0).await
}
