//! The fence round XGBoost.

use anyhow::Result;
use serde::Deserialize;
use xgb::parameters::BoosterParameters;
use xgb::{Booster, DMatrix};

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    pub trees: i32,
    pub rate: f32,
    pub depth: u32,
    pub least_per_leaf: u32,
    /// The shares that each tree sees.
    pub sampled_rows: f32,
    pub sampled_features: f32,
}

/// Boosted regression trees for one output.
pub struct Trees(Booster);

/// One tree as XGBoost saves it. A leaf has no children, and its condition is its value.
#[derive(Deserialize)]
pub(crate) struct Tree {
    pub left_children: Vec<i64>,
    pub right_children: Vec<i64>,
    pub split_indices: Vec<i64>,
    pub split_conditions: Vec<f32>,
    pub default_left: Vec<i64>,
}

fn matrix(rows: &[impl AsRef<[f32]>]) -> Result<DMatrix> {
    Ok(DMatrix::from_dense(&rows.iter().flat_map(AsRef::as_ref).copied().collect::<Vec<_>>(), rows.len())?)
}

/// Groups of rows, in each of which the first was chosen over the others.
#[derive(Default)]
pub struct Choices {
    features: Vec<f32>,
    /// For each row, 1 if it was chosen.
    chosen: Vec<f32>,
    offsets: Vec<f32>,
}

impl Choices {
    /// Where options were sampled, each row says how many it stands for.
    pub fn one(features: Vec<f32>, stands_for: impl Iterator<Item = f32>) -> Self {
        let offsets: Vec<f32> = stands_for.map(f32::ln).collect();
        Self { features, chosen: (0..offsets.len()).map(|row| f32::from(row == 0)).collect(), offsets }
    }

    pub fn append(&mut self, more: Self) {
        self.features.extend(more.features);
        self.chosen.extend(more.chosen);
        self.offsets.extend(more.offsets);
    }

    pub fn count(&self) -> usize {
        self.chosen.iter().filter(|chosen| **chosen > 0.0).count()
    }
}

/// The gradients and curvatures of the cross-entropy of a softmax within each group.
fn softmax_objective(scores: &[f32], data: &DMatrix) -> (Vec<f32>, Vec<f32>) {
    let mut derivatives = (Vec::new(), Vec::new());
    let mut rest = scores;
    for group in data.get_labels().expect("they were set").chunk_by(|_, next| *next == 0.0) {
        let scores = rest.split_off(..group.len()).expect("there is a score for each row");
        let best = scores.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = scores.iter().map(|score| (score - best).exp()).sum();
        let chances = scores.iter().map(|score| (score - best).exp() / total);
        derivatives
            .extend(chances.zip(group).map(|(chance, chosen)| (chance - chosen, (chance * (1.0 - chance)).max(1e-6))));
    }
    derivatives
}

fn booster(data: &DMatrix, settings: Settings, seed: u64, threads: usize) -> Result<Booster> {
    let mut booster = Booster::new_with_cached_dmats(&BoosterParameters::default(), &[data])?;
    let parameters = [
        ("tree_method", "hist".to_owned()),
        ("eta", settings.rate.to_string()),
        ("max_depth", settings.depth.to_string()),
        ("min_child_weight", settings.least_per_leaf.to_string()),
        ("subsample", settings.sampled_rows.to_string()),
        ("colsample_bytree", settings.sampled_features.to_string()),
        // So that a prediction is the sum of its leaves and nothing else.
        ("base_score", "0".into()),
        ("seed", seed.to_string()),
        // With a fixed number, the same seed gives the same trees on any machine.
        ("nthread", threads.to_string()),
        ("verbosity", "0".into()),
    ];
    parameters.iter().try_for_each(|(name, value)| booster.set_param(name, value))?;
    Ok(booster)
}

impl Trees {
    pub fn fit(rows: &[impl AsRef<[f32]>], targets: &[f32], settings: Settings, seed: u64) -> Result<Self> {
        let mut data = matrix(rows)?;
        data.set_labels(targets)?;
        let mut booster = booster(&data, settings, seed, 1)?;
        (0..settings.trees).try_for_each(|round| booster.update(&data, round))?;
        Ok(Self(booster))
    }

    /// Scores whose softmax within a group is each row's chance of being chosen.
    pub fn fit_choices(choices: Choices, settings: Settings, seed: u64, on_round: impl Fn(i32)) -> Result<Self> {
        let Choices { features, chosen, offsets } = choices;
        let mut data = DMatrix::from_dense(&{ features }, chosen.len())?;
        data.set_labels(&chosen)?;
        data.set_base_margin(&offsets)?;
        let mut booster = booster(&data, settings, seed, 2)?;
        booster.set_param("max_bin", "128")?;
        booster.set_param("lambda", "20")?;
        for round in 1..=settings.trees {
            booster.update_custom(&data, softmax_objective)?;
            on_round(round);
        }
        Ok(Self(booster))
    }

    pub fn predict(&self, rows: &[impl AsRef<[f32]>]) -> Result<Vec<f32>> {
        Ok(self.0.predict(&matrix(rows)?)?)
    }

    pub(crate) fn each(&self) -> Result<Vec<Tree>> {
        let mut saved: serde_json::Value = serde_json::from_slice(&self.0.save_buffer(false)?)?;
        Ok(serde_json::from_value(saved["learner"]["gradient_booster"]["model"]["trees"].take())?)
    }

    /// One ONNX model with an output for each of `outputs`.
    pub fn to_onnx(outputs: &[Self], features: &[&str]) -> Result<Vec<u8>> {
        Ok(crate::onnx::tree_ensemble(&outputs.iter().map(Self::each).collect::<Result<Vec<_>>>()?, features))
    }
}
