//! How much each video is watched, and how viewers behave. A CDN hides most segments from us, so this rests on what it
//! never caches: the master playlist, and a few *milestone* segments of a sample of the viewers.

mod counts;
mod habits;
mod milestones;

pub use counts::{Audience, PlayerKind};
pub use habits::{CurrentHabits, Habits, Pace, TimedJob};
pub use milestones::{holds_milestone, milestones_within};
