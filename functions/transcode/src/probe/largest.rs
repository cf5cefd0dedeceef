//! Looks for frames larger than the first. A recorded call or broadcast may start small, and that must not cap its
//! ladder.

use super::first_frames::FirstFrame;
use super::track::TrackSurvey;
use crate::ffmpeg::{Frame, Packet, StreamInfo};

/// At most this many key frames are decoded for their size. They are spread evenly over the file's bytes.
const CHECKED_KEY_FRAMES: u64 = 8;

/// Finds the largest frame among the packets that the survey reads anyway.
pub struct Largest {
    step: u64,
    next_check: u64,
    frame: Option<Frame>,
}

impl Largest {
    pub fn new(file_bytes: u64) -> Self {
        let step = file_bytes / (CHECKED_KEY_FRAMES + 1) + 1;
        Self { step, next_check: step, frame: None }
    }

    pub fn see(&mut self, track: &TrackSurvey, packet: &Packet) {
        let Some(position) = packet.position() else { return };
        if position < self.next_check || !packet.stamp().key {
            return;
        }
        self.next_check = (position + 1).next_multiple_of(self.step);
        let Ok(mut sampler) = FirstFrame::new(&track.format()) else { return };
        sampler.feed(Some(packet));
        let frames = sampler.first.into_iter().chain(self.frame.take());
        self.frame = frames.max_by_key(|frame| frame.size().pixels());
    }

    /// If the container overrules the first frame's pixel shape, the shape of any other frame is unknown, and none is
    /// returned.
    pub fn larger_than(self, first: &Frame, info: &StreamInfo) -> Option<Frame> {
        let is_overruled = info.pixel_aspect.is_some_and(|aspect| aspect != first.pixel_aspect().unwrap_or(1.0));
        if is_overruled { None } else { self.frame.filter(|frame| frame.size().pixels() > first.size().pixels()) }
    }
}
