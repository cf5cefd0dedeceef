//! Times jobs alone and merged on our worker: the tasks in Wu, Denninnart and Amini Salehi's paper, and our ladder's.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use braidcast_jobs::{JobInput, OutputMaker, Part, Source, Task};
use braidcast_media::{Codec, Description, Ladder, Output, Probed, SegmentIndex};
use braidcast_retrain::merge::{PAPER_TASKS, Row, clip_of, name_of_quality, sample_merge};
use braidcast_storage::{BlobReader, Folder, Memory};
use braidcast_transcode::Transcoder;
use indicatif::{ProgressBar, ProgressStyle};

/// How many random subsets of the ladder's qualities are merged. The whole ladder is merged too.
const LADDER_MERGES: usize = 4;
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
}

struct Clip {
    transcoder: Transcoder,
    source: Source,
    description: Arc<Description>,
}

impl MergeBench {
    /// Returns how many jobs the file then holds.
    pub async fn run(self) -> Result<usize> {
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
            let clip = match Clip::open(path).await {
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
                    rows.extend(clip.measure(&name, segment, self.merges, &mut random, || bar.tick()).await?);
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
    async fn open(path: &Path) -> Result<Self> {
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
                Ok(Self { transcoder, source, description })
            }
            Some(Probed::Unplayable(reason)) => bail!(reason),
            _ => bail!("it has no video"),
        }
    }

    /// Times every task alone and then the merged jobs, each with a cold decoder.
    async fn measure(
        &self,
        name: &str,
        segment: SegmentIndex,
        merges: usize,
        random: &mut fastrand::Rng,
        tick: impl Fn(),
    ) -> Result<Vec<Row>> {
        let input = JobInput { source: self.source.clone(), part: Part::Video(segment) };
        let footage = self.description.footage(self.source.size(), segment);
        let footage = footage.expect("it has pictures");
        let mut tasks: Vec<(String, Output)> =
            PAPER_TASKS.iter().filter_map(|task| Some((task.to_string(), clip_of(task, &footage)?))).collect();
        let default_ladder: Ladder = Ladder::DEFAULT.parse().map_err(anyhow::Error::msg)?;
        let qualities = default_ladder.fit(footage.size, footage.rate, Codec::H264);
        let ladder = tasks.len()..tasks.len() + qualities.len();
        tasks.extend(qualities.iter().map(|(_, each)| (name_of_quality(each, &footage), Output::Quality(*each))));

        let mut jobs: Vec<Vec<usize>> = (0..tasks.len()).map(|task| vec![task]).collect();
        jobs.extend((0..merges).map(|_| sample_merge(random)));
        let degrees: Vec<usize> =
            (0..LADDER_MERGES).map(|_| random.usize(2..=ladder.len().max(2))).chain([ladder.len()]).collect();
        jobs.extend(degrees.into_iter().map(|degree| random.choose_multiple(ladder.clone(), degree)));
        for job in &mut jobs {
            job.sort_unstable();
        }

        // This is a warm-up, because the first job on a source pays for memory that later jobs reuse.
        run(&self.transcoder, &input, &[tasks[ladder.start].1]).await?;
        let mut rows = Vec::new();
        let mut alone = Vec::new();
        let mut seen = HashSet::new();
        for job in &jobs {
            let outputs: Vec<Output> = job.iter().map(|task| tasks[*task].1).collect();
            // Two tasks may give the same output for this source. For most sources, `r30` equals another task.
            if !seen.insert(job) || outputs.iter().collect::<HashSet<_>>().len() < outputs.len() {
                continue;
            }
            self.transcoder.forget_frames();
            let (cpu_seconds, _) = run(&self.transcoder, &input, &outputs).await?;
            if job.len() == 1 {
                alone.push(cpu_seconds);
            }
            let names = job.iter().map(|task| tasks[*task].0.as_str()).collect::<Vec<_>>().join("+");
            let cpu_seconds_alone = job.iter().map(|task| alone[*task]).sum();
            rows.push(Row::new(name, segment.0, &footage, names, cpu_seconds, cpu_seconds_alone));
            tick();
        }
        Ok(rows)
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
