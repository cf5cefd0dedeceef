//! Times jobs alone and merged on our worker: the tasks in Wu, Denninnart and Amini Salehi's paper, and our ladder's.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use braidcast_jobs::{JobInput, OutputMaker, Part, Source, Task};
use braidcast_media::{BEST_CODECS, Codec, Description, Encoding, Footage, Ladder, Output, Probed, SegmentIndex};
use braidcast_retrain::merge::{PAPER_TASKS, Row, clip_of, name_of_quality, sample_merge};
use braidcast_storage::{BlobReader, Folder, Memory};
use braidcast_transcode::Transcoder;
use indicatif::{ProgressBar, ProgressStyle};

use crate::median;

/// At most this many random subsets of the ladder's qualities are merged. The whole ladder is merged too.
const LADDER_MERGES: usize = 4;
/// A job is not timed again once it has taken this long in all, because noise averages out over that.
const ENOUGH_CPU_SECONDS: f64 = 1.5;
const PROGRESS_STEPS_PER_CLIP: u64 = 1000;

#[derive(clap::Args)]
pub struct MergeBench {
    /// The videos to measure. The more they differ, the better the model
    #[arg(required = true)]
    clips: Vec<PathBuf>,
    /// Where the measurements go. Segments that are already there are not measured again
    #[arg(long, env = "BRAIDCAST_OUT", default_value = "merge.csv", value_name = "FILE")]
    out: PathBuf,
    /// How many segments of each video to measure
    #[arg(long, env = "BRAIDCAST_SEGMENTS", default_value = "2")]
    segments: NonZeroUsize,
    /// How many random merges of the paper's tasks to measure on each segment
    #[arg(long, env = "BRAIDCAST_MERGES", default_value = "16")]
    merges: usize,
    /// Also time the best renditions, which takes up to a minute for each segment
    #[arg(long, env = "BRAIDCAST_TIME_BEST")]
    best: bool,
}

struct Clip {
    name: String,
    runs: u8,
    transcoder: Transcoder,
    source: Source,
    description: Arc<Description>,
}

impl MergeBench {
    /// Returns how many jobs the file then holds.
    pub async fn run(self, runs: u8) -> Result<usize> {
        ensure!(self.out.extension().is_none_or(|extension| extension != "gz"), "--out is written as plain CSV");
        let earlier = if self.out.exists() {
            Row::read_all(&self.out).with_context(|| format!("cannot resume {}", self.out.display()))?
        } else {
            Vec::new()
        };
        let mut rows: Vec<Row> = earlier.into_iter().map(|(_, row)| row).collect();
        let done: HashSet<(String, u32)> = rows.iter().map(|row| (row.video.clone(), row.segment)).collect();
        let bar = ProgressBar::new(self.clips.len() as u64 * PROGRESS_STEPS_PER_CLIP)
            .with_style(ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")?);
        for path in &self.clips {
            // A video must have one name however its path is typed, or it could land in both the training and test
            // sets.
            let path = &path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
            let name = path.display().to_string();
            let share = PROGRESS_STEPS_PER_CLIP / self.segments.get() as u64;
            bar.set_message(name.clone());
            let clip = match Clip::open(path, runs).await {
                Ok(clip) => clip,
                Err(error) => {
                    bar.suspend(|| eprintln!("skipping {name}: {error:#}"));
                    continue;
                }
            };
            // The seed depends only on the video, so that a resumed run makes the same choices.
            let mut random = fastrand::Rng::with_seed(clip.source.size());
            for segment in random.choose_multiple(clip.description.grid.segments(), self.segments.get()) {
                let mut random = random.fork();
                if !done.contains(&(name.clone(), segment.0)) {
                    rows.extend(clip.measure(segment, self.merges, &mut random, || bar.tick()).await?);
                    if self.best {
                        rows.extend(clip.measure_best(segment).await?);
                    }
                    Row::write_all(&rows, &self.out).with_context(|| format!("cannot write {}", self.out.display()))?;
                }
                bar.inc(share);
            }
        }
        bar.finish_and_clear();
        Ok(rows.len())
    }
}

impl Clip {
    async fn open(path: &Path, runs: u8) -> Result<Self> {
        let folder = path.parent().context("it is not a file")?;
        let key = path.file_name().and_then(|name| name.to_str()).context("it is not a file")?;
        let library = Arc::new(Folder::open(folder)?);
        let file = library.head(key).await?.context("it is not a file")?;
        let source = Source::file(key, file.version, file.size);
        let transcoder = Transcoder::new(library, Arc::new(Memory::default()));
        let (_, probed) =
            run(&transcoder, &JobInput { source: source.clone(), part: Part::Index }, &[Output::Description]).await?;
        match Probed::from_bytes(&probed) {
            Some(Probed::Playable(description)) if description.video.is_some() => {
                Ok(Self { name: path.display().to_string(), runs, transcoder, source, description })
            }
            Some(Probed::Unplayable(reason)) => bail!(reason),
            _ => bail!("it has no video"),
        }
    }

    /// Times some merged jobs, and each of their outputs alone.
    async fn measure(
        &self,
        segment: SegmentIndex,
        merges: usize,
        random: &mut fastrand::Rng,
        tick: impl Fn(),
    ) -> Result<Vec<Row>> {
        let part = Part::Video(segment);
        let footage = self.footage(part);
        let clips: Vec<_> = PAPER_TASKS.iter().map(|task| Some((task.to_string(), clip_of(task, &footage)?))).collect();
        let named = |output: Output| (name_of_quality(&output, &footage), output);
        let ladder: Vec<_> = self.ladder(Codec::H264).map(Output::Quality).map(named).collect();
        let mut merged: Vec<Vec<(String, Output)>> = vec![ladder.clone()];
        for _ in 0..merges {
            merged.push(sample_merge(random).into_iter().filter_map(|task| clips[task].clone()).collect());
        }
        for _ in 0..LADDER_MERGES.min(merges) {
            let degree = random.usize(2..=ladder.len().max(2));
            merged.push(random.choose_multiple(ladder.iter().cloned(), degree));
        }
        let in_av1 = random.choice(self.ladder(Codec::Av1).collect::<Vec<_>>()).map(Output::Quality).map(named);
        let alone = merged.iter().flatten().cloned().chain(in_av1).map(|task| vec![task]);

        let mut jobs: BTreeMap<String, Vec<Output>> = BTreeMap::new();
        for mut job in alone.collect::<Vec<_>>().into_iter().chain(merged) {
            job.sort_by(|a, b| a.0.cmp(&b.0));
            let (names, outputs): (Vec<String>, Vec<Output>) = job.into_iter().unzip();
            // Two tasks may give the same output for this source. For most sources, `r30` equals another task.
            if outputs.iter().collect::<HashSet<_>>().len() == outputs.len() {
                jobs.insert(names.join("+"), outputs);
            }
        }
        // This is a warm-up, because the first job on a source pays for memory that later jobs reuse.
        self.time(part, &[ladder[0].1]).await?;
        // The jobs take turns, so that a noisy spell cannot fall on all the timings of one.
        let mut timings: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        for (names, outputs) in (0..self.runs).flat_map(|_| &jobs) {
            let own = timings.entry(names).or_default();
            if own.iter().sum::<f64>() < ENOUGH_CPU_SECONDS {
                own.push(self.time(part, outputs).await?);
            }
            tick();
        }
        let cpu_seconds = |names: &str| median(timings[names].clone());
        let row = |names: &String| {
            let apart = names.split('+').map(cpu_seconds).sum();
            Row::new(&self.name, segment.0, &footage, names.clone(), cpu_seconds(names), Some(apart))
        };
        Ok(jobs.keys().map(row).collect())
    }

    /// Times the whole ladder in the best way, in each codec, on the long segment that holds `segment`.
    async fn measure_best(&self, segment: SegmentIndex) -> Result<Vec<Row>> {
        let Description { grid, long_cuts, .. } = &*self.description;
        let long = SegmentIndex(long_cuts.segments_from(0..grid.slots(segment).end).end - 1);
        let mut rows = Vec::new();
        for codec in BEST_CODECS {
            let outputs: Vec<Output> = self.ladder(codec).map(Output::Best).collect();
            let part = Part::Best(long, codec);
            let footage = self.footage(part);
            let names: Vec<String> = outputs.iter().map(|output| name_of_quality(output, &footage)).collect();
            let cpu_seconds = self.time(part, &outputs).await?;
            rows.push(Row::new(&self.name, segment.0, &footage, names.join("+"), cpu_seconds, None));
        }
        Ok(rows)
    }

    fn footage(&self, part: Part) -> Footage {
        let slots = part.video_slots(&self.description).expect("the part is video");
        self.description.footage_of(self.source.size(), slots).expect("it has video")
    }

    fn ladder(&self, codec: Codec) -> impl Iterator<Item = Encoding> {
        let ladder: Ladder = Ladder::DEFAULT.parse().expect("it is valid");
        let footage = self.footage(Part::Video(SegmentIndex(0)));
        ladder.fit(footage.size, footage.rate, codec).into_iter().map(|(_, encoding)| encoding)
    }

    /// Returns the CPU seconds of one job with a cold decoder.
    async fn time(&self, part: Part, outputs: &[Output]) -> Result<f64> {
        self.transcoder.forget_frames();
        Ok(run(&self.transcoder, &JobInput { source: self.source.clone(), part }, outputs).await?.0)
    }
}

/// Runs one job, and returns its CPU seconds and its last output.
async fn run(transcoder: &Transcoder, input: &JobInput, outputs: &[Output]) -> Result<(f64, Vec<u8>)> {
    let tasks: Vec<Task> = outputs.iter().map(|&output| Task { output, due: None, read_ahead: 0 }).collect();
    let (sender, mut made) = tokio::sync::mpsc::unbounded_channel();
    let mut last = Vec::new();
    let effort = transcoder.make(input, &tasks, sender).await?;
    while let Some((_, bytes)) = made.recv().await {
        last = bytes?.into();
    }
    Ok((effort.cpu_seconds, last))
}
