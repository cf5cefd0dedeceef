//! How a frame must be turned or mirrored to be upright.

use braidcast_media::Size;
use serde::{Deserialize, Serialize};

/// There are eight orientations. A frame is first transposed or not, and then mirrored in either direction or both.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Orientation {
    transposed: bool,
    mirror_across: bool,
    mirror_down: bool,
}

impl Orientation {
    /// Finds the orientation nearest to a display matrix, which shows the stored point (x, y) at (ax + cy, bx + dy).
    pub fn from_matrix([a, b, c, d]: [i32; 4]) -> Self {
        let transposed = b.unsigned_abs() > a.unsigned_abs();
        let (across, down) = if transposed { (c, b) } else { (a, d) };
        Self { transposed, mirror_across: across < 0, mirror_down: down < 0 }
    }

    /// Turns a stored size into the shown one, or the shown size into the stored one.
    pub fn turn(self, size: Size) -> Size {
        if self.transposed { size.turned() } else { size }
    }

    /// The linear part of the display matrix, or `None` if the frame is mirrored.
    pub fn rotation(self) -> Option<[i32; 4]> {
        let unit = |is_negative| if is_negative { -1 << 16 } else { 1 << 16 };
        let across = unit(self.mirror_across);
        let down = unit(self.mirror_down);
        let is_mirrored = self.transposed ^ self.mirror_across ^ self.mirror_down;
        (!is_mirrored).then_some(if self.transposed { [0, down, across, 0] } else { [across, 0, 0, down] })
    }

    /// The libavfilter filter that makes the frame upright, or `None` if it already is.
    pub fn filter(self) -> Option<&'static str> {
        match (self.transposed, self.mirror_across, self.mirror_down) {
            (false, false, false) => None,
            (false, true, false) => Some("hflip"),
            (false, false, true) => Some("vflip,copy"),
            (false, true, true) => Some("vflip,hflip"),
            (true, false, false) => Some("transpose=cclock_flip"),
            (true, true, false) => Some("transpose=clock"),
            (true, false, true) => Some("transpose=cclock"),
            (true, true, true) => Some("transpose=clock_flip"),
        }
    }
}
