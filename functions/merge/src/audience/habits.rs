//! What a deployment has learnt from all its traffic: how long viewers stay, and how fast its workers are.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use braidcast_media::Output;
use braidcast_storage::{RecordKey, Records, Result, Versioned};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::counts::Audience;
use super::milestones::{MILESTONES, segment_of};

/// The defaults weigh as much as this many viewers.
const PRIOR_VIEWERS: f64 = 20.0;
const DEFAULT_STAYS: [f32; 3] = [0.7, 0.9, 0.96];
/// Each chance of staying is measured between two milestones.
const STAY_MILESTONES: [(usize, usize); 3] = [(0, 1), (1, 2), (2, 5)];
/// By default, this share of the viewers at one milestone go on to the next.
const DEFAULT_ONWARD: f64 = 0.88;
/// The model's own forecast weighs as much as jobs of this many CPU seconds.
const PRIOR_CPU_SECONDS: f32 = 20.0;
/// Machines differ by less than this factor. A larger one comes from odd videos, and would misjudge the next.
const MOST_PACE: f32 = 3.0;
const READ_AGAIN_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Habits {
    /// The chance that a viewer watches one more segment, for a trail of 0, 1, and 2 or more.
    pub stays: [f32; 3],
    /// The share of viewers who fetch each milestone.
    pub retention: Vec<f64>,
    pub pace: Pace,
}

/// The factors by which this deployment's jobs take longer than the model says.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    pub fast: f32,
    pub best: f32,
}

/// A job's CPU seconds, and what the model says of them.
pub struct TimedJob<'a> {
    pub outputs: &'a [Output],
    pub measured: f32,
    pub forecast: f32,
}

impl Versioned for Habits {
    const FORMAT: u32 = 1;
}

impl Default for Habits {
    fn default() -> Self {
        let retention = (0..MILESTONES as i32).map(|milestone| DEFAULT_ONWARD.powi(milestone)).collect();
        Self { stays: DEFAULT_STAYS, retention, pace: Pace { fast: 1.0, best: 1.0 } }
    }
}

fn is_best(outputs: &[Output]) -> bool {
    outputs.iter().any(|output| matches!(output, Output::Best(_)))
}

impl Pace {
    pub fn of(self, outputs: &[Output]) -> f32 {
        if is_best(outputs) { self.best } else { self.fast }
    }

    /// A kind of job that has not run of late keeps its pace. Times are added up, so tiny jobs count for little.
    pub fn learnt_from(self, recent: &[TimedJob]) -> Self {
        let learn = |of_best: bool, before: f32| {
            let of_kind = || recent.iter().filter(|job| is_best(job.outputs) == of_best);
            if of_kind().next().is_none() {
                return before;
            }
            let measured: f32 = of_kind().map(|job| job.measured).sum();
            let forecast: f32 = of_kind().map(|job| job.forecast).sum();
            ((measured + PRIOR_CPU_SECONDS) / (forecast + PRIOR_CPU_SECONDS)).clamp(MOST_PACE.recip(), MOST_PACE)
        };
        Self { fast: learn(false, self.fast), best: learn(true, self.best) }
    }
}

impl Habits {
    pub fn learnt_from(audiences: &[&Audience], pace: Pace) -> Self {
        let defaults = Self::default();
        // A video that ends before a milestone says nothing about it.
        let reaching = |milestone: usize| audiences.iter().filter(move |each| each.reached.len() > milestone);
        let retention = defaults.retention.iter().enumerate().map(|(milestone, default)| {
            let reached: f64 = reaching(milestone).map(|each| each.reached[milestone]).sum();
            let followed: f64 = reaching(milestone).map(|each| each.followed).sum();
            (reached + PRIOR_VIEWERS * default) / (followed + PRIOR_VIEWERS)
        });
        let stay = |trail: usize| {
            let (from, to) = STAY_MILESTONES[trail];
            let steps = f64::from(segment_of(to) - segment_of(from));
            let at = |milestone: usize| reaching(to).map(|each| each.reached_in_short[milestone]).sum::<f64>();
            let onward =
                (at(to) + PRIOR_VIEWERS * f64::from(DEFAULT_STAYS[trail]).powf(steps)) / (at(from) + PRIOR_VIEWERS);
            onward.min(1.0).powf(steps.recip()) as f32
        };
        Self { stays: [0, 1, 2].map(stay), retention: retention.collect(), pace }
    }
}

/// The habits in the record store, with a copy in memory.
pub struct CurrentHabits {
    records: Arc<dyn Records>,
    copy: Mutex<(Option<Instant>, Arc<Habits>)>,
}

fn key() -> RecordKey {
    RecordKey::new("habits", "habits")
}

impl CurrentHabits {
    pub fn new(records: Arc<dyn Records>) -> Self {
        Self { records, copy: Mutex::default() }
    }

    /// While one request reads the record, or if it cannot be read, the others use the copy.
    pub async fn get(&self) -> Arc<Habits> {
        let is_stale = {
            let (read_at, _) = &mut *self.copy.lock().expect("it is only swapped");
            let is_stale = read_at.is_none_or(|at| at.elapsed() >= READ_AGAIN_AFTER);
            if is_stale {
                *read_at = Some(Instant::now());
            }
            is_stale
        };
        if is_stale
            && let Ok(Some(record)) = self.records.get(&key()).await
            && let Ok(habits) = Habits::decode(&record.value)
        {
            self.keep(habits);
        }
        self.copy.lock().expect("it is only swapped").1.clone()
    }

    pub async fn set(&self, habits: Habits) -> Result<()> {
        self.records.put(&key(), habits.encode(), None).await?;
        self.keep(habits);
        Ok(())
    }

    fn keep(&self, habits: Habits) {
        self.copy.lock().expect("it is only swapped").1 = Arc::new(habits);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chances_of_staying_follow_the_traffic() {
        let stays = [0.4, 0.75, 0.99_f64];
        let at_segment = |segment: u32| (0..segment as usize).map(|step| stays[step.min(2)]).product::<f64>();
        let reached: Vec<f64> = (0..8).map(|milestone| 5000.0 * at_segment(segment_of(milestone))).collect();
        let mut audience = Audience::default();
        audience.followed = 5000.0;
        audience.reached_in_short = reached.clone();
        audience.reached = reached;
        let defaults = Habits::default();
        let learnt = Habits::learnt_from(&[&audience], defaults.pace);
        assert!(
            learnt.stays.iter().zip(stays).all(|(learnt, real)| (f64::from(*learnt) - real).abs() < 0.01),
            "{learnt:?}"
        );
        assert!((learnt.retention[2] - 0.3).abs() < 0.01 && learnt.retention[8] == defaults.retention[8], "{learnt:?}");
    }

    #[test]
    fn the_pace_follows_the_recent_jobs_of_its_kind_and_is_not_thrown_by_tiny_ones() {
        let job = |measured, forecast| TimedJob { outputs: &[Output::Poster], measured, forecast };
        let recent: Vec<_> = (0..300).map(|at| if at < 100 { job(10.0, 5.0) } else { job(0.03, 0.001) }).collect();
        let pace = Pace { fast: 1.0, best: 0.7 }.learnt_from(&recent);
        assert!((pace.fast - 2.0).abs() < 0.05 && pace.best == 0.7, "{pace:?}");
    }
}
