//! A call or a broadcast that was recorded may open small, and that must not cap its ladder.

use super::opening::PictureOpening;
use super::track::Surveyed;
use crate::ffmpeg::{Packet, Picture, StreamInfo};

/// The most key frames that are decoded for their size, spread over the file's bytes.
const LOOKS: u64 = 8;

/// Looks only at packets that the survey reads anyway.
pub struct Largest {
    step: u64,
    next_look: u64,
    picture: Option<Picture>,
}

impl Largest {
    pub fn new(file_bytes: u64) -> Self {
        let step = file_bytes / (LOOKS + 1) + 1;
        Self { step, next_look: step, picture: None }
    }

    pub fn see(&mut self, track: &Surveyed, packet: &Packet) {
        let Some(position) = packet.position().filter(|at| *at >= self.next_look && packet.stamp().key) else { return };
        self.next_look = (position + 1).next_multiple_of(self.step);
        let Ok(mut opening) = PictureOpening::new(&track.format()) else { return };
        opening.feed(Some(packet));
        let pictures = opening.first.into_iter().chain(self.picture.take());
        self.picture = pictures.max_by_key(|picture| picture.size().pixels());
    }

    /// Where the container overrules the first picture's shape, nothing says what shape another has.
    pub fn larger_than(self, first: &Picture, info: &StreamInfo) -> Option<Picture> {
        let is_overruled = info.pixel_aspect.is_some_and(|aspect| aspect != first.pixel_aspect().unwrap_or(1.0));
        self.picture.filter(|picture| !is_overruled && picture.size().pixels() > first.size().pixels())
    }
}
