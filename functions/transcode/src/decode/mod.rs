//! Turns packets into video frames and audio samples on the presentation's timeline.

mod audio;
mod audio_runs;
mod segment_frames;
mod video;

pub use audio::samples;
pub use audio_runs::find_cadence;
pub use segment_frames::SegmentFrames;
pub use video::FrameReader;
