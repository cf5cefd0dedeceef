//! The product from outside. One program, so that it is linked once.

mod access;
mod bad_input;
mod boundaries;
mod browser;
mod cache;
mod clips;
mod cluster;
mod faults;
mod fec;
mod kept;
mod kinds;
mod lambda;
mod library;
mod live;
mod merging;
mod models;
mod peers;
mod ports;
mod properties;
mod recommend;
mod retraining;
mod siblings;
mod simulation;
mod template;
mod tracker;
mod tracks;
