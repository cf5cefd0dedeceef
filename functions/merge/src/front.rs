//! Puts the parts of a front together.

use std::sync::Arc;
use std::time::Duration;

use braidcast_http::Access;
use braidcast_jobs::{CacheStatus, Descriptions, Dispatcher, Launcher};
use braidcast_live::limits::DEFAULT_RECONNECT_WINDOW;
use braidcast_live::{Streams, StreamsSetup};
use braidcast_media::{Kbps, Ladder, Rendition, SegmentIndex};
use braidcast_storage::{BlobReader, Cdn, NoCdn};

use crate::best::{Best, BestSettings};
use crate::library::{Library, Video};
use crate::originals::Originals;
use crate::scheduling::{Forecaster, Policy, Scheduler};
use crate::subtitles::SubtitleFiles;
use crate::transit::Transit;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Video")]
pub struct FrontSettings {
    /// The qualities on offer, by height, each with an optional cap in kbit/s: 1080:5000,720,360
    #[arg(long, env = "BRAIDCAST_LADDER", default_value = Ladder::DEFAULT)]
    ladder: Ladder,

    /// Offer no original whose average is above this many kbit/s; 0 turns originals off
    #[arg(long, env = "BRAIDCAST_MAX_ORIGINAL_KBPS", value_name = "KBPS", default_value = "200000")]
    max_original_kbps: u32,

    /// How long a live stream waits for a silent encoder, and how long an ended stream can still be resumed
    #[arg(long, env = "BRAIDCAST_RECONNECT_WINDOW", value_name = "TIME", default_value_t = DEFAULT_RECONNECT_WINDOW.into())]
    pub reconnect_window: humantime::Duration,

    #[command(flatten)]
    pub best: BestSettings,
}

impl FrontSettings {
    pub fn ladder(&self) -> Ladder {
        let mut ladder = self.ladder.clone();
        ladder.max_original = Some(Kbps(self.max_original_kbps));
        ladder
    }
}

/// A segment of a file that a viewer has been given.
pub struct Served<'a> {
    pub video: &'a Video,
    pub rendition: &'a Rendition,
    /// Whether `segment` is one of the long, best segments of that rendition.
    pub is_best: bool,
    pub segment: SegmentIndex,
    /// It is `None` for an original, which is never cached.
    pub cache_status: Option<CacheStatus>,
}

pub struct FrontSetup {
    pub library: Arc<dyn BlobReader>,
    pub jobs: Dispatcher,
    /// This starts the jobs that make best renditions.
    pub background: Arc<dyn Launcher>,
    pub best: BestSettings,
    pub access: Access,
    pub ladder: Ladder,
    pub reconnect_window: Duration,
    /// How long a replaced file's segments may still be served. Until then, the library is not asked again.
    pub version_trusted_for: Duration,
    pub policy: Policy,
    pub cdn: Arc<dyn Cdn>,
    pub on_served: Box<dyn Fn(Served) + Send + Sync>,
}

impl FrontSetup {
    /// A front with the simple rule for merging, and no CDN.
    pub fn new(library: Arc<dyn BlobReader>, jobs: Dispatcher, access: Access, ladder: Ladder) -> Self {
        Self {
            library,
            background: jobs.launcher.clone(),
            best: BestSettings::default(),
            jobs,
            access,
            ladder,
            reconnect_window: DEFAULT_RECONNECT_WINDOW,
            version_trusted_for: Duration::ZERO,
            policy: Policy::Simple,
            cdn: Arc::new(NoCdn),
            on_served: Box::new(|_| ()),
        }
    }
}

/// A front keeps only caches and hints in memory, so any number of fronts can share the same stores.
pub struct Front {
    pub library: Library,
    pub scheduler: Scheduler,
    pub best: Best,
    pub streams: Arc<Streams>,
    pub ladder: Ladder,
    pub(crate) subtitle_files: SubtitleFiles,
    pub(crate) originals: Originals,
    pub(crate) transit: Transit,
    pub(crate) on_served: Box<dyn Fn(Served) + Send + Sync>,
    pub(crate) jobs: Dispatcher,
    pub(crate) access: Access,
    pub(crate) cdn: Arc<dyn Cdn>,
}

impl Front {
    pub fn new(setup: FrontSetup) -> Self {
        let FrontSetup {
            library,
            jobs,
            background,
            best,
            access,
            ladder,
            reconnect_window,
            version_trusted_for,
            policy,
            cdn,
            on_served,
        } = setup;
        let descriptions = Arc::new(Descriptions::new(jobs.clone()));
        let streams = Streams::new(StreamsSetup {
            jobs: jobs.clone(),
            descriptions: descriptions.clone(),
            cdn: cdn.clone(),
            ladder: ladder.clone(),
            reconnect_window,
        });
        let library = Library::new(library, descriptions, version_trusted_for);
        let forecaster = Arc::new(Forecaster::new(policy, jobs.batches.clone()));
        let background = Dispatcher { launcher: background, ..jobs.clone() };
        let transit = Transit { jobs: jobs.clone(), max_answer_bytes: ladder.max_segment_bytes };
        Self {
            subtitle_files: SubtitleFiles::new(library.files.clone()),
            originals: Originals::new(library.files.clone(), jobs.clone(), transit.clone()),
            transit,
            best: Best::new(best, ladder.clone(), library.clone(), background, forecaster.clone()),
            library,
            on_served,
            scheduler: Scheduler::new(jobs.clone(), forecaster, ladder.clone()),
            streams: Arc::new(streams),
            ladder,
            jobs,
            access,
            cdn,
        }
    }
}
