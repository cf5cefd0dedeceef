use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use braidcast_http::{Access, Explain, Problem};
use braidcast_jobs::limits::PLAYBACK_DEADLINE;
use braidcast_jobs::{Data, Descriptions, Dispatcher, How, MergeAll, Signature, Source, WaitError};
use braidcast_live::limits::DEFAULT_RECONNECT_WINDOW;
use braidcast_live::{Streams, StreamsSetup};
use braidcast_media::{Description, Ladder, Output};
use braidcast_storage::{BlobReader, Cdn, NoCdn};
use bytes::Bytes;
use quick_cache::sync::Cache;
use tokio::time::Instant;

use crate::Policy;
use crate::library::check_key;
use crate::subtitles;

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

pub struct Served<'a> {
    pub data: &'a Data,
    pub output: Output,
    pub how: How,
}

pub struct FrontSetup {
    pub library: Arc<dyn BlobReader>,
    pub jobs: Dispatcher,
    pub access: Access,
    pub ladder: Ladder,
    pub reconnect_window: Duration,
    pub policy: Policy,
    pub cdn: Arc<dyn Cdn>,
    pub on_served: Box<dyn Fn(Served) + Send + Sync>,
}

impl FrontSetup {
    /// A front with the simple rule for merging, and no CDN.
    pub fn new(library: Arc<dyn BlobReader>, jobs: Dispatcher, access: Access, ladder: Ladder) -> Self {
        Self {
            library,
            jobs,
            access,
            ladder,
            reconnect_window: DEFAULT_RECONNECT_WINDOW,
            policy: Policy::Simple,
            cdn: Arc::new(NoCdn),
            on_served: Box::new(|_| ()),
        }
    }
}

/// What it keeps in memory are only copies and hints: any number of fronts can stand on the same stores.
pub struct Front {
    pub(crate) library: Arc<dyn BlobReader>,
    pub(crate) jobs: Dispatcher,
    pub(crate) access: Access,
    pub(crate) ladder: Ladder,
    pub(crate) policy: Policy,
    pub(crate) cdn: Arc<dyn Cdn>,
    pub(crate) on_served: Box<dyn Fn(Served) + Send + Sync>,
    pub streams: Arc<Streams>,
    pub(crate) subtitle_files: subtitles::Remembered,
    pub(crate) descriptions: Arc<Descriptions>,
    /// When this task was last seen to, so that a crowd on the segment before does not ask each time.
    pub(crate) looked_ahead: Cache<Signature, Instant>,
}

impl Front {
    pub fn new(setup: FrontSetup) -> Self {
        let FrontSetup { library, jobs, access, ladder, reconnect_window, policy, cdn, on_served } = setup;
        let descriptions = Arc::new(Descriptions::new(jobs.clone()));
        let streams = Streams::new(StreamsSetup {
            jobs: jobs.clone(),
            descriptions: descriptions.clone(),
            cdn: cdn.clone(),
            ladder: ladder.clone(),
            reconnect_window,
        });
        Self {
            streams: Arc::new(streams),
            subtitle_files: subtitles::Remembered::default(),
            looked_ahead: Cache::new(REMEMBERED_LOOKS),
            library,
            jobs,
            access,
            ladder,
            policy,
            cdn,
            on_served,
            descriptions,
        }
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

    pub async fn describe(&self, source: &Source, deadline: Instant) -> Result<Arc<Description>, Problem> {
        match self.descriptions.get(source, deadline).await {
            Err(WaitError::NotYet) => Err(Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format_args!("{:?} is still being indexed", source.key),
            )),
            outcome => outcome.explain(&source.key),
        }
    }

    /// An output that shares its job with no other kind and is not read ahead.
    pub(crate) async fn made_once(
        &self,
        source: &Source,
        output: Output,
        segment: u32,
        deadline: Instant,
    ) -> Result<Bytes, Problem> {
        let wants = [self.jobs.awaited(output, PLAYBACK_DEADLINE, 0)];
        let fetched = self.jobs.fetch(&Data::of(source, &output, segment), &wants, &MergeAll, deadline).await;
        Ok(fetched.explain(&source.key)?.0)
    }
}
