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
//! | `front` | Holds one of each of these |
//! | `routes` | Answers HTTP requests |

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

pub use front::{Front, FrontSettings, FrontSetup, Served};
pub use lambda::LambdaSettings;
pub use library::{Library, Video};
pub use originals::TRANSIT_PREFIX;
pub use paths::master_path;
pub use prepare::{Extent, Preparation, prepare, purge_cache};
pub use routes::{api, routes};
pub use scheduling::{Policy, Scheduler};
pub use tokens::Signed;
