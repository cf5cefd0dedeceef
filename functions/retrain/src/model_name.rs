//! The four models, as commands and stored records name them.

use braidcast_models::Schema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ModelName {
    /// What a transcoding job costs, and what merging saves
    Merge,
    /// Which packets a link will lose
    Fec,
    /// Which peers a viewer should connect to
    Tracker,
    /// Which live channel a viewer will choose
    Recommend,
}

impl ModelName {
    /// The slowest to retrain comes last, so that only its run is lost if time runs out.
    pub const ALL: [Self; 4] = [Self::Merge, Self::Fec, Self::Tracker, Self::Recommend];

    pub fn schema(self) -> &'static Schema {
        match self {
            Self::Merge => &braidcast_merge::predictor::SCHEMA,
            Self::Fec => &braidcast_fec::SCHEMA,
            Self::Tracker => &braidcast_tracker::SCHEMA,
            Self::Recommend => &braidcast_recommend::SCHEMA,
        }
    }
}
