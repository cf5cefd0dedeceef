//! The front: lists the library, writes playlists, and turns requests for segments into merged jobs.

mod clips;
mod file;
mod front;
mod lambda;
mod library;
pub mod limits;
mod live;
mod paths;
mod play;
mod playlist;
pub mod predictor;
mod prepare;
mod routes;
mod scheduling;
mod subtitles;
mod tokens;
mod videos;

pub use front::{Front, FrontSettings, FrontSetup, Served};
pub use lambda::LambdaSettings;
pub use paths::master_path;
pub use prepare::{Extent, Preparation, purge_cache};
pub use routes::{api, routes};
pub use scheduling::Policy;
pub use tokens::Signed;
