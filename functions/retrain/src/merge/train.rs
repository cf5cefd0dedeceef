use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use braidcast_merge::predictor::{Estimate, FEATURES, features};

use super::Measurement;
use crate::{Settings, Trees};

/// The paper's 350 trees of depth 11 would take longer than a decision may, and learn single videos by heart.
pub const SETTINGS: Settings =
    Settings { trees: 100, rate: 0.08, depth: 5, least_per_leaf: 8, sampled_rows: 0.8, sampled_features: 0.8 };

/// Videos.
const HALF_BELIEVED_AT: f32 = 100.0;

/// The trees for the saving, and those for the time.
pub fn fit(measurements: &[&Measurement], seed: u64) -> Result<[Trees; 2]> {
    // A job of one output saves nothing, and says nothing about saving.
    let merged: Vec<_> = measurements.iter().copied().filter(|job| job.outputs.len() > 1).collect();
    ensure!(!merged.is_empty(), "the data holds no merged job");
    Ok([fit_output(&merged, 0, seed)?, fit_output(measurements, 1, seed)?])
}

fn fit_output(jobs: &[&Measurement], output: usize, seed: u64) -> Result<Trees> {
    let rows: Vec<_> = jobs.iter().map(|job| features(&job.footage, &job.outputs)).collect();
    let target =
        |job: &&Measurement| Estimate::of(&job.footage, &job.outputs).correction(job.saving, job.cpu_seconds)[output];
    Trees::fit(&rows, &without_quirks(jobs, jobs.iter().map(target).collect()), SETTINGS, seed)
}

/// Draws each video's mean towards the common one. Any of several features tells the videos apart, so trees would
/// take what is peculiar to one for a law; it takes many videos to show that a difference between them is more.
fn without_quirks(jobs: &[&Measurement], targets: Vec<f32>) -> Vec<f32> {
    let mut totals: BTreeMap<&str, (f32, f32)> = BTreeMap::new();
    for (job, target) in jobs.iter().zip(&targets) {
        let (sum, count) = totals.entry(&job.video).or_default();
        *sum += target;
        *count += 1.0;
    }
    let videos = totals.len() as f32;
    let mean = |(sum, count): (f32, f32)| sum / count;
    let common = totals.values().copied().map(mean).sum::<f32>() / videos;
    let doubt = HALF_BELIEVED_AT / (HALF_BELIEVED_AT + videos);
    jobs.iter().zip(targets).map(|(job, target)| target - doubt * (mean(totals[job.video.as_str()]) - common)).collect()
}

/// The model as ONNX.
pub fn train(measurements: &[&Measurement], seed: u64) -> Result<Vec<u8>> {
    Trees::to_onnx(&fit(measurements, seed)?, &FEATURES)
}
