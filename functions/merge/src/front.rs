use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use braidcast_http::{Access, Problem};
use braidcast_jobs::{Data, Dispatcher, MergeAll, Part, Planner, Signature, Source, WaitError, Want};
use braidcast_media::{Description, Ladder, Output, Probed, SegmentIndex};
use braidcast_storage::{BlobReader, WallTime};
use bytes::Bytes;
use quick_cache::sync::Cache;
use tokio::time::Instant;

use crate::Policy;
use crate::library::check_key;
use crate::limits::{DEFAULT_RECONNECT_WINDOW, PLAYBACK_DEADLINE};
use crate::live::Streams;
use crate::problems::{self, Explain};
use crate::subtitles;

/// A film's description is some 40 kB.
const REMEMBERED_DESCRIPTIONS: usize = 512;
const REMEMBERED_LOOKS: usize = 4096;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Video")]
pub struct FrontSettings {
    /// The qualities on offer, by height, each with an optional cap in kbit/s: 1080:5000,720,360
    #[arg(long, env = "BRAIDCAST_LADDER", default_value = Ladder::DEFAULT)]
    pub ladder: Ladder,

    /// How long a live stream waits for a silent encoder, and how long after its end it may still go on
    #[arg(long, env = "BRAIDCAST_RECONNECT_WINDOW", value_name = "TIME", default_value_t = DEFAULT_RECONNECT_WINDOW.into())]
    pub reconnect_window: humantime::Duration,
}

/// How a viewer came by a segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum How {
    Started,
    Joined,
    Cached,
}

pub struct Served<'a> {
    pub data: &'a Data,
    pub output: Output,
    pub how: How,
}

/// What it keeps in memory are only copies and hints: any number of fronts can stand on the same stores.
pub struct Front {
    pub(crate) library: Arc<dyn BlobReader>,
    pub(crate) jobs: Dispatcher,
    pub(crate) access: Access,
    pub(crate) ladder: Ladder,
    pub(crate) policy: Policy,
    pub(crate) on_served: Box<dyn Fn(Served) + Send + Sync>,
    pub(crate) streams: Streams,
    pub(crate) subtitle_files: subtitles::Remembered,
    descriptions: Cache<Signature, Arc<Description>>,
    /// When this task was last seen to, so that a crowd on the segment before does not ask each time.
    pub(crate) looked_ahead: Cache<Signature, Instant>,
}

impl Front {
    pub fn new(library: Arc<dyn BlobReader>, jobs: Dispatcher, access: Access, ladder: Ladder) -> Self {
        let (descriptions, looked_ahead) = (Cache::new(REMEMBERED_DESCRIPTIONS), Cache::new(REMEMBERED_LOOKS));
        Self {
            streams: Streams::new(jobs.board.records.clone()),
            subtitle_files: subtitles::Remembered::default(),
            library,
            jobs,
            access,
            ladder,
            policy: Policy::Simple,
            on_served: Box::new(|_| ()),
            descriptions,
            looked_ahead,
        }
    }

    pub fn scheduled_by(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    pub fn with_reconnect_window(mut self, window: Duration) -> Self {
        self.streams.reconnect_window = window;
        self
    }

    pub fn observed_by(self, on_served: impl Fn(Served) + Send + Sync + 'static) -> Self {
        Self { on_served: Box::new(on_served), ..self }
    }

    /// The current version of a file.
    pub(crate) async fn find(&self, key: &str) -> Result<Option<Source>, Problem> {
        tracing::Span::current().record("video", key);
        let found = if check_key(key)? { self.library.head(key).await.explain(key)? } else { None };
        Ok(found.map(|file| Source::file(key, file.version, file.size, self.ladder.clone())))
    }

    pub async fn source(&self, key: &str) -> Result<Source, Problem> {
        self.find(key).await?.ok_or_else(|| Problem::not_found(format_args!("the library has no file {key:?}")))
    }

    pub(crate) async fn probe(&self, source: &Source, deadline: Instant) -> Result<Probed, WaitError> {
        let edition = source.edition();
        if let Some(description) = self.descriptions.get(&edition) {
            return Ok(Probed::Playable(description));
        }
        let (data, want) = (
            Data { source: source.clone(), part: Part::Index },
            self.awaited(Output::Description, PLAYBACK_DEADLINE, 0),
        );
        let key = data.blob_key(&want.output);
        let mut stored = self.jobs.blobs.get(&key).await?;
        loop {
            match stored.as_deref().map(Probed::from_bytes) {
                Some(Some(probed)) => {
                    // A refusal is not remembered here, so that a purge clears it everywhere.
                    if let Probed::Playable(description) = &probed {
                        self.descriptions.insert(edition, description.clone());
                    }
                    return Ok(probed);
                }
                Some(None) => self.jobs.blobs.delete(&key).await?,
                None => {}
            }
            stored = Some(self.wait_for(&data, &[want], &MergeAll, deadline).await?.0);
        }
    }

    pub async fn describe(&self, source: &Source, deadline: Instant) -> Result<Arc<Description>, Problem> {
        match self.probe(source, deadline).await {
            Ok(Probed::Playable(description)) => Ok(description),
            Ok(Probed::Unplayable(reason)) => Err(problems::unplayable(&source.key, &reason)),
            Err(WaitError::NotYet) => Err(Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format_args!("{:?} is still being indexed", source.key),
            )),
            Err(error) => Err(error).explain(&source.key),
        }
    }

    pub(crate) fn now(&self) -> WallTime {
        (self.jobs.board.clock)()
    }

    /// An output that shares its job with no other kind and is not read ahead.
    pub(crate) async fn made_once(
        &self,
        source: &Source,
        output: Output,
        segment: u32,
        deadline: Instant,
    ) -> Result<Bytes, Problem> {
        let (data, wants) = (data_of(source, &output, segment), [self.awaited(output, PLAYBACK_DEADLINE, 0)]);
        Ok(self.wait_for(&data, &wants, &MergeAll, deadline).await.explain(&source.key)?.0)
    }

    pub(crate) fn awaited(&self, output: Output, within: Duration, read_ahead: u32) -> Want {
        Want { output, due: Some(self.now() + within), read_ahead }
    }

    /// The bytes of the first of `wants`.
    pub(crate) async fn wait_for(
        &self,
        data: &Data,
        wants: &[Want],
        planner: &dyn Planner,
        deadline: Instant,
    ) -> Result<(Bytes, How), WaitError> {
        // It may be evicted between being stored and being read.
        while Instant::now() < deadline {
            let added = self.jobs.obtain(data, wants, planner, deadline).await?;
            if let Some(bytes) = self.jobs.blobs.get(&data.blob_key(&wants[0].output)).await? {
                return Ok((bytes, if added { How::Started } else { How::Joined }));
            }
        }
        Err(WaitError::NotYet)
    }
}

pub(crate) fn data_of(source: &Source, output: &Output, segment: u32) -> Data {
    Data { source: source.clone(), part: Part::of(output, SegmentIndex(segment)) }
}
