//! How a source's stored frames are meant to look on screen.

use braidcast_media::Size;
use serde::{Deserialize, Serialize};

use super::orientation::Orientation;
use crate::ffmpeg::Colour;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Appearance {
    /// The size of the largest frame that the probe met, before it is turned or stretched.
    pub stored: Size,
    /// The shape of that frame's pixels. The container's value overrules the codec's.
    pub pixel_aspect: f64,
    /// The codec's own value for that frame. A later frame with a different value has a different shape.
    pub coded_pixel_aspect: Option<f64>,
    pub orientation: Orientation,
    pub colour: Colour,
}

impl Appearance {
    /// The size on screen of any stored frame. Its height is kept, and its width is stretched.
    pub fn size_on_screen(&self, stored: Size, pixel_aspect: f64) -> Size {
        let width = ((f64::from(stored.width) * pixel_aspect).round() as u32).max(2);
        self.orientation.turn(Size { width, height: stored.height })
    }

    pub fn shown(&self) -> Size {
        self.size_on_screen(self.stored, self.pixel_aspect)
    }

    pub fn matrix(&self) -> u8 {
        if self.colour.matrix == Colour::UNSPECIFIED { assumed_matrix(self.stored) } else { self.colour.matrix }
    }

    /// The colour tags for an output. An untagged source stays untagged, unless players would misread the new size.
    pub fn colour_at(&self, size: Size) -> Colour {
        if self.colour.hdr().is_some() {
            return Colour::BT709;
        }
        let matrix = if assumed_matrix(size) == self.matrix() { self.colour.matrix } else { self.matrix() };
        Colour { matrix, full_range: false, ..self.colour }
    }
}

/// Players assume BT.709 for untagged HD, and BT.601 for anything smaller.
fn assumed_matrix(size: Size) -> u8 {
    if size.width >= 1280 || size.height > 576 { 1 } else { 6 }
}
