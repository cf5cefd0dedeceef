//! What training learned about particular channels. It names no viewer.

use anyhow::{Context, Result, ensure};
use braidcast_models::{Files, Graph, Input};
use compact_str::CompactString;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::ChannelId;

/// The names of the files that a version holds besides its ranker.
pub const CATALOGUE: &str = "catalogue";
pub const FACTORS: &str = "factors.onnx";

const FORMAT: u8 = 1;

/// What the training log says about one channel.
#[derive(Default, Serialize, Deserialize)]
pub struct Facts {
    pub name: String,
    /// The channel's share of all viewings.
    pub popularity: f32,
    /// The channel's share of all viewings, weighted towards the last few days.
    pub recent_popularity: f32,
    /// The share of all viewers who have watched it.
    pub reach: f32,
    /// The share of its viewings that came from returning viewers.
    pub loyalty: f32,
    /// How its viewings spread over the hours of the day in UTC, in 255ths.
    pub hours: [u8; 24],
    /// Its row in the factor model, if enough viewers have watched it.
    pub row: Option<u32>,
    /// The channels that share the most viewers with it, each with a likeness.
    pub co_watched: Vec<(ChannelId, f32)>,
    /// The channels that are watched straight after it, each with a chance.
    pub followed_by: Vec<(ChannelId, f32)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Catalogue(pub Vec<Facts>);

impl Catalogue {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![FORMAT]).expect("plain data serializes")
    }
}

/// The catalogue of channels, and the factor model. Both are empty until a deployment trains on its own log.
#[derive(Default)]
pub struct Knowledge {
    catalogue: Catalogue,
    ids: HashMap<CompactString, ChannelId>,
    factors: Option<Graph>,
}

impl Knowledge {
    pub fn new(catalogue: Catalogue, factors: &[u8]) -> Result<Self> {
        let ids = catalogue.0.iter().map(|facts| facts.name.as_str().into()).zip(0..).collect();
        // A trial run on the highest row shows whether the factor model has every row that the catalogue names.
        let last = catalogue.0.iter().zip(0..).max_by_key(|(facts, _)| facts.row).map_or(0, |(_, id)| id);
        let knowledge = Self { catalogue, ids, factors: Some(Graph::load(factors)?) };
        knowledge.tastes(&[(last, [1.0; 2])], &[last]).context("its factors do not fit its catalogue")?;
        Ok(knowledge)
    }

    pub fn of(files: &Files) -> Result<Self> {
        let Some((catalogue, factors)) = files.extras.get(CATALOGUE).zip(files.extras.get(FACTORS)) else {
            return Ok(Self::default());
        };
        ensure!(catalogue.first() == Some(&FORMAT), "its catalogue was written by a later release");
        Self::new(postcard::from_bytes(&catalogue[1..]).context("its catalogue is damaged")?, factors)
    }

    pub fn channels(&self) -> &[Facts] {
        &self.catalogue.0
    }

    pub fn id(&self, name: &str) -> Option<ChannelId> {
        self.ids.get(name).copied()
    }

    /// Returns `None` for a channel that nobody in the training log watched.
    pub fn facts(&self, channel: ChannelId) -> Option<&Facts> {
        self.catalogue.0.get(channel as usize).filter(|facts| facts.popularity > 0.0)
    }

    /// Scores how well each of `live` suits a viewer of the `watched` channels, under two weightings of those channels.
    /// A score is NaN if the model cannot say.
    ///
    /// The model sees a viewer only as the weighted mean of their channels, so it need not have met them in training.
    pub fn tastes(&self, watched: &[(ChannelId, [f32; 2])], live: &[ChannelId]) -> Result<Vec<[f32; 2]>> {
        let row = |channel: ChannelId| Some(i64::from(self.facts(channel)?.row?));
        let (history, weights): (Vec<_>, Vec<_>) =
            watched.iter().filter_map(|(channel, weights)| Some((row(*channel)?, *weights))).unzip();
        let (places, rows): (Vec<usize>, Vec<_>) =
            live.iter().enumerate().filter_map(|(place, channel)| Some((place, row(*channel)?))).unzip();
        let mut tastes = vec![[f32::NAN; 2]; live.len()];
        if let Some(factors) = &self.factors
            && !history.is_empty()
            && !rows.is_empty()
        {
            let totals = [0, 1].map(|which| weights.iter().map(|both| both[which]).sum::<f32>().max(f32::MIN_POSITIVE));
            let shares: Vec<f32> = weights.iter().flat_map(|both| [both[0] / totals[0], both[1] / totals[1]]).collect();
            let scores = factors.run(&[
                ("history", Input::Indices(&history)),
                ("weights", Input::Matrix(&shares, 2)),
                ("live", Input::Indices(&rows)),
            ])?;
            for (place, score) in places.into_iter().zip(scores.as_chunks().0) {
                tastes[place] = *score;
            }
        }
        Ok(tastes)
    }
}
