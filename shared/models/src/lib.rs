//! Code that all models share. It runs them, keeps a registry of their versions, and keeps the current version loaded.

mod current;
mod files;
mod model;
mod registry;

pub use current::Current;
pub use files::{Files, version_of};
pub use model::{FEATURES_PROPERTY, Graph, INPUT, Input, Model, OUTPUT, Schema, Servable, loads_as};
pub use registry::{Manifest, Pointer, Registry};
