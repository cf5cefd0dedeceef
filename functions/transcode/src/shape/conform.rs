//! Turns a stored frame into one that any player shows correctly: upright, in square pixels, SDR and 8-bit 4:2:0.

use braidcast_media::Size;

use super::resize::Resizer;
use super::tone_map::ToneMap;
use crate::error::{Error, Result};
use crate::ffmpeg::{Depth, Filter, Frame, Kernel};
use crate::index::Appearance;

/// A frame whose shape differs by less than this is stretched to fit. Any other gets black bars.
const UNNOTICED_STRETCH: f64 = 0.03;

/// Makes frames of one size, even if the source's size changes midway.
pub struct Conformer {
    appearance: Appearance,
    size: Size,
    kernel: Kernel,
    /// The size of the frame without any black bars, and the tools that were set up for that size.
    tools: Option<(Size, Resizer, Option<Filter>)>,
}

impl Conformer {
    pub fn new(appearance: Appearance, size: Size, kernel: Kernel) -> Self {
        Self { appearance, size, kernel, tools: None }
    }

    pub fn conform(&mut self, frame: &Frame) -> Result<Frame> {
        let appearance = self.appearance;
        let size = self.size;
        let inner = self.inner_size(frame);
        let (_, resizer, filter) = match &mut self.tools {
            Some(tools) if tools.0 == inner => tools,
            stale => {
                let pad = (inner != size).then(|| format!("pad={}:{}:-1:-1", size.width, size.height));
                let filters: Vec<&str> = appearance.orientation.filter().into_iter().chain(pad.as_deref()).collect();
                let filter = (!filters.is_empty()).then(|| Filter::new(filters.join(",")));
                stale.insert((inner, Resizer::new(appearance.orientation.turn(inner), self.kernel), filter))
            }
        };
        let flat = match appearance.colour.hdr() {
            Some(hdr) => ToneMap::of(hdr).apply(&resizer.resize(frame, Depth::Ten, appearance.matrix())?),
            None => resizer.resize(frame, Depth::Eight, appearance.matrix())?,
        };
        match filter {
            Some(filter) => filter.push(&flat)?.pop().ok_or_else(|| Error::internal("a filter swallowed a picture")),
            None => Ok(flat),
        }
    }

    /// The part of the output that a frame fills. A frame of the source's usual shape fills all of it.
    fn inner_size(&self, frame: &Frame) -> Size {
        if (frame.size(), frame.pixel_aspect()) == (self.appearance.stored, self.appearance.coded_pixel_aspect) {
            return self.size;
        }
        let aspect = |size: Size| f64::from(size.width) / f64::from(size.height);
        let shown = self.appearance.size_on_screen(frame.size(), frame.pixel_aspect().unwrap_or(1.0));
        let wider = aspect(shown) / aspect(self.appearance.shown());
        if (wider - 1.0).abs() < UNNOTICED_STRETCH {
            return self.size;
        }
        Size { width: self.size.scaled(wider.min(1.0)).width, height: self.size.scaled(wider.recip().min(1.0)).height }
    }
}
