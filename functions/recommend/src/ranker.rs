//! The second stage.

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
    /// In the question's live channels.
    pub place: usize,
    /// That it is the one which the viewer chooses, of the candidates.
    pub chance: f32,
}

impl Servable for Recommender {
    fn open(schema: &'static Schema, files: &Files) -> Result<Self> {
        let ranker = Model::load(schema, &files.onnx)?;
        Ok(Self { version: files.version(), knowledge: Knowledge::of(files)?, ranker })
    }
}

impl Recommender {
    /// The likeliest first.
    pub fn rank(&self, candidates: &Candidates) -> Result<Vec<Ranked>> {
        let scores = self.ranker.run(&candidates.features(&candidates.places))?;
        let best = scores.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = scores.iter().map(|score| (score - best).exp()).sum();
        let chances = scores.iter().map(|score| (score - best).exp() / total);
        let mut ranked: Vec<_> =
            candidates.places.iter().zip(chances).map(|(&place, chance)| Ranked { place, chance }).collect();
        // Trees give many small channels one score.
        let draw = |ranked: &Ranked| candidates.signals[ranked.place].draw;
        ranked.sort_by(|a, b| b.chance.total_cmp(&a.chance).then(draw(b).total_cmp(&draw(a))));
        Ok(ranked)
    }
}
