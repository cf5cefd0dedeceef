//! The second stage: boosted trees rank the candidates.

use anyhow::Result;
use braidcast_models::{Files, Model, Schema, Servable, loads_as};

use crate::{Candidates, FEATURES, Knowledge};

pub static SCHEMA: Schema = Schema {
    name: "recommend",
    features: &FEATURES,
    width: FEATURES.len(),
    outputs: 1,
    shipped: include_bytes!("../../../models/recommend/model.onnx"),
    loads: loads_as::<Recommender>,
};

pub struct Recommender {
    pub version: String,
    pub knowledge: Knowledge,
    ranker: Model,
}

#[derive(Debug, Clone, Copy)]
pub struct Ranked {
    /// The channel's index in the question's live channels.
    pub place: usize,
    /// The chance that the viewer chooses this channel out of all the candidates.
    pub chance: f32,
}

impl Servable for Recommender {
    fn open(schema: &'static Schema, files: &Files) -> Result<Self> {
        let ranker = Model::load(schema, &files.onnx)?;
        Ok(Self { version: files.version(), knowledge: Knowledge::of(files)?, ranker })
    }
}

impl Recommender {
    /// Returns the candidates, likeliest first.
    pub fn rank(&self, candidates: &Candidates) -> Result<Vec<Ranked>> {
        let scores = self.ranker.run(&candidates.features(&candidates.places))?;
        let best = scores.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = scores.iter().map(|score| (score - best).exp()).sum();
        let chances = scores.iter().map(|score| (score - best).exp() / total);
        let mut ranked: Vec<_> =
            candidates.places.iter().zip(chances).map(|(&place, chance)| Ranked { place, chance }).collect();
        // The trees give many small channels the same score, so audience breaks ties.
        let audience = |ranked: &Ranked| candidates.signals[ranked.place].smoothed_audience;
        ranked.sort_by(|a, b| b.chance.total_cmp(&a.chance).then(audience(b).total_cmp(&audience(a))));
        Ok(ranked)
    }
}
