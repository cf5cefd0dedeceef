//! Timed jobs, as `braidcast bench merge` writes them and as the paper's authors published them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use braidcast_media::limits::OUTPUT_FPS;
use braidcast_media::{Codec, Footage, FrameRate, Kbps, Output, Packets, Size};
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use super::operations::output_of;

#[derive(Clone)]
pub struct Measurement {
    /// Copies of one original in other formats all have its name.
    pub video: String,
    pub footage: Footage,
    pub outputs: Vec<Output>,
    /// It is known only if each output was also timed alone.
    pub saving: Option<f32>,
    pub cpu_seconds: f32,
    pub at: Option<WallTime>,
}

impl Measurement {
    /// A job of one output saves nothing, and so says nothing about saving.
    pub fn merged_saving(&self) -> Option<f32> {
        self.saving.filter(|_| self.outputs.len() > 1)
    }
}

/// One line of the file. If the columns that describe the source are missing, the source is taken to be the paper's:
/// two seconds of 720p H.264 at 30 fps.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub video: String,
    pub segment: u32,
    /// The names of the outputs, joined by `+`.
    ops: String,
    merged_cpu_s: f32,
    saving: Option<f32>,

    source_kbps: Option<f64>,
    source_codec: Option<String>,
    width: Option<u32>,
    height: Option<u32>,
    fps: Option<f64>,
    hdr: Option<bool>,
    #[serde(rename = "sound")]
    has_audio: Option<bool>,
    frames: Option<u32>,
    catch_up: Option<u32>,
    source_bytes: Option<u64>,
    key_frames: Option<u32>,
    key_frame_bytes: Option<u64>,
    reordered_percent: Option<u8>,
    /// The time is in Unix milliseconds.
    measured_at: Option<WallTime>,
}

impl Row {
    pub fn new(
        video: &str,
        segment: u32,
        footage: &Footage,
        ops: String,
        cpu_seconds: f64,
        separate_cpu_seconds: Option<f64>,
    ) -> Self {
        Self {
            video: video.into(),
            segment,
            ops,
            merged_cpu_s: cpu_seconds as f32,
            saving: separate_cpu_seconds.map(|separate| (1.0 - cpu_seconds / separate) as f32),
            source_kbps: Some(footage.kbps.0.into()),
            source_codec: Some(footage.codec.map_or("other", Codec::name).into()),
            width: Some(footage.size.width),
            height: Some(footage.size.height),
            fps: Some(footage.rate.fps()),
            hdr: Some(footage.hdr),
            has_audio: Some(footage.has_audio),
            frames: Some(footage.frames),
            catch_up: Some(footage.catch_up),
            source_bytes: footage.packets.map(|packets| packets.bytes),
            key_frames: footage.packets.map(|packets| packets.key_frames),
            key_frame_bytes: footage.packets.map(|packets| packets.key_frame_bytes),
            reordered_percent: footage.packets.map(|packets| packets.reordered_percent),
            measured_at: Some(WallTime::now()),
        }
    }

    fn measurement(self) -> Result<Measurement> {
        let fps = self.fps.unwrap_or(30.0);
        let size = Size { width: self.width.unwrap_or(1280), height: self.height.unwrap_or(720) };
        ensure!(
            OUTPUT_FPS.contains(&fps) && size.pixels() > 0 && self.frames != Some(0),
            "its source has no size, frame rate or frames"
        );
        ensure!(self.merged_cpu_s.is_normal() && self.merged_cpu_s > 0.0, "`merged_cpu_s` must be above 0");
        ensure!(
            self.saving.is_none_or(|saving| saving.is_finite() && saving < 1.0),
            "`saving` must be a fraction below 1"
        );
        let footage = Footage {
            codec: Codec::named(self.source_codec.as_deref().unwrap_or("h264")),
            size,
            rate: FrameRate::near(fps, 0.0002),
            hdr: self.hdr.unwrap_or(false),
            has_audio: self.has_audio.unwrap_or(false),
            kbps: Kbps(self.source_kbps.unwrap_or(0.0) as u32),
            frames: self.frames.unwrap_or(60),
            catch_up: self.catch_up.unwrap_or(0),
            packets: self.source_bytes.map(|bytes| Packets {
                bytes,
                key_frames: self.key_frames.unwrap_or(0),
                key_frame_bytes: self.key_frame_bytes.unwrap_or(0),
                reordered_percent: self.reordered_percent.unwrap_or(0),
            }),
        };
        let outputs = self
            .ops
            .split('+')
            .map(|name| output_of(name, &footage).with_context(|| format!("{name:?} is no operation")));
        let outputs = outputs.collect::<Result<_>>()?;
        Ok(Measurement {
            video: original_of(&self.video),
            footage,
            outputs,
            saving: self.saving,
            cpu_seconds: self.merged_cpu_s,
            at: self.measured_at,
        })
    }

    /// Replaces the file atomically, because a benchmark may be interrupted at any moment.
    pub fn write_all(rows: &[Self], path: &Path) -> Result<()> {
        let unfinished = path.with_added_extension("part");
        let mut writer = csv::Writer::from_path(&unfinished)?;
        for row in rows {
            writer.serialize(row)?;
        }
        writer.flush()?;
        Ok(std::fs::rename(unfinished, path)?)
    }

    /// Reads CSV, which may be gzipped. Each row comes with its line number.
    pub fn read_all(path: &Path) -> Result<Vec<(u64, Self)>> {
        let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(crate::text::open(path)?);
        let columns: csv::StringRecord = reader.headers()?.iter().map(str::to_lowercase).collect();
        let required = ["video", "segment", "ops", "merged_cpu_s", "saving"];
        ensure!(
            required.iter().all(|name| columns.iter().any(|column| column == *name)),
            "its first line must name the columns {}, with commas between",
            required.join(", ")
        );
        let mut rows = Vec::new();
        for record in reader.records() {
            let record = record?;
            if record.iter().all(str::is_empty) {
                continue;
            }
            let line = record.position().map_or(0, csv::Position::line);
            rows.push((line, record.deserialize(Some(&columns))?));
        }
        Ok(rows)
    }
}

/// A copy of `talk.mp4` has a name such as `talk@4k.mkv`.
fn original_of(video: &str) -> String {
    let path = Path::new(video);
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    path.with_file_name(stem.split('@').next().unwrap_or_default()).display().to_string()
}

pub fn read(path: &Path) -> Result<Vec<Measurement>> {
    let measure = |(line, row): (u64, Row)| row.measurement().with_context(|| format!("line {line}"));
    Row::read_all(path)
        .and_then(|rows| rows.into_iter().map(measure).collect())
        .with_context(|| format!("cannot read {}", path.display()))
}
