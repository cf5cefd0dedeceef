//! What training learned about particular channels. It names no viewer.

use anyhow::{Context, Result, ensure};
use braidcast_models::{Files, Graph, Input};
use compact_str::CompactString;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::ChannelId;

/// The names of a version's files beside its ranker.
pub const CATALOGUE: &str = "catalogue";
pub const FACTORS: &str = "factors.onnx";

const FORMAT: u8 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Facts {
    pub name: String,
    /// Its share of all viewings, and of those weighted towards the last days.
    pub popularity: f32,
    pub recent_popularity: f32,
    /// The share of all viewers who have watched it.
    pub reach: f32,
    /// The share of its viewings that were not a viewer's first.
    pub loyalty: f32,
    /// How its viewings spread over the hours of the day in UTC, in 255ths.
    pub hours: [u8; 24],
    /// Its row in the factor model, if enough viewers have watched it.
    pub row: Option<u32>,
    /// The channels that share most of its viewers, and those that are watched straight after it, with how strongly.
    pub co_watched: Vec<(ChannelId, f32)>,
    pub followed_by: Vec<(ChannelId, f32)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Catalogue(pub Vec<Facts>);

impl Catalogue {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![FORMAT]).expect("plain data serializes")
    }
}

/// Empty until a deployment has trained its own.
#[derive(Default)]
pub struct Knowledge {
    catalogue: Catalogue,
    ids: HashMap<CompactString, ChannelId>,
    factors: Option<Graph>,
}

impl Knowledge {
    pub fn new(catalogue: Catalogue, factors: &[u8]) -> Result<Self> {
        let ids = catalogue.0.iter().map(|facts| facts.name.as_str().into()).zip(0..).collect();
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

    /// `None` for a channel that nobody had watched.
    pub fn facts(&self, channel: ChannelId) -> Option<&Facts> {
        self.catalogue.0.get(channel as usize).filter(|facts| facts.popularity > 0.0)
    }

    /// How well each of `live` suits someone who watches `watched`, under each of two weightings of those. A viewer
    /// is only the weighted mean of their channels, so the model need never have seen them. NaN where it cannot say.
    pub fn tastes(&self, watched: &[(ChannelId, [f32; 2])], live: &[ChannelId]) -> Result<Vec<[f32; 2]>> {
        let row = |channel: ChannelId| Some(i64::from(self.facts(channel)?.row?));
        let (history, weights): (Vec<_>, Vec<_>) =
            watched.iter().filter_map(|(channel, weights)| Some((row(*channel)?, *weights))).unzip();
        let (places, rows): (Vec<usize>, Vec<_>) =
            live.iter().enumerate().filter_map(|(place, channel)| Some((place, row(*channel)?))).unzip();
        let mut tastes = vec![[f32::NAN; 2]; live.len()];
        if let Some(factors) = self.factors.as_ref().filter(|_| !history.is_empty() && !rows.is_empty()) {
            let totals = [0, 1].map(|which| weights.iter().map(|both| both[which]).sum::<f32>().max(f32::MIN_POSITIVE));
            let shares: Vec<f32> = weights.iter().flat_map(|both| [both[0] / totals[0], both[1] / totals[1]]).collect();
            let scores = factors.run(&[
                ("history", Input::Indices(&history)),
                ("weights", Input::Matrix(&shares, 2)),
                ("live", Input::Indices(&rows)),
            ])?;
            places.into_iter().zip(scores.as_chunks().0).for_each(|(place, score)| tastes[place] = *score);
        }
        Ok(tastes)
    }
}
