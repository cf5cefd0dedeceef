//! Retrains the recommender from recorded viewings.

use anyhow::Result;
use braidcast_models::{Files, Servable};
use braidcast_recommend::{Recommender, SCHEMA, WatchEvent};
use braidcast_storage::WallTime;

use super::{Log, LogBuilder, TestSet, train};
use crate::schedule::{Challenger, FitSettings, NamedScores, RetrainingData, TooLittleData};

pub struct LoggedViewings {
    log: Log,
    /// Viewings from this Unix second on are held out.
    cut: i64,
}

impl LoggedViewings {
    fn test_set(&self) -> TestSet<'_> {
        TestSet::new(&self.log, self.cut, 0)
    }
}

impl RetrainingData for LoggedViewings {
    type Event = WatchEvent;
    const MAX_EVENTS: usize = 3_000_000;
    const MEASURE: &str = "MRR";
    const CASES: &str = "viewers";

    /// The time is capped at when the event was logged. Otherwise one client's wrong clock would make every later
    /// viewing look old.
    fn time_of(logged: WallTime, event: &WatchEvent) -> WallTime {
        WallTime(event.start * 1000).min(logged)
    }

    fn new(events: Vec<(WallTime, WatchEvent)>, held_out_from: WallTime) -> Result<Self, TooLittleData> {
        let mut log = LogBuilder::default();
        for (_, event) in events {
            log.add(&event.user, &event.channel, event.start, event.stop);
        }
        let log = log.finish();
        let cut = (held_out_from.0 + 999) / 1000;
        let training = log.before(cut).len();
        TooLittleData::check("viewings", [training, log.rows.len() - training], [2000, 300])?;
        Ok(Self { log, cut })
    }

    fn challenger(&self, _champion: &Files, settings: FitSettings) -> Result<Challenger> {
        train(&self.log, self.cut, true, settings.seed, &|_| ()).map(Challenger::Trained)
    }

    fn scores(&self, model: &Files) -> Result<Vec<f64>> {
        Ok(self.test_set().recommender(&Recommender::open(&SCHEMA, model)?, false)?.by_viewer())
    }

    fn baselines(&self) -> Result<[NamedScores; 2]> {
        let test_set = self.test_set();
        Ok([("counting", test_set.counts(false)?.by_viewer()), ("popularity", test_set.popularity()?.by_viewer())])
    }
}
