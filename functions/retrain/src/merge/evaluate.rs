//! The model beside its baselines, on videos that none of them was trained on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use braidcast_merge::predictor::{Estimate, PAPER_FEATURES, SCHEMA, features};
use braidcast_models::Model;

use super::{Measurement, train};
use crate::mlp::Mlp;
use crate::{Settings, Trees};

const FOLDS: usize = 5;
const PAPER_SETTINGS: Settings =
    Settings { trees: 350, rate: 0.1, depth: 11, least_per_leaf: 2, sampled_rows: 1.0, sampled_features: 1.0 };
/// The features that count a job's operations, which is all that the paper's table goes by.
const TABLE_KEY: usize = 7;
const METHODS: [&str; 5] = ["lookup table", "MLP", "paper's trees", "rule of thumb", "our trees"];

pub struct Score {
    pub method: &'static str,
    /// `None` for all degrees together.
    pub degree: Option<usize>,
    pub jobs: usize,
    pub rmse: f64,
    pub within_012: f64,
    pub within_005: f64,
}

pub struct Evaluation {
    pub videos: usize,
    /// Our trees over all degrees come last.
    pub scores: Vec<Score>,
    /// The median, and the 90th percentile, of how far our trees miss a job's CPU time, as a fraction of it.
    pub time_errors: [f64; 2],
}

/// Cross-validation by video: the paper's random split lets one video sit on both sides.
pub fn evaluate(measurements: &[Measurement], seed: u64) -> Result<Evaluation> {
    let mut videos: Vec<&str> =
        measurements.iter().map(|job| job.video.as_str()).collect::<BTreeSet<_>>().into_iter().collect();
    ensure!(videos.len() > 1, "judging a model on unseen videos takes at least two, and the data has {}", videos.len());
    fastrand::Rng::with_seed(seed).shuffle(&mut videos);
    let fold_of: BTreeMap<&str, usize> = videos.iter().copied().zip((0..FOLDS).cycle()).collect();

    let mut errors = Vec::new();
    let mut time_errors = Vec::new();
    for fold in 0..FOLDS.min(videos.len()) {
        let (unseen, seen): (Vec<_>, Vec<_>) = measurements.iter().partition(|job| fold_of[job.video.as_str()] == fold);
        let rows: Vec<_> = unseen.iter().map(|job| features(&job.footage, &job.outputs)).collect();
        let corrections = Model::load(&SCHEMA, &train(&seen, seed)?)?.run(rows.as_flattened())?;
        let baselines = baselines(&seen, &rows, seed)?;
        for ((job, [table, mlp, paper]), correction) in unseen.iter().zip(baselines).zip(corrections.as_chunks().0) {
            let estimate = Estimate::of(&job.footage, &job.outputs);
            let (saving, cpu_seconds) = estimate.corrected(*correction);
            time_errors.push(f64::from(cpu_seconds / job.cpu_seconds - 1.0).abs());
            if job.outputs.len() > 1 {
                errors.push((
                    job.outputs.len(),
                    [table, mlp, paper, estimate.saving(), saving].map(|guess| f64::from(guess - job.saving).abs()),
                ));
            }
        }
    }

    let degrees = errors.iter().map(|(degree, _)| Some(*degree)).collect::<BTreeSet<_>>().into_iter().chain([None]);
    let score = |degree: Option<usize>, method: usize| {
        let own: Vec<f64> = errors
            .iter()
            .filter(|(of, _)| degree.is_none_or(|degree| degree == *of))
            .map(|(_, errors)| errors[method])
            .collect();
        let mean = |of: &dyn Fn(f64) -> f64| own.iter().copied().map(of).sum::<f64>() / own.len() as f64;
        let within = |limit: f64| mean(&|error| f64::from(error <= limit));
        Score {
            method: METHODS[method],
            degree,
            jobs: own.len(),
            rmse: mean(&|error| error * error).sqrt(),
            within_012: within(0.12),
            within_005: within(0.05),
        }
    };
    let scores = degrees.flat_map(|degree| (0..METHODS.len()).map(move |method| score(degree, method))).collect();
    time_errors.sort_by(f64::total_cmp);
    Ok(Evaluation {
        videos: videos.len(),
        scores,
        time_errors: [5, 9].map(|tenths| time_errors[time_errors.len() * tenths / 10]),
    })
}

/// What the table, the MLP and the paper's trees say of each of the `unseen` rows.
fn baselines<const N: usize>(seen: &[&Measurement], unseen: &[[f32; N]], seed: u64) -> Result<Vec<[f32; 3]>> {
    let merged = seen.iter().filter(|job| job.outputs.len() > 1);
    let (rows, savings): (Vec<_>, Vec<_>) =
        merged.map(|job| (features(&job.footage, &job.outputs), job.saving)).unzip();

    // A set of operations that was never seen gets the mean of its degree, or else of all.
    let keys = |row: &[f32]| {
        [TABLE_KEY, 1, 0].map(|length| row[..length].iter().map(|count| *count as u8).collect::<Vec<_>>())
    };
    let mut table: BTreeMap<Vec<u8>, (f64, f64)> = BTreeMap::new();
    for (key, saving) in
        rows.iter().zip(&savings).flat_map(|(row, saving)| keys(row).map(|key| (key, f64::from(*saving))))
    {
        let (sum, count) = table.entry(key).or_default();
        *sum += saving;
        *count += 1.0;
    }
    let look_up =
        |row: &[f32]| keys(row).iter().find_map(|key| table.get(key)).map_or(0.0, |(sum, count)| (sum / count) as f32);

    let mlp = Mlp::fit(&rows, &savings, seed);
    let paper =
        Trees::fit(&rows.iter().map(|row| &row[..PAPER_FEATURES]).collect::<Vec<_>>(), &savings, PAPER_SETTINGS, seed)?;
    let paper = paper.predict(&unseen.iter().map(|row| &row[..PAPER_FEATURES]).collect::<Vec<_>>())?;
    Ok(unseen.iter().zip(paper).map(|(row, paper)| [look_up(row), mlp.predict(row), paper]).collect())
}
