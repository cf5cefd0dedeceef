//! The tracker's model: a simulator of company events, the replay buffer, training, and evaluation beside rules.

mod evaluate;
mod event;
mod lesson;
mod network;
mod player;
mod rates;
mod replay;
mod rules;
mod train;

pub use evaluate::{Experience, ForecastScores, evaluate};
pub use event::{Event, Policy};
pub(crate) use lesson::Decisions;
pub use network::Network;
pub use rates::Rates;
pub use replay::{Transition, fitting, transitions};
pub use rules::Rule;
pub use train::{SHIPPED_WEIGHTS, SINGLE_EVENT, Training};
