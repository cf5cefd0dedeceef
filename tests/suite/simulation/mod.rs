//! The real fronts and workers on a simulated clock, with stores and machines that misbehave as a seed decides.

mod jobs;
mod live;
mod world;
