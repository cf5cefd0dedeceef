//! Start-up on generated sources that are long, large or hard to enter.

use std::path::{Path, PathBuf};

use anyhow::Result;
use futures::future::try_join_all;
use tempfile::TempDir;

use crate::drive::ffmpeg;
use crate::{Figures, cold_server};

const GOP_SECONDS: u32 = 10;

/// A moving, grainy picture at 30 frames a second, with B-frames, 10 s GOPs and sound. One GOP is encoded, and repeated.
pub fn make_source(folder: &Path, name: &str, size: &str, encoder: &str, seconds: u32) -> Result<PathBuf> {
    let gop = format!("{size}-{encoder}.mp4");
    if !folder.join(&gop).exists() {
        let width: f64 = size.split('x').next().unwrap_or_default().parse()?;
        let kbps = (5000.0 * (width / 1920.0).powf(1.6)).round();
        let picture = format!("testsrc2=s={size}:r=30:d={GOP_SECONDS},noise=alls=6:allf=t,scroll=h=0.002");
        let preset = if encoder == "libx265" {
            "superfast -x265-params log-level=none:scenecut=0"
        } else {
            "veryfast -sc_threshold 0"
        };
        let inputs = format!("-f lavfi -i {picture} -f lavfi -i sine=r=48000:d={GOP_SECONDS}");
        ffmpeg(folder, &format!("{inputs} -c:v {encoder} -preset {preset} -g 300 -b:v {kbps}k -ac 2 {gop}"))?;
    }
    ffmpeg(folder, &format!("-stream_loop {} -i {gop} -c copy {name}", seconds.div_ceil(GOP_SECONDS) - 1))?;
    Ok(folder.join(name))
}

pub async fn length(runs: u8) -> Result<Figures> {
    let mut figures = Figures::new(&["first segment, s", "once probed, s", "worker, MB", "with every quality, MB"]);
    let folder = TempDir::new()?;
    for (name, seconds) in [("1-minute.mp4", 60), ("2-hours.mp4", 7200), ("1-minute.mkv", 60), ("2-hours.mkv", 7200)] {
        eprintln!("measuring {name}");
        let source = make_source(folder.path(), name, "1920x1080", "libx264", seconds)?;
        std::fs::File::open(&source)?.sync_all()?;
        let mut measured = Vec::new();
        for _ in 0..runs {
            let (server, _) = cold_server(folder.path()).await?;
            let first = server.viewer.time_to_segment(name, 0, |_| 0).await?;
            server.settled_cpu_seconds().await;
            let alone = server.worker_peak_bytes();
            // At the start of a GOP, like the first.
            let probed = server.viewer.time_to_segment(name, 0, |count| count / 10 * 5).await?;
            server.settled_cpu_seconds().await;
            let renditions = server.viewer.renditions(name).await?;
            let playlists = try_join_all(renditions.iter().map(|each| server.viewer.playlist(each))).await?;
            for segment in 6..9 {
                try_join_all(playlists.iter().map(|playlist| server.viewer.get(&playlist.segments[segment].0))).await?;
            }
            measured.push(vec![first, probed, alone as f64 / 1e6, server.worker_peak_bytes() as f64 / 1e6]);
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
            for run in &mut measured {
                for segment in [5, 9] {
                    run.push(
                        cold_server(folder.path())
                            .await?
                            .0
                            .viewer
                            .time_to_segment("source.mp4", 0, |_| segment)
                            .await?,
                    );
                }
            }
            figures.add(format!("{lines} {codec}"), &measured);
        }
    }
    Ok(figures)
}
