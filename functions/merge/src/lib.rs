//! The front. It lists the library, writes playlists, and turns requests for segments into merged jobs.
//!
//! | Module | What it does |
//! |---|---|
//! | `library` | Finds files and their descriptions |
//! | `subtitles` | Finds a video's subtitles, inside it and beside it |
//! | `originals` | Repackages a source's own packets |
//! | `playlist` | Writes playlists from a presentation |
//! | `predictor` | Predicts what a job costs |
//! | `scheduling` | Decides what to make, with what, and how far ahead |
//! | `audience` | Counts viewers, and learns their habits |
//! | `best` | Decides which best renditions pay, and has them made |
//! | `front` | Holds one of each of these |
//! | `routes` | Answers HTTP requests |

mod audience;
mod best;
mod front;
mod lambda;
mod library;
pub mod limits;
mod originals;
mod paths;
mod playlist;
pub mod predictor;
mod prepare;
mod routes;
mod scheduling;
mod subtitles;
mod tokens;
mod transit;

pub use audience::{Habits, holds_milestone};
pub use best::{Best, BestSettings, Offer, settled_on};
pub use front::{Front, FrontSettings, FrontSetup, Served};
pub use lambda::LambdaSettings;
pub use library::{Library, Video};
pub use paths::master_path;
pub use prepare::{Effort, Extent, Preparation, prepare, purge_cache};
pub use routes::{api, routes};
pub use scheduling::{Policy, Scheduler};
pub use tokens::Signed;
pub use transit::TRANSIT_PREFIX;
