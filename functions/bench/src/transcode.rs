//! Compares Braidcast's encoding with the usual ways of running stock FFmpeg. Every figure is FFmpeg's cost over ours.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use tempfile::TempDir;

use crate::drive::{children_cpu_seconds, ffmpeg, ffprobe};
use crate::{Figures, cold_server, make_source};

const COLUMNS: &[&str] = &["per quality", "per segment", "whole ladder", "lone viewer", "seek", "bytes"];
/// The clip is copied under this name, so that no user's text reaches a command line.
const CLIP: &str = "library/clip";
/// FFmpeg uses the least CPU time on one thread.
const THRIFTY: &str = "-threads 1 -filter_threads 1";

/// FFmpeg's settings for matching one of our qualities in size, key frames and SSIM.
struct Rival {
    rendition: usize,
    filters: String,
    /// Each segment's start and duration.
    segments: Vec<(f64, f64)>,
    crf: f64,
    our_bytes: f64,
}

impl Rival {
    fn output(&self, threads: u8) -> String {
        let cuts: Vec<_> = self.segments.iter().map(|(start, _)| format!("{:.3}", (start - 0.002).max(0.0))).collect();
        let Self { filters, crf, rendition, .. } = self;
        let cuts = cuts.join(",");
        format!(
            "-map 0:V:0 -vf {filters} -c:v libx264 -preset veryfast -crf {crf:.2} -threads {threads} -sc_threshold 0 -force_key_frames {cuts} rival{rendition}.mp4"
        )
    }
}

pub async fn run(clips: &[PathBuf], runs: u8) -> Result<Figures> {
    let mut figures = Figures::new(COLUMNS);
    let scratch = TempDir::new()?;
    let generated = clips
        .is_empty()
        .then(|| make_source(scratch.path(), "generated.mp4", "1280x720", "libx264", 10))
        .transpose()?;
    for clip in clips.iter().chain(&generated) {
        eprintln!("measuring {}", clip.display());
        let folder = TempDir::new()?;
        std::fs::create_dir(folder.path().join("library"))?;
        std::fs::copy(clip, folder.path().join(CLIP)).with_context(|| format!("cannot read {}", clip.display()))?;
        let rivals = match_rivals(folder.path()).await?;
        let mut measured = Vec::new();
        for _ in 0..runs {
            measured.push(measure(folder.path(), &rivals).await?);
        }
        figures.add(clip.file_name().unwrap_or_default().to_string_lossy(), &measured);
    }
    let mean = |column: usize| {
        (figures.rows.iter().map(|(_, row)| row[column].ln()).sum::<f64>() / figures.rows.len() as f64).exp()
    };
    let means = (0..COLUMNS.len()).map(mean).collect();
    figures.add("geometric mean", &[means]);
    Ok(figures)
}

async fn match_rivals(folder: &Path) -> Result<Vec<Rival>> {
    let (server, _) = cold_server(&folder.join("library")).await?;
    let renditions = server.viewer.renditions("clip").await?;
    let qualities: Vec<_> = renditions.iter().filter_map(|each| Some((each, each.resolution()?))).collect();
    let watched = try_join_all(qualities.iter().map(|(quality, _)| server.viewer.watch(quality))).await?;
    let source = &ffprobe(folder, &format!("-select_streams V:0 -show_streams {CLIP}"))?["streams"][0];
    let full_size = format!("{}x{}", source["width"], source["height"]);
    let mut rivals = Vec::new();
    for (rendition, ((quality, size), ours)) in qualities.iter().zip(watched).enumerate() {
        std::fs::write(folder.join("ours.mp4"), &ours)?;
        let fps =
            quality.variant.as_ref().and_then(|variant| variant.frame_rate).context("a quality has a frame rate")?;
        let fps = &format!("{fps:.3}");
        let goal = ssim_db(folder, "ours.mp4", &full_size, fps)?;
        let durations = server.viewer.playlist(quality).await?.segments.into_iter().map(|(_, seconds)| seconds);
        let segments =
            durations.scan(0.0, |end, seconds| Some((std::mem::replace(end, *end + seconds), seconds))).collect();
        let filters = format!("fps={fps},scale={size},format=yuv420p");
        let mut rival = Rival { rendition, filters, segments, crf: 0.0, our_bytes: ours.len() as f64 };
        let mut score_at = |crf: f64| {
            rival.crf = crf;
            ffmpeg(folder, &format!("-i {CLIP} {}", rival.output(0)))?;
            anyhow::Ok((crf, ssim_db(folder, &format!("rival{rendition}.mp4"), &full_size, fps)?))
        };
        // SSIM in decibels is nearly linear in CRF, so two steps of the secant method find the matching CRF.
        let secant = |(a, at_a): (f64, f64), (b, at_b): (f64, f64)| {
            (b + (goal - at_b) * (b - a) / (at_b - at_a)).clamp(10.0, 45.0)
        };
        let low = score_at(20.0)?;
        let high = score_at(26.0)?;
        let near = score_at(secant(low, high))?;
        rival.crf = secant(if near.0 < 23.0 { high } else { low }, near);
        rivals.push(rival);
    }
    ensure!(!rivals.is_empty(), "the clip has no video");
    Ok(rivals)
}

/// Compares a file with the source frame by frame, at the source's size.
fn ssim_db(folder: &Path, file: &str, size: &str, fps: &str) -> Result<f64> {
    let alike = format!("scale={size}:out_range=tv,format=yuv420p,setparams=colorspace=unknown,settb=1,setpts=N");
    let graph = format!(
        "[0:V:0]{alike}[made];[1:V:0]setpts=PTS-STARTPTS,fps={fps},{alike}[source];[made][source]ssim=f=-:shortest=1"
    );
    let lines = String::from_utf8(ffmpeg(folder, &format!("-i {file} -i {CLIP} -lavfi {graph} -an -f null -"))?)?;
    let scores: Vec<f64> =
        lines.split_whitespace().filter_map(|word| word.strip_prefix("All:")?.parse().ok()).collect();
    Ok(-10.0 * (1.0 - scores.iter().sum::<f64>() / scores.len() as f64).log10())
}

async fn measure(folder: &Path, rivals: &[Rival]) -> Result<Vec<f64>> {
    let cpu = |input: &str, outputs: &str| {
        let before = children_cpu_seconds();
        ffmpeg(folder, &format!("{THRIFTY} {input} -i {CLIP} {outputs}")).map(|_| children_cpu_seconds() - before)
    };
    let part = |(start, seconds): (f64, f64)| format!("-ss {start} -t {seconds}");
    let crowd = our_cpu(folder, rivals).await?;
    let lone = our_cpu(folder, &rivals[..1]).await?;
    let alone = rivals.iter().map(|rival| cpu("", &rival.output(1))).collect::<Result<Vec<_>>>()?;
    let pieces = rivals
        .iter()
        .flat_map(|rival| rival.segments.iter().map(move |segment| cpu(&part(*segment), &rival.output(1))));
    let pieces = pieces.sum::<Result<f64>>()?;
    let together = cpu("", &rivals.iter().map(|rival| rival.output(1)).collect::<Vec<_>>().join(" "))?;
    let sizes =
        rivals.iter().map(|rival| Ok(folder.join(format!("rival{}.mp4", rival.rendition)).metadata()?.len() as f64));
    let bytes = sizes.sum::<Result<f64>>()? / rivals.iter().map(|rival| rival.our_bytes).sum::<f64>();

    let top = &rivals[0];
    let middle = rivals[0].segments.len() / 2;
    let our_seek =
        cold_server(&folder.join("library")).await?.0.viewer.time_to_segment("clip", top.rendition, |_| middle).await?;
    let began = Instant::now();
    ffmpeg(folder, &format!("{} -i {CLIP} {}", part(top.segments[middle]), top.output(0)))?;
    let seek = began.elapsed().as_secs_f64() / our_seek;
    Ok(vec![alone.iter().sum::<f64>() / crowd, pieces / crowd, together / crowd, alone[0] / lone, seek, bytes])
}

/// Plays all the `watched` qualities at once from a cold server. The probe and all read-ahead are counted.
async fn our_cpu(folder: &Path, watched: &[Rival]) -> Result<f64> {
    let (server, idle) = cold_server(&folder.join("library")).await?;
    let renditions = server.viewer.renditions("clip").await?;
    try_join_all(watched.iter().map(|rival| server.viewer.watch(&renditions[rival.rendition]))).await?;
    Ok(server.settled_cpu_seconds().await - idle)
}
