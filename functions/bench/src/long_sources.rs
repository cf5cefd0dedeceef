//! Times the start of encoded playback for generated sources that are long, large or without an index.

use std::path::{Path, PathBuf};

use anyhow::Result;
use futures::future::try_join_all;
use tempfile::TempDir;

use crate::drive::ffmpeg;
use crate::{Figures, cold_server};

const GOP_SECONDS: u32 = 10;

/// Makes moving, grainy video at 30 frames a second, with B-frames, 10 s GOPs and audio. It encodes one GOP and repeats
/// it. A `name` that holds `fragmented` gives a fragmented MP4.
pub fn make_source(folder: &Path, name: &str, size: &str, encoder: &str, seconds: u32) -> Result<PathBuf> {
    let gop = format!("{size}-{encoder}.mp4");
    if !folder.join(&gop).exists() {
        let width: f64 = size.split('x').next().unwrap_or_default().parse()?;
        let kbps = (5000.0 * (width / 1920.0).powf(1.6)).round();
        let video = format!("testsrc2=s={size}:r=30:d={GOP_SECONDS},noise=alls=6:allf=t,scroll=h=0.002");
        let preset = if encoder == "libx265" {
            "superfast -x265-params log-level=none:scenecut=0"
        } else {
            "veryfast -sc_threshold 0"
        };
        let inputs = format!("-f lavfi -i {video} -f lavfi -i sine=r=48000:d={GOP_SECONDS}");
        ffmpeg(folder, &format!("{inputs} -c:v {encoder} -preset {preset} -g 300 -b:v {kbps}k -ac 2 {gop}"))?;
    }
    let loops = seconds.div_ceil(GOP_SECONDS) - 1;
    let flags = if name.contains("fragmented") { "-movflags frag_keyframe+delay_moov+skip_trailer" } else { "" };
    ffmpeg(folder, &format!("-stream_loop {loops} -i {gop} -c copy {flags} {name}"))?;
    Ok(folder.join(name))
}

pub async fn length(runs: u8) -> Result<Figures> {
    let mut figures = Figures::new(&[
        "file, MB",
        "read, MB",
        "first segment, s",
        "once probed, s",
        "worker, MB",
        "with every quality, MB",
    ]);
    let folder = TempDir::new()?;
    let long = ["2-hours.mp4", "2-hours.mkv", "2-hours.ts", "2-hours-fragmented.mp4", "2-hours.avi"];
    for (name, seconds) in [("1-minute.mp4", 60)].into_iter().chain(long.map(|name| (name, 7200))) {
        eprintln!("measuring {name}");
        let source = make_source(folder.path(), name, "1920x1080", "libx264", seconds)?;
        std::fs::File::open(&source)?.sync_all()?;
        let mut measured = Vec::new();
        for _ in 0..runs {
            let (server, _) = cold_server(folder.path()).await?;
            let first = server.viewer.time_to_segment(name, 0, |_| 0).await?;
            server.settled_cpu_seconds().await;
            let read = server.viewer.metric("source_bytes_total").await?;
            let alone = server.worker_peak_bytes();
            // Like the first segment, this one starts a GOP.
            let probed = server.viewer.time_to_segment(name, 0, |count| count / 10 * 5).await?;
            server.settled_cpu_seconds().await;
            let renditions = server.viewer.renditions(name).await?;
            let playlists = try_join_all(renditions.iter().map(|each| server.viewer.playlist(each))).await?;
            for segment in 6..9 {
                try_join_all(playlists.iter().map(|playlist| server.viewer.get(&playlist.segments[segment].0))).await?;
            }
            let megabytes = |bytes: u64| bytes as f64 / 1e6;
            let size = megabytes(source.metadata()?.len());
            let together = server.worker_peak_bytes();
            measured.push(vec![size, read / 1e6, first, probed, megabytes(alone), megabytes(together)]);
        }
        figures.add(name, &measured);
        std::fs::remove_file(source)?;
    }
    Ok(figures)
}

pub async fn seek(runs: u8) -> Result<Figures> {
    let mut figures = Figures::new(&["start of a GOP, s", "end of a GOP, s"]);
    let folder = TempDir::new()?;
    for (lines, size) in [("1080p", "1920x1080"), ("4K", "3840x2160")] {
        for (codec, encoder) in [("H.264", "libx264"), ("HEVC", "libx265")] {
            eprintln!("measuring {lines} {codec}");
            make_source(folder.path(), "source.mp4", size, encoder, 3 * GOP_SECONDS)?;
            let mut measured = vec![Vec::new(); runs.into()];
            let mut quality = String::new();
            for run in &mut measured {
                for segment in [5, 9] {
                    let (server, _) = cold_server(folder.path()).await?;
                    run.push(server.viewer.time_to_segment("source.mp4", 0, |_| segment).await?);
                    quality = server.viewer.renditions("source.mp4").await?.remove(0).name;
                }
            }
            figures.add(format!("{lines} {codec} to {quality}"), &measured);
        }
    }
    Ok(figures)
}
