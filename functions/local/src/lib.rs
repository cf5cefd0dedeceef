//! The `braidcast` command: every function in one process, a console, and the operator's tools.

mod activity;
mod backlog;
pub mod bench;
mod cache;
mod cli;
mod console;
pub mod drive;
mod listener;
mod models;
mod node;
mod prepare;
mod serve;
mod signals;
mod tunnel;

pub use cli::main;
