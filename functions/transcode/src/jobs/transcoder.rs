//! Runs the media work of a job, and keeps the source open for the next job.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use braidcast_jobs::{Cost, Failure, JobInput, MadeOutput, OutputMaker, Part, Progress, Source, Task};
use braidcast_media::live::Examination;
use braidcast_media::{Encoding, Output, Probed, SegmentIndex};
use braidcast_remux::ReadSource;
use braidcast_storage::{BlobReader, Blobs};
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::mpsc::UnboundedSender;

use super::fast::{self, CarryOver};
use super::round::VideoRound;
use super::video_init::VideoInit;
use super::{audio, best, poster, text};
use crate::encode::recipe;
use crate::error::{Error, Result};
use crate::read::{IndexedSource, SourceFile};
use crate::{ffmpeg, probe};

/// It runs one job at a time.
#[derive(Clone)]
pub struct Transcoder {
    library: Arc<dyn BlobReader>,
    state: Arc<dyn Blobs>,
    progress: Progress,
    open: Arc<Mutex<Option<OpenSource>>>,
}

struct OpenSource {
    source: Arc<IndexedSource>,
    carry_over: CarryOver,
}

impl Transcoder {
    pub fn new(library: Arc<dyn BlobReader>, state: Arc<dyn Blobs>) -> Self {
        ffmpeg::init();
        Self { library, state, progress: Progress::default(), open: Arc::default() }
    }

    /// Closes the last source and gives its memory back.
    pub fn close_source(&self) {
        self.take_open();
        ffmpeg::release_memory();
    }

    /// Makes the next job decode from a key frame again. Benchmarks of cold jobs need this.
    pub fn forget_frames(&self) {
        if let Some(open) = &mut *self.open.lock().expect("it is only swapped") {
            open.carry_over = CarryOver::default();
        }
    }

    fn take_open(&self) -> Option<OpenSource> {
        self.open.lock().expect("it is only swapped").take()
    }

    fn file(&self, source: Source) -> Result<Arc<SourceFile>> {
        let store: Arc<dyn BlobReader> = match source {
            Source::File(_) => self.library.clone(),
            Source::Live(_) => self.state.clone(),
        };
        Ok(SourceFile::open(source, store, self.progress.clone())?)
    }

    /// An upload that cannot be played is a finding, not a failure of the job.
    async fn examine(&self, source: &Source, made: UnboundedSender<MadeOutput>) -> Result<Cost> {
        let this = self.clone();
        let upload = source.clone();
        let found = match off_the_runtime(move || probe::examine(&this.file(upload)?)).await {
            Err(Error::Unplayable(reason)) => Err(reason),
            examined => Ok(examined?),
        };
        made.send((Output::Examination, Ok(Examination(found).to_bytes().into()))).ok();
        Ok(Cost { source_bytes: source.size(), ..Cost::default() })
    }

    /// If `work` fails or panics, the source is closed.
    async fn with_open<T: Send + 'static>(
        &self,
        source: &Source,
        work: impl FnOnce(&mut OpenSource) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        let source = source.clone();
        off_the_runtime(move || {
            let mut open = match this.take_open() {
                Some(open) if open.source.file.source == source => open,
                last => {
                    let is_next_piece = |last: &OpenSource| {
                        matches!(source, Source::Live(_)) && last.source.file.source.video() == source.video()
                    };
                    let carry_over = last.filter(is_next_piece).map(|last| last.carry_over.for_next_piece());
                    let indexed = probe::open_indexed(this.file(source)?, this.state)?;
                    OpenSource { source: Arc::new(indexed), carry_over: carry_over.unwrap_or_default() }
                }
            };
            // FFmpeg takes a failed read for damage, so the store's own error is the one to report.
            let outcome =
                work(&mut open).map_err(|error| open.source.file.check().err().map_or(error, Error::Store))?;
            *this.open.lock().expect("it is only swapped") = open.source.file.check().is_ok().then_some(open);
            Ok(outcome)
        })
        .await
    }
}

#[async_trait]
impl OutputMaker for Transcoder {
    async fn fetch(&self, input: &JobInput) -> std::result::Result<(), Failure> {
        // For a probe, opening the source is the work itself.
        if input.part == Part::Index { Ok(()) } else { Ok(self.with_open(&input.source, |_| Ok(())).await?) }
    }

    fn has_fetched(&self, input: &JobInput) -> bool {
        let open = self.open.lock().expect("it is only swapped");
        open.as_ref().is_some_and(|open| open.source.file.source == input.source)
    }

    async fn make(
        &self,
        input: &JobInput,
        tasks: &[Task],
        made: UnboundedSender<MadeOutput>,
    ) -> std::result::Result<Cost, Failure> {
        let began = cpu_seconds();
        if tasks.iter().any(|task| task.output == Output::Examination) {
            let cost = self.examine(&input.source, made).await?;
            return Ok(Cost { cpu_seconds: cpu_seconds() - began, ..cost });
        }
        let part = input.part;
        let is_for_description = tasks.iter().any(|task| task.output == Output::Description);
        let tasks = tasks.to_vec();
        let progress = self.progress.clone();
        let sender = made.clone();
        let round = self.with_open(&input.source, move |open| {
            let deliver = |output, bytes: Result<Vec<u8>>| {
                sender.send((output, bytes.map(Into::into).map_err(Into::into))).ok();
            };
            let decoded_frames = open.make(part, &tasks, &progress, &deliver)?;
            let file = &open.source.file;
            let description = &open.source.index.description;
            let footage =
                part.video_slots(description).and_then(|slots| description.footage_of(file.source.own_bytes(), slots));
            Ok(Cost { decoded_frames, source_bytes: file.take_bytes_read(), cpu_seconds: 0.0, footage })
        });
        let cost = match round.await {
            Err(Error::Unplayable(reason)) if is_for_description => {
                made.send((Output::Description, Ok(Probed::Unplayable(reason).to_bytes().into()))).ok();
                Cost::default()
            }
            cost => cost?,
        };
        Ok(Cost { cpu_seconds: cpu_seconds() - began, ..cost })
    }

    fn progress(&self) -> &Progress {
        &self.progress
    }
}

impl OpenSource {
    /// Returns how many video frames it decoded.
    fn make(
        &mut self,
        part: Part,
        tasks: &[Task],
        progress: &Progress,
        deliver: &(dyn Fn(Output, Result<Vec<u8>>) + Sync),
    ) -> Result<u64> {
        let source = &self.source;
        let segment = part.segment().unwrap_or(SegmentIndex(0));
        let (for_video, others): (Vec<Task>, Vec<Task>) =
            tasks.iter().partition(|task| task.output.encoding().is_some());
        for task in tasks {
            if !source.index.description.can_make(&task.output, segment) {
                return Err(Error::unplayable("it has no such track or segment"));
            }
        }
        for task in others {
            deliver(task.output, self.make_alone(task.output, segment, progress));
        }
        let Some(slots) = part.video_slots(&source.index.description) else { return Ok(0) };
        let round = VideoRound { source, slots, progress, deliver };
        match part {
            Part::Best(..) => best::run(&round, &for_video, &mut self.carry_over.frames)?,
            _ => fast::run(&round, &for_video, &mut self.carry_over)?,
        }
        Ok(self.carry_over.frames.take_decoded_count())
    }

    /// Makes an output that shares no decoded frames with another.
    fn make_alone(&self, output: Output, segment: SegmentIndex, progress: &Progress) -> Result<Vec<u8>> {
        let source = &self.source;
        let description = &source.index.description;
        match output {
            Output::Description => Ok(Probed::Playable(Arc::new(description.clone())).to_bytes()),
            Output::PacketTable => Ok(source.read_table(0..u64::MAX)?.into()),
            Output::Poster => poster::jpeg(source, progress),
            Output::Text(track) => text::window(source, &source.index.text[usize::from(track)], segment),
            Output::Audio(encoding) => audio::segment(source, encoding, segment),
            Output::AudioInit(encoding) => {
                audio::init_segment(&description.audio[usize::from(encoding.track)], encoding)
            }
            Output::QualityInit(encoding) => self.video_init(encoding).for_fast_segments(),
            Output::BestInit(encoding) => self.video_init(encoding).for_best_segments(),
            Output::Examination | Output::Quality(_) | Output::Best(_) | Output::Clip(_) => {
                unreachable!("the caller makes these")
            }
        }
    }

    fn video_init(&self, encoding: Encoding) -> VideoInit<'_> {
        VideoInit {
            encoding,
            appearance: &self.source.index.video().appearance,
            grid_rate: self.source.index.description.grid.rate,
            delay: recipe::delay(&self.source.file.source, encoding.codec),
        }
    }
}

async fn off_the_runtime<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(Error::internal("a worker panicked")))
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
