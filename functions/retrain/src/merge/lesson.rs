//! Logged jobs show what a job cost, but never what its outputs would have cost alone. So a challenger learns the
//! time from them, and the saving from the champion.

use anyhow::Result;
use braidcast_jobs::JobEvent;
use braidcast_merge::predictor::{Estimate, FEATURES, SCHEMA, features};
use braidcast_models::{Files, Model};
use braidcast_storage::WallTime;

use super::{Measurement, fit, generate};
use crate::Trees;
use crate::schedule::{Challenger, Lesson, Named, Recipe, TooLittle, split};

/// They keep the champion's view of the kinds of job that the log lacks.
const GENERATED_VIDEOS: usize = 20;

pub struct Jobs {
    earlier: Vec<Measurement>,
    later: Vec<Measurement>,
}

/// The saving and the CPU seconds of each.
fn forecasts(model: &Files, jobs: &[Measurement]) -> Result<Vec<(f32, f32)>> {
    let rows: Vec<f32> = jobs.iter().flat_map(|job| features(&job.footage, &job.outputs)).collect();
    let corrections = Model::load(&SCHEMA, &model.onnx)?.run(&rows)?;
    let each = jobs.iter().zip(corrections.as_chunks().0);
    Ok(each.map(|(job, correction)| Estimate::of(&job.footage, &job.outputs).corrected(*correction)).collect())
}

impl Jobs {
    fn accuracy(&self, seconds: impl Iterator<Item = f32>) -> Vec<f64> {
        self.later
            .iter()
            .zip(seconds)
            .map(|(job, guess)| f64::from(guess.min(job.cpu_seconds) / guess.max(job.cpu_seconds)))
            .collect()
    }
}

impl Lesson for Jobs {
    type Event = JobEvent;
    const MOST_EVENTS: usize = 200_000;
    /// The lesser of the forecast and the real CPU time, over the greater.
    const MEASURE: &str = "time accuracy";
    const CASES: &str = "jobs";

    fn new(events: Vec<(WallTime, JobEvent)>, cut: WallTime) -> Result<Self, TooLittle> {
        // A round that reused decoded frames, or only copied, is not what the model is asked about.
        let is_whole = |job: &JobEvent| {
            job.decoded_frames * 2 >= job.footage.frames.into() && job.cpu_seconds > 0.0 && !job.outputs.is_empty()
        };
        let whole = events.into_iter().filter(|(_, job)| is_whole(job)).map(
            |(at, JobEvent { video, footage, outputs, cpu_seconds, .. })| {
                (
                    at,
                    Measurement { video, footage, outputs, saving: 0.0, cpu_seconds: cpu_seconds as f32, at: Some(at) },
                )
            },
        );
        let [earlier, later] = split(whole, cut);
        TooLittle::unless(Self::CASES, [earlier.len(), later.len()], [200, 50])?;
        Ok(Self { earlier, later })
    }

    fn challenger(&self, champion: &Files, recipe: Recipe) -> Result<Challenger> {
        let mut taught = [generate(GENERATED_VIDEOS, recipe.seed), self.earlier.clone()];
        let [generated, logged] = [forecasts(champion, &taught[0])?, forecasts(champion, &taught[1])?];
        let misses = self.earlier.iter().zip(&logged).map(|(job, (_, seconds))| (job.cpu_seconds / seconds).ln());
        let slowdown = (misses.sum::<f32>() / logged.len() as f32).exp();
        for (job, (saving, seconds)) in taught[0].iter_mut().zip(generated) {
            job.saving = saving;
            job.cpu_seconds = seconds * slowdown;
            job.video = String::new();
        }
        taught[1].iter_mut().zip(logged).for_each(|(job, (saving, _))| job.saving = saving);
        let trees = fit(&taught.iter().flatten().collect::<Vec<_>>(), recipe.seed)?;
        Ok(Challenger::Trained(Files::of(Trees::to_onnx(&trees, &FEATURES)?)))
    }

    fn scores(&self, model: &Files) -> Result<Vec<f64>> {
        Ok(self.accuracy(forecasts(model, &self.later)?.into_iter().map(|(_, seconds)| seconds)))
    }

    fn baselines(&self) -> Result<[Named; 2]> {
        let by_rule = self.later.iter().map(|job| Estimate::of(&job.footage, &job.outputs).cpu_seconds());
        let usual =
            (self.earlier.iter().map(|job| job.cpu_seconds.ln()).sum::<f32>() / self.earlier.len() as f32).exp();
        Ok([("the rule of thumb", self.accuracy(by_rule)), ("the usual time", self.accuracy(std::iter::repeat(usual)))])
    }
}
