use anyhow::Result;
use braidcast_models::Files;
use braidcast_storage::{Event, WallTime};

use crate::torch::Fitting;

/// One model's view of a stretch of the event log.
pub trait Lesson: Sized {
    type Event: Event;
    /// Of a longer log the newest are read, so that a run fits Lambda's time and memory.
    const MOST_EVENTS: usize;
    /// What a score is, and what each is of.
    const MEASURE: &str;
    const CASES: &str;

    /// When it happened, which may be long before it was logged.
    fn time_of(logged: WallTime, _event: &Self::Event) -> WallTime {
        logged
    }

    /// `events` are oldest first. Those from `cut` on are only for judging.
    fn new(events: Vec<(WallTime, Self::Event)>, cut: WallTime) -> Result<Self, TooLittle>;

    fn challenger(&self, champion: &Files, recipe: Recipe) -> Result<Challenger>;

    /// A score for each case, the higher the better. The cases should not depend on each other.
    fn scores(&self, model: &Files) -> Result<Vec<f64>>;

    /// The same for the simple methods. One of them must be hard to beat with labels that mean nothing.
    fn baselines(&self) -> Result<Vec<(&'static str, Vec<f64>)>>;
}

#[derive(Clone, Copy)]
pub struct Recipe {
    pub steps: usize,
    pub seed: u64,
}

pub enum Challenger {
    Trained(Files),
    ForPyTorch(Fitting),
}

pub struct TooLittle(pub String);

impl TooLittle {
    /// `have` and `need` are to learn from, and to judge by.
    pub fn unless(what: &str, have: [usize; 2], need: [usize; 2]) -> Result<(), Self> {
        if have[0] >= need[0] && have[1] >= need[1] {
            return Ok(());
        }
        Err(Self(format!(
            "too little data: {} {what} to learn from and {} new ones to judge by, where it takes {} and {}",
            have[0], have[1], need[0], need[1]
        )))
    }
}

/// Those before `cut`, and the others.
pub fn split<T>(events: impl Iterator<Item = (WallTime, T)>, cut: WallTime) -> [Vec<T>; 2] {
    let mut parts = [Vec::new(), Vec::new()];
    events.for_each(|(at, event)| parts[usize::from(at >= cut)].push(event));
    parts
}
