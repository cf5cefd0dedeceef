//! Fits the merge predictor's trees.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use braidcast_merge::predictor::{Estimate, FEATURES, features};

use super::Measurement;
use crate::{TreeSettings, Trees};

/// The paper's 350 trees of depth 11 would be too slow for a scheduling decision, and would memorise single videos.
pub const SETTINGS: TreeSettings = TreeSettings {
    trees: 100,
    learning_rate: 0.08,
    depth: 5,
    min_leaf_weight: 8,
    sampled_rows: 0.8,
    sampled_features: 0.8,
};

/// With this many videos, half of each video's offset is removed from the targets. With fewer, more is removed.
const VIDEOS_FOR_HALF_SHRINKAGE: f32 = 100.0;

// These are the indices of the model's outputs.
const SAVING: usize = 0;
const TIME: usize = 1;

/// Returns the trees for the saving, and then those for the time.
pub fn fit(measurements: &[&Measurement], seed: u64) -> Result<[Trees; 2]> {
    let merged: Vec<_> = measurements.iter().copied().filter(|job| job.merged_saving().is_some()).collect();
    ensure!(!merged.is_empty(), "the data holds no merged job");
    Ok([fit_output(&merged, SAVING, seed)?, fit_output(measurements, TIME, seed)?])
}

fn fit_output(jobs: &[&Measurement], output: usize, seed: u64) -> Result<Trees> {
    let rows: Vec<_> = jobs.iter().map(|job| features(&job.footage, &job.outputs)).collect();
    let target = |job: &&Measurement| {
        Estimate::of(&job.footage, &job.outputs).correction(job.saving.unwrap_or(0.0), job.cpu_seconds)[output]
    };
    Trees::fit(&rows, &shrink_video_offsets(jobs, jobs.iter().map(target).collect()), SETTINGS, seed)
}

/// Moves each video's mean target towards the mean of all videos. Several features identify a video, so the trees would
/// otherwise take one video's peculiarity for a general rule. It takes many videos to tell the two apart.
fn shrink_video_offsets(jobs: &[&Measurement], targets: Vec<f32>) -> Vec<f32> {
    let mut totals: BTreeMap<&str, (f32, f32)> = BTreeMap::new();
    for (job, target) in jobs.iter().zip(&targets) {
        let (sum, count) = totals.entry(&job.video).or_default();
        *sum += target;
        *count += 1.0;
    }
    let videos = totals.len() as f32;
    let mean = |(sum, count): (f32, f32)| sum / count;
    let overall_mean = totals.values().copied().map(mean).sum::<f32>() / videos;
    let shrinkage = VIDEOS_FOR_HALF_SHRINKAGE / (VIDEOS_FOR_HALF_SHRINKAGE + videos);
    jobs.iter()
        .zip(targets)
        .map(|(job, target)| target - shrinkage * (mean(totals[job.video.as_str()]) - overall_mean))
        .collect()
}

/// Fits the model, and returns it as ONNX.
pub fn train(measurements: &[&Measurement], seed: u64) -> Result<Vec<u8>> {
    Trees::to_onnx(&fit(measurements, seed)?, &FEATURES)
}
