//! The `braidcast` command: every function in one process, a console, and the operator's tools.

mod activity;
mod backlog;
mod cache;
mod cli;
mod console;
mod listener;
mod models;
mod node;
mod prepare;
mod serve;
mod signals;
mod tunnel;

pub use cli::main;
