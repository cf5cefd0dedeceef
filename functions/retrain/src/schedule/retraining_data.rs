//! What each model must provide in order to be retrained from the event log.

use anyhow::Result;
use braidcast_models::Files;
use braidcast_storage::{Event, WallTime};

use crate::torch::Fitting;

/// A score for each case, with the name that a run's report gives to these scores.
pub type NamedScores = (&'static str, Vec<f64>);

/// One model's logged events, split into a part for training and a held-out part for judging.
pub trait RetrainingData: Sized {
    type Event: Event;
    /// A run reads about this many events at most, starting with the newest hours, so that it fits Lambda's time and
    /// memory.
    const MAX_EVENTS: usize;
    /// The name of the score in reports, such as `MRR`.
    const MEASURE: &str;
    /// The name in reports of the things that are scored, such as `viewers`.
    const CASES: &str;

    /// Returns when the event happened, which may be long before it was logged.
    fn time_of(logged: WallTime, _event: &Self::Event) -> WallTime {
        logged
    }

    /// `events` must be oldest first. Those from `held_out_from` on are used only for judging.
    fn new(events: Vec<(WallTime, Self::Event)>, held_out_from: WallTime) -> Result<Self, TooLittleData>;

    /// Trains a challenger, or prepares the tensors from which PyTorch will fit one.
    fn challenger(&self, champion: &Files, settings: FitSettings) -> Result<Challenger>;

    /// Scores a model on each held-out case. Higher is better. The cases should be independent of each other.
    fn scores(&self, model: &Files) -> Result<Vec<f64>>;

    /// Scores the model's second output, if it has one. A challenger must not be clearly worse at it than the champion.
    fn secondary_scores(&self, _model: &Files) -> Result<Option<NamedScores>> {
        Ok(None)
    }

    /// Scores two baselines. A challenger needs only a higher mean than the first, which is a simple method. It must
    /// clearly beat the second, which it cannot do if the labels are noise.
    fn baselines(&self) -> Result<[NamedScores; 2]>;
}

#[derive(Clone, Copy)]
pub struct FitSettings {
    pub steps: usize,
    pub seed: u64,
}

pub enum Challenger {
    Trained(Files),
    ForPyTorch(Fitting),
}

/// The reason why a run is skipped.
pub struct TooLittleData(pub String);

impl TooLittleData {
    /// Fails unless there is enough data. `have` and `need` each hold a count for training and then a count for
    /// judging.
    pub fn check(what: &str, have: [usize; 2], need: [usize; 2]) -> Result<(), Self> {
        if have[0] >= need[0] && have[1] >= need[1] {
            return Ok(());
        }
        Err(Self(format!(
            "too little data: {} {what} to learn from and {} new ones to judge by, where it takes {} and {}",
            have[0], have[1], need[0], need[1]
        )))
    }
}

/// Splits events into those for training and those that are held out.
pub fn split_at_time<T>(events: impl Iterator<Item = (WallTime, T)>, held_out_from: WallTime) -> [Vec<T>; 2] {
    let mut training = Vec::new();
    let mut held_out = Vec::new();
    for (at, event) in events {
        if at < held_out_from {
            training.push(event);
        } else {
            held_out.push(event);
        }
    }
    [training, held_out]
}
