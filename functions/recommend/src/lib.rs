//! Recommends live channels in two stages: a few sources propose candidates, and boosted trees rank them.

mod candidates;
mod channels;
mod features;
mod habits;
mod knowledge;
pub mod limits;
mod question;
mod ranker;
mod reason;
mod recommend;
mod routes;
mod time;
mod viewings;

pub use candidates::Candidates;
pub use features::FEATURES;
pub use knowledge::{CATALOGUE, Catalogue, FACTORS, Facts, Knowledge};
pub use question::{ChannelId, DAY, HOUR, Live, Question, Viewing};
pub use ranker::{Ranked, Recommender, SCHEMA};
pub use routes::{Recommend, api, routes};
pub use time::{LATEST_SECOND, parse_date};
pub use viewings::WatchEvent;
