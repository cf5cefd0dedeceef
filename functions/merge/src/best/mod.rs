//! Decides which best renditions pay, has them made, and leads new viewers to them. `docs/best.md` describes it.

mod ledger;
mod offering;
mod plan;
mod progress;
mod report;
mod settings;
mod standing;
mod tending;
mod work;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use braidcast_jobs::Dispatcher;
use braidcast_media::Ladder;

pub use self::offering::Offer;
pub use self::plan::settled_on;
pub use self::progress::Tally;
pub use self::report::BestReport;
pub use self::settings::BestSettings;
use self::standing::Standings;
pub use self::standing::forget_video;
use crate::library::Library;
use crate::scheduling::Forecaster;

pub struct Best {
    settings: BestSettings,
    ladder: Ladder,
    library: Library,
    /// Its launcher runs jobs where they hold up no viewer.
    jobs: Dispatcher,
    forecaster: Arc<Forecaster>,
    standings: Standings,
    /// Whether this front has counted a viewer, or knows of unfinished work, since it last tended.
    has_news: AtomicBool,
}

impl Best {
    pub(crate) fn new(
        settings: BestSettings,
        ladder: Ladder,
        library: Library,
        jobs: Dispatcher,
        forecaster: Arc<Forecaster>,
    ) -> Self {
        let standings = Standings(jobs.batches.clone());
        Self { settings, ladder, library, jobs, forecaster, standings, has_news: AtomicBool::new(false) }
    }
}
