//! The [`Maker`] that does the media work, and keeps its last source open for the next job.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use braidcast_jobs::{Data, Effort, Failure, Made, Maker, Part, Progress, Source, Want};
use braidcast_media::live::Examined;
use braidcast_media::{Bits, Output, Probed};
use braidcast_storage::{BlobReader, Blobs};
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::mpsc::UnboundedSender;

use crate::error::{Error, Result};
use crate::indexed::Indexed;
use crate::source_file::SourceFile;
use crate::video_job::{VideoRound, Warm};
use crate::{audio_job, copy_job, ffmpeg, poster_job, probe, text_job};

/// It runs one job at a time.
#[derive(Clone)]
pub struct Transcoder {
    library: Arc<dyn BlobReader>,
    cache: Arc<dyn Blobs>,
    progress: Progress,
    open: Arc<Mutex<Option<Open>>>,
}

struct Open {
    source: Arc<Indexed>,
    warm: Warm,
}

impl Transcoder {
    pub fn new(library: Arc<dyn BlobReader>, cache: Arc<dyn Blobs>) -> Self {
        ffmpeg::init();
        Self { library, cache, progress: Progress::default(), open: Arc::default() }
    }

    /// Closes the last source and gives its memory back.
    pub fn cool_down(&self) {
        self.take_open();
        ffmpeg::release_memory();
    }

    /// Makes the next job decode from a key frame again, as a benchmark of cold jobs needs.
    pub fn forget_pictures(&self) {
        self.open.lock().expect("it is only swapped").iter_mut().for_each(|open| open.warm = Warm::default());
    }

    fn take_open(&self) -> Option<Open> {
        self.open.lock().expect("it is only swapped").take()
    }

    fn file(&self, source: Source) -> Result<Arc<SourceFile>> {
        let store: Arc<dyn BlobReader> = if source.feed.is_some() { self.cache.clone() } else { self.library.clone() };
        SourceFile::open(source, store, self.progress.clone())
    }

    /// An upload that cannot be played is a finding, not a failure of the job.
    async fn examine(&self, source: &Source, made: UnboundedSender<Made>) -> Result<Effort> {
        let (this, upload) = (self.clone(), source.clone());
        let found = match off_the_runtime(move || probe::examine(&this.file(upload)?)).await {
            Err(Error::Unplayable(reason)) => Err(reason),
            contents => Ok(contents?),
        };
        made.send((Output::Contents, Ok(Examined(found).to_bytes().into()))).ok();
        Ok(Effort { source_bytes: source.size, ..Effort::default() })
    }

    /// Whatever fails or panics leaves nothing open behind it.
    async fn with_open<T: Send + 'static>(
        &self,
        source: &Source,
        work: impl FnOnce(&mut Open) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (this, source) = (self.clone(), source.clone());
        off_the_runtime(move || {
            let mut open = match this.take_open() {
                Some(open) if open.source.file.source == source => open,
                last => {
                    let last = last.filter(|last| source.feed.is_some() && last.source.file.source.key == source.key);
                    let warm = last.map(|last| last.warm.for_next_piece()).unwrap_or_default();
                    Open { source: Arc::new(Indexed::open(this.file(source)?, this.cache)?), warm }
                }
            };
            // A failed read looks like damage to FFmpeg, so the store's own error goes first.
            let outcome = work(&mut open).map_err(|error| open.source.file.check().err().unwrap_or(error))?;
            *this.open.lock().expect("it is only swapped") = open.source.file.check().is_ok().then_some(open);
            Ok(outcome)
        })
        .await
    }
}

#[async_trait]
impl Maker for Transcoder {
    async fn fetch(&self, data: &Data) -> std::result::Result<(), Failure> {
        // For a probe, opening the source is the work itself.
        if data.part == Part::Index { Ok(()) } else { Ok(self.with_open(&data.source, |_| Ok(())).await?) }
    }

    async fn make(
        &self,
        data: &Data,
        wants: &[Want],
        made: UnboundedSender<Made>,
    ) -> std::result::Result<Effort, Failure> {
        let began = cpu_seconds();
        if wants.iter().any(|want| want.output == Output::Contents) {
            let effort = self.examine(&data.source, made).await?;
            return Ok(Effort { cpu_seconds: cpu_seconds() - began, ..effort });
        }
        let (part, wants, progress, sender) = (data.part, wants.to_vec(), self.progress.clone(), made.clone());
        let round = self.with_open(&data.source, move |open| {
            let deliver =
                |output, bytes: Result<Vec<u8>>| _ = sender.send((output, bytes.map(Into::into).map_err(Into::into)));
            let decoded_frames = open.make(part, &wants, &progress, &deliver)?;
            let (file, description) = (&open.source.file, &open.source.index.description);
            let footage = if let Part::Video(segment) = part {
                description.footage(file.source.own_bytes(), segment)
            } else {
                None
            };
            Ok(Effort { decoded_frames, source_bytes: file.take_bytes_read(), cpu_seconds: 0.0, footage })
        });
        let effort = match round.await {
            Err(Error::Unplayable(reason)) if part == Part::Index => {
                made.send((Output::Description, Ok(Probed::Unplayable(reason).to_bytes().into()))).ok();
                Effort::default()
            }
            effort => effort?,
        };
        Ok(Effort { cpu_seconds: cpu_seconds() - began, ..effort })
    }

    fn progress(&self) -> &Progress {
        &self.progress
    }
}

impl Open {
    fn make(
        &mut self,
        part: Part,
        wants: &[Want],
        progress: &Progress,
        deliver: &(dyn Fn(Output, Result<Vec<u8>>) + Sync),
    ) -> Result<u64> {
        let (source, description) = (&self.source, &self.source.index.description);
        let segment = match part {
            Part::Index => {
                deliver(Output::Description, Ok(Probed::Playable(Arc::new(description.clone())).to_bytes()));
                return Ok(0);
            }
            Part::Poster => {
                deliver(Output::Poster, poster_job::jpeg(source, progress));
                return Ok(0);
            }
            Part::Video(segment) | Part::Audio(segment) if segment.0 < description.grid.segment_count() => segment,
            Part::Text(window) if window.0 < description.grid.for_text().segment_count() => window,
            _ => return Err(Error::unplayable("the segment is past its end")),
        };
        let mut to_encode = Vec::new();
        for want in wants {
            match (want.output, description.rendition(&want.output)) {
                (Output::Audio(number), Some(_)) => deliver(want.output, audio_job::segment(source, number, segment)),
                (Output::Text(number), _) if let Some(track) = source.index.text.get(usize::from(number)) => {
                    deliver(want.output, text_job::window(source, track, segment))
                }
                (Output::Quality(encoding), Some(rendition)) if encoding.bits == Bits::Copied => {
                    match copy_job::segment(source, rendition, segment).transpose() {
                        Some(copied) => deliver(want.output, copied),
                        None => to_encode.push(*want),
                    }
                }
                (Output::Quality(_), Some(_)) => to_encode.push(*want),
                (Output::Clip(_), _) if description.video.is_some() => to_encode.push(*want),
                _ => deliver(want.output, Err(Error::unplayable("it has no such track or quality"))),
            }
        }
        if to_encode.is_empty() {
            return Ok(0);
        }
        VideoRound { source, segment, progress, deliver }.run(&to_encode, &mut self.warm)?;
        Ok(self.warm.frames.take_decoded_count())
    }
}

async fn off_the_runtime<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(Error::internal("a worker panicked")))
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
