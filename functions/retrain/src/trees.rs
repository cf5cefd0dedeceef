//! Boosted trees. This is the only file that calls XGBoost.

use anyhow::Result;
use xgb::parameters::BoosterParameters;
use xgb::{Booster, DMatrix};

use crate::onnx::{self, Tree};

#[derive(Debug, Clone, Copy)]
pub struct TreeSettings {
    pub trees: i32,
    pub learning_rate: f32,
    pub depth: u32,
    /// XGBoost's `min_child_weight`. In regression it is the fewest rows in a leaf.
    pub min_leaf_weight: u32,
    /// The share of the rows that each tree sees.
    pub sampled_rows: f32,
    /// The share of the features that each tree sees.
    pub sampled_features: f32,
}

/// Boosted regression trees for one output.
pub struct Trees(Booster);

fn matrix(rows: &[impl AsRef<[f32]>]) -> Result<DMatrix> {
    Ok(DMatrix::from_dense(&rows.iter().flat_map(AsRef::as_ref).copied().collect::<Vec<_>>(), rows.len())?)
}

/// Training data for a ranker. Each choice is a group of rows: the chosen option first, and then the others.
#[derive(Default)]
pub struct Choices {
    features: Vec<f32>,
    /// A label for each row: 1 if it was chosen, and 0 if not.
    chosen: Vec<f32>,
    /// For each row, the logarithm of its multiplicity. Adding it to the score corrects for sampling.
    offsets: Vec<f32>,
}

impl Choices {
    /// Makes a single choice. If the options were sampled, a row's multiplicity is the number of options that it
    /// represents.
    pub fn one(features: Vec<f32>, multiplicities: impl Iterator<Item = f32>) -> Self {
        let offsets: Vec<f32> = multiplicities.map(f32::ln).collect();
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

/// Returns the first and second derivatives of the cross-entropy of a softmax within each group.
fn softmax_objective(scores: &[f32], data: &DMatrix) -> (Vec<f32>, Vec<f32>) {
    let mut gradients = Vec::new();
    let mut hessians = Vec::new();
    let mut rest = scores;
    for group in data.get_labels().expect("they were set").chunk_by(|_, next| *next == 0.0) {
        let scores = rest.split_off(..group.len()).expect("there is a score for each row");
        let best = scores.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = scores.iter().map(|score| (score - best).exp()).sum();
        for (score, chosen) in scores.iter().zip(group) {
            let probability = (score - best).exp() / total;
            gradients.push(probability - chosen);
            hessians.push((probability * (1.0 - probability)).max(1e-6));
        }
    }
    (gradients, hessians)
}

fn booster(data: &DMatrix, settings: TreeSettings, seed: u64, threads: usize) -> Result<Booster> {
    let mut booster = Booster::new_with_cached_dmats(&BoosterParameters::default(), &[data])?;
    let parameters = [
        ("tree_method", "hist".to_owned()),
        ("eta", settings.learning_rate.to_string()),
        ("max_depth", settings.depth.to_string()),
        ("min_child_weight", settings.min_leaf_weight.to_string()),
        ("subsample", settings.sampled_rows.to_string()),
        ("colsample_bytree", settings.sampled_features.to_string()),
        // A prediction must be the sum of its leaves alone, because only the trees are exported.
        ("base_score", "0".into()),
        ("seed", seed.to_string()),
        // With a fixed number of threads, the same seed gives the same trees on any machine.
        ("nthread", threads.to_string()),
        ("verbosity", "0".into()),
    ];
    for (name, value) in &parameters {
        booster.set_param(name, value)?;
    }
    Ok(booster)
}

impl Trees {
    pub fn fit(rows: &[impl AsRef<[f32]>], targets: &[f32], settings: TreeSettings, seed: u64) -> Result<Self> {
        let mut data = matrix(rows)?;
        data.set_labels(targets)?;
        let mut booster = booster(&data, settings, seed, 1)?;
        for round in 0..settings.trees {
            booster.update(&data, round)?;
        }
        Ok(Self(booster))
    }

    /// Fits a ranker. The softmax of its scores within a group is each row's probability of being chosen.
    pub fn fit_choices(choices: Choices, settings: TreeSettings, seed: u64, on_round: impl Fn(i32)) -> Result<Self> {
        let Choices { features, chosen, offsets } = choices;
        let mut data = DMatrix::from_dense(&features, chosen.len())?;
        // The features are large, and XGBoost now has its own copy.
        drop(features);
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

    fn export(&self) -> Result<Vec<Tree>> {
        let mut saved: serde_json::Value = serde_json::from_slice(&self.0.save_buffer(false)?)?;
        Ok(serde_json::from_value(saved["learner"]["gradient_booster"]["model"]["trees"].take())?)
    }

    /// Builds one ONNX model with an output for each of `outputs`.
    pub fn to_onnx(outputs: &[Self], features: &[&str]) -> Result<Vec<u8>> {
        Self::to_onnx_with(outputs, None, features)
    }

    /// The same, with any linear part that [`onnx::tree_ensemble`] takes.
    pub(crate) fn to_onnx_with(outputs: &[Self], weights: Option<Vec<f32>>, features: &[&str]) -> Result<Vec<u8>> {
        let trees: Vec<_> = outputs.iter().map(Self::export).collect::<Result<_>>()?;
        Ok(onnx::tree_ensemble(&trees, weights, features))
    }
}
