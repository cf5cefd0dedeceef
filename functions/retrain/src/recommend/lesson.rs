use anyhow::Result;
use braidcast_models::{Files, Servable};
use braidcast_recommend::{Recommender, SCHEMA, WatchEvent};
use braidcast_storage::WallTime;

use super::{Log, LogBuilder, Test, train};
use crate::schedule::{Challenger, Lesson, Named, Recipe, TooLittle};

pub struct Watches {
    log: Log,
    cut: i64,
}

impl Watches {
    fn test(&self) -> Test<'_> {
        Test::new(&self.log, self.cut, 0)
    }
}

impl Lesson for Watches {
    type Event = WatchEvent;
    const MOST_EVENTS: usize = 3_000_000;
    const MEASURE: &str = "MRR";
    const CASES: &str = "viewers";

    /// Not later than it was logged, or one wrong clock would make every later viewing look old.
    fn time_of(logged: WallTime, event: &WatchEvent) -> WallTime {
        WallTime(event.start * 1000).min(logged)
    }

    fn new(events: Vec<(WallTime, WatchEvent)>, cut: WallTime) -> Result<Self, TooLittle> {
        let mut log = LogBuilder::default();
        events.into_iter().for_each(|(_, event)| log.add(&event.user, &event.channel, event.start, event.stop));
        let log = log.finish();
        let cut = (cut.0 + 999) / 1000;
        let earlier = log.before(cut).len();
        TooLittle::unless("viewings", [earlier, log.rows.len() - earlier], [2000, 300])?;
        Ok(Self { log, cut })
    }

    fn challenger(&self, _champion: &Files, recipe: Recipe) -> Result<Challenger> {
        train(&self.log, self.cut, true, recipe.seed, &|_| ()).map(Challenger::Trained)
    }

    fn scores(&self, model: &Files) -> Result<Vec<f64>> {
        Ok(self.test().recommender(&Recommender::open(&SCHEMA, model)?, false)?.by_viewer())
    }

    fn baselines(&self) -> Result<[Named; 2]> {
        let test = self.test();
        Ok([("counting", test.counts(false)?.by_viewer()), ("popularity", test.popularity()?.by_viewer())])
    }
}
