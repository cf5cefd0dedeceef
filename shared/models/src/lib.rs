//! What every model shares: running it, the registry of its versions, and keeping the current one loaded.

mod current;
mod files;
mod model;
mod registry;

pub use current::Current;
pub use files::{Files, version_of};
pub use model::{FEATURES_PROPERTY, Graph, INPUT, Input, Model, OUTPUT, Schema, Servable, loads_as};
pub use registry::{Manifest, Pointer, Registry};
