//! Compares the model with its baselines, on videos that none of them was trained on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use braidcast_merge::predictor::{Estimate, PAPER_FEATURES, SCHEMA, features};
use braidcast_models::Model;

use super::{Measurement, train};
use crate::mlp::Mlp;
use crate::{TreeSettings, Trees};

const FOLDS: usize = 5;
const PAPER_SETTINGS: TreeSettings = TreeSettings {
    trees: 350,
    learning_rate: 0.1,
    depth: 11,
    min_leaf_weight: 2,
    sampled_rows: 1.0,
    sampled_features: 1.0,
};
/// This many features, at the start of a row, count a job's operations. The paper's lookup table uses no others.
const TABLE_KEY_FEATURES: usize = 7;
const METHODS: [&str; 5] = ["lookup table", "MLP", "paper's trees", "rule of thumb", "our model"];

/// How well one method predicts the saving.
pub struct Score {
    pub method: &'static str,
    /// The number of outputs in the jobs that were scored. It is `None` for the score over all merged jobs.
    pub degree: Option<usize>,
    pub jobs: usize,
    pub rmse: f64,
    /// The share of predictions that are within 0.12 of the measured saving.
    pub within_012: f64,
    /// The share that are within 0.05.
    pub within_005: f64,
}

pub struct Evaluation {
    pub videos: usize,
    /// The last score is that of our model over all merged jobs.
    pub scores: Vec<Score>,
    /// The median and the 90th percentile of our model's relative error in a job's CPU time.
    pub time_errors: [f64; 2],
    /// The same for the rule of thumb.
    pub rule_time_errors: [f64; 2],
}

/// Cross-validates by video. The paper's random split would put one video's jobs in both training and test data.
pub fn evaluate(measurements: &[Measurement], seed: u64) -> Result<Evaluation> {
    let mut videos: Vec<&str> =
        measurements.iter().map(|job| job.video.as_str()).collect::<BTreeSet<_>>().into_iter().collect();
    ensure!(videos.len() > 1, "judging a model on unseen videos takes at least two, and the data has {}", videos.len());
    fastrand::Rng::with_seed(seed).shuffle(&mut videos);
    let fold_of: BTreeMap<&str, usize> = videos.iter().copied().zip((0..FOLDS).cycle()).collect();

    let mut errors = Vec::new();
    let mut time_errors = Vec::new();
    let mut rule_time_errors = Vec::new();
    for fold in 0..FOLDS.min(videos.len()) {
        let (unseen, seen): (Vec<_>, Vec<_>) = measurements.iter().partition(|job| fold_of[job.video.as_str()] == fold);
        let rows: Vec<_> = unseen.iter().map(|job| features(&job.footage, &job.outputs)).collect();
        let corrections = Model::load(&SCHEMA, &train(&seen, seed)?)?.run(rows.as_flattened())?;
        let baselines = baselines(&seen, &rows, seed)?;
        for ((job, [table, mlp, paper]), correction) in unseen.iter().zip(baselines).zip(corrections.as_chunks().0) {
            let estimate = Estimate::of(&job.footage, &job.outputs);
            let (saving, cpu_seconds) = estimate.corrected(*correction);
            time_errors.push(f64::from(cpu_seconds / job.cpu_seconds - 1.0).abs());
            rule_time_errors.push(f64::from(estimate.cpu_seconds() / job.cpu_seconds - 1.0).abs());
            if let Some(measured) = job.merged_saving() {
                // These are in the order of `METHODS`.
                let predictions = [table, mlp, paper, estimate.saving(), saving];
                errors.push((job.outputs.len(), predictions.map(|predicted| f64::from(predicted - measured).abs())));
            }
        }
    }

    let degrees = errors.iter().map(|(degree, _)| Some(*degree)).collect::<BTreeSet<_>>().into_iter().chain([None]);
    let score = |degree: Option<usize>, method: usize| {
        let selected: Vec<f64> = errors
            .iter()
            .filter(|(of, _)| degree.is_none_or(|degree| degree == *of))
            .map(|(_, errors)| errors[method])
            .collect();
        let mean = |of: &dyn Fn(f64) -> f64| selected.iter().copied().map(of).sum::<f64>() / selected.len() as f64;
        let within = |limit: f64| mean(&|error| f64::from(error <= limit));
        Score {
            method: METHODS[method],
            degree,
            jobs: selected.len(),
            rmse: mean(&|error| error * error).sqrt(),
            within_012: within(0.12),
            within_005: within(0.05),
        }
    };
    let scores = degrees.flat_map(|degree| (0..METHODS.len()).map(move |method| score(degree, method))).collect();
    let [time_errors, rule_time_errors] = [time_errors, rule_time_errors].map(|mut errors| {
        errors.sort_by(f64::total_cmp);
        [5, 9].map(|tenths| errors[errors.len() * tenths / 10])
    });
    Ok(Evaluation { videos: videos.len(), scores, time_errors, rule_time_errors })
}

/// Predicts the saving of each `unseen` row by the lookup table, the MLP and the paper's trees.
fn baselines<const N: usize>(seen: &[&Measurement], unseen: &[[f32; N]], seed: u64) -> Result<Vec<[f32; 3]>> {
    let (rows, savings): (Vec<_>, Vec<_>) =
        seen.iter().filter_map(|job| Some((features(&job.footage, &job.outputs), job.merged_saving()?))).unzip();

    // A set of operations that was never seen gets the mean of the jobs with as many outputs, or failing that, of all
    // jobs.
    let keys = |row: &[f32]| {
        [TABLE_KEY_FEATURES, 1, 0].map(|length| row[..length].iter().map(|count| *count as u8).collect::<Vec<_>>())
    };
    let mut table: BTreeMap<Vec<u8>, (f64, f64)> = BTreeMap::new();
    for (row, saving) in rows.iter().zip(&savings) {
        for key in keys(row) {
            let (sum, count) = table.entry(key).or_default();
            *sum += f64::from(*saving);
            *count += 1.0;
        }
    }
    let look_up =
        |row: &[f32]| keys(row).iter().find_map(|key| table.get(key)).map_or(0.0, |(sum, count)| (sum / count) as f32);

    let mlp = Mlp::fit(&rows, &savings, seed);
    let seen_rows: Vec<_> = rows.iter().map(|row| &row[..PAPER_FEATURES]).collect();
    let unseen_rows: Vec<_> = unseen.iter().map(|row| &row[..PAPER_FEATURES]).collect();
    let paper = Trees::fit(&seen_rows, &savings, PAPER_SETTINGS, seed)?.predict(&unseen_rows)?;
    Ok(unseen.iter().zip(paper).map(|(row, paper)| [look_up(row), mlp.predict(row), paper]).collect())
}
