//! Compares playing an original with `ffmpeg -c copy`, which other servers run for a player that decodes the source.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use tempfile::TempDir;

use crate::drive::{EVERY_CODEC, children_cpu_seconds, ffmpeg};
use crate::{Figures, cold_server, make_source};

const SECONDS: u32 = 600;
const TO_HLS: &str = "-an -c copy -f hls -hls_segment_type fmp4 -hls_list_size 0 rival/index.m3u8";

pub async fn run(runs: u8) -> Result<Figures> {
    let mut figures = Figures::new(&["CPU, s", "FFmpeg's CPU, s", "seek, ms", "FFmpeg's seek, ms"]);
    let folder = TempDir::new()?;
    std::fs::create_dir(folder.path().join("rival"))?;
    for (name, encoder) in
        [("h264.mp4", "libx264"), ("h264.mkv", "libx264"), ("h264.ts", "libx264"), ("hevc.mp4", "libx265")]
    {
        eprintln!("measuring {name}");
        make_source(folder.path(), name, "1280x720", encoder, SECONDS)?;
        let mut measured = Vec::new();
        for _ in 0..runs {
            measured.push(measure(folder.path(), name).await?);
        }
        figures.add(name, &measured);
    }
    Ok(figures)
}

async fn measure(folder: &Path, name: &str) -> Result<Vec<f64>> {
    let (server, idle) = cold_server(folder).await?;
    let viewer = server.viewer.with_query(EVERY_CODEC);
    viewer.watch(&viewer.renditions(name).await?[0]).await?;
    let our_cpu = server.settled_cpu_seconds().await - idle;
    drop(server);

    let before = children_cpu_seconds();
    ffmpeg(folder, &format!("-i {name} {TO_HLS}"))?;
    let their_cpu = children_cpu_seconds() - before;

    let (server, _) = cold_server(folder).await?;
    let our_seek = server.viewer.with_query(EVERY_CODEC).time_to_segment(name, 0, |count| count / 2).await?;
    let began = Instant::now();
    ffmpeg(folder, &format!("-ss {} -t 10 -i {name} {TO_HLS}", SECONDS / 2))?;
    Ok(vec![our_cpu, their_cpu, our_seek * 1e3, began.elapsed().as_secs_f64() * 1e3])
}
