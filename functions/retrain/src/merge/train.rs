//! Fits the merge predictor.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use braidcast_media::Kbps;
use braidcast_merge::predictor::{Estimate, FEATURES, FIRST_TERM, features};

use super::Measurement;
use crate::{TreeSettings, Trees, ridge};

/// The paper's 350 trees of depth 11 would be too slow for a scheduling decision, and would memorise single videos.
pub const SETTINGS: TreeSettings = TreeSettings {
    trees: 100,
    learning_rate: 0.08,
    depth: 4,
    min_leaf_weight: 8,
    sampled_rows: 0.8,
    sampled_features: 0.8,
};

const PENALTY: f64 = 2.0;

/// With this many videos, half of each video's offset is removed from the targets. With fewer, more is removed.
const VIDEOS_FOR_HALF_SHRINKAGE: f32 = 300.0;

// These are the indices of the model's outputs.
const SAVING: usize = 0;
const TIME: usize = 1;

/// Each output is a weighted sum of the features, plus trees that are fitted to what that leaves. The sum can follow a
/// smooth trend from few videos, and the trees catch what is not smooth.
pub struct Fitted {
    pub weights: [Vec<f32>; 2],
    pub trees: [Trees; 2],
}

pub fn fit(measurements: &[&Measurement], seed: u64) -> Result<Fitted> {
    let merged: Vec<_> = measurements.iter().copied().filter(|job| job.merged_saving().is_some()).collect();
    ensure!(!merged.is_empty(), "the data holds no merged job");
    let (saving_weights, saving_trees) = fit_output(&merged, SAVING, seed)?;
    let (time_weights, time_trees) = fit_output(measurements, TIME, seed)?;
    Ok(Fitted { weights: [saving_weights, time_weights], trees: [saving_trees, time_trees] })
}

fn fit_output(jobs: &[&Measurement], output: usize, seed: u64) -> Result<(Vec<f32>, Trees)> {
    let rows: Vec<_> = jobs.iter().map(|job| features(&job.footage, &job.outputs)).collect();
    let target = |job: &&Measurement| {
        Estimate::of(&job.footage, &job.outputs).correction(job.saving.unwrap_or(0.0), job.cpu_seconds)[output]
    };
    let targets: Vec<f32> = jobs.iter().map(target).collect();
    let terms: Vec<&[f32]> = rows.iter().map(|row| &row[FIRST_TERM..]).collect();
    let weights = [vec![0.0; FIRST_TERM], ridge::fit(&terms, &targets, PENALTY)].concat();
    let left = rows.iter().zip(targets).map(|(row, target)| target - ridge::predict(&weights, row));
    let trees = Trees::fit(&rows, &shrink_video_offsets(jobs, left.collect()), SETTINGS, seed)?;
    Ok((weights, trees))
}

impl Fitted {
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        let by_feature =
            (0..FEATURES.len()).flat_map(|feature| self.weights.each_ref().map(|weights| weights[feature]));
        Trees::to_onnx_with(&self.trees, Some(by_feature.collect()), &FEATURES)
    }
}

/// Moves each video's mean target towards the mean of all videos. Several features identify a video, so the trees would
/// otherwise take one video's peculiarity for a general rule. It takes many videos to tell the two apart.
///
/// Copies of one original have one name, but differ in their bit rates.
fn shrink_video_offsets(jobs: &[&Measurement], targets: Vec<f32>) -> Vec<f32> {
    let mut totals: BTreeMap<(&str, Kbps), (f32, f32)> = BTreeMap::new();
    for (job, target) in jobs.iter().zip(&targets) {
        let (sum, count) = totals.entry((&job.video, job.footage.kbps)).or_default();
        *sum += target;
        *count += 1.0;
    }
    let videos = totals.len() as f32;
    let mean = |(sum, count): (f32, f32)| sum / count;
    let overall_mean = totals.values().copied().map(mean).sum::<f32>() / videos;
    let shrinkage = VIDEOS_FOR_HALF_SHRINKAGE / (VIDEOS_FOR_HALF_SHRINKAGE + videos);
    jobs.iter()
        .zip(targets)
        .map(|(job, target)| {
            target - shrinkage * (mean(totals[&(job.video.as_str(), job.footage.kbps)]) - overall_mean)
        })
        .collect()
}

/// Fits the model, and returns it as ONNX.
pub fn train(measurements: &[&Measurement], seed: u64) -> Result<Vec<u8>> {
    fit(measurements, seed)?.to_onnx()
}
