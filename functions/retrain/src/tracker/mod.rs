//! The tracker's model: a simulator of company events, the replay buffer, training, and evaluation against simple
//! rules.

mod evaluate;
mod event;
mod network;
mod player;
mod rates;
mod replay_buffer;
mod retraining_data;
mod rules;
mod train;
mod viewer;

pub use evaluate::{ForecastScores, PolicyResults, evaluate};
pub use event::{Event, Policy};
pub use network::Network;
pub use rates::Rates;
pub use replay_buffer::{Transition, fitting, transitions};
pub(crate) use retraining_data::LoggedDecisions;
pub use rules::Rule;
pub use train::{SHIPPED_WEIGHTS, SINGLE_EVENT, Training};
