//! From a picture as it was stored to one that any player shows right: upright, in square pixels, SDR, 8-bit 4:2:0.

use braidcast_media::Size;

use crate::error::{Error, Result};
use crate::ffmpeg::{Colour, Depth, Filter, Picture};
use crate::index::Look;
use crate::resize::Resizer;
use crate::tone_map::ToneMap;

/// Shapes that differ by less than this are stretched to fit; the rest get black bars.
const UNNOTICED_STRETCH: f64 = 0.03;

impl Look {
    /// The size of a stored picture on screen, with its height kept.
    fn show(&self, stored: Size, pixel_aspect: f64) -> Size {
        let width = ((f64::from(stored.width) * pixel_aspect).round() as u32).max(2);
        self.orientation.turn(Size { width, height: stored.height })
    }

    pub fn shown(&self) -> Size {
        self.show(self.stored, self.pixel_aspect)
    }

    /// What players take a picture to have where nothing says: BT.709 for HD, BT.601 below.
    fn assumed_matrix(size: Size) -> u8 {
        if size.width >= 1280 || size.height > 576 { 1 } else { 6 }
    }

    pub fn matrix(&self) -> u8 {
        if self.colour.matrix == Colour::UNSPECIFIED { Self::assumed_matrix(self.stored) } else { self.colour.matrix }
    }

    /// The tags of an output. An untagged source stays so, except where a new size would change what players assume.
    pub fn colour_at(&self, size: Size) -> Colour {
        if self.colour.hdr().is_some() {
            return Colour::BT709;
        }
        let matrix = if Self::assumed_matrix(size) == self.matrix() { self.colour.matrix } else { self.matrix() };
        Colour { matrix, full_range: false, ..self.colour }
    }
}

/// Makes pictures of one size out of whatever the source holds, which may change on the way.
pub struct Conformer {
    look: Look,
    size: Size,
    /// The size that the picture is scaled to before it is turned and padded, with the tools for that.
    tools: Option<(Size, Resizer, Option<Filter>)>,
}

impl Conformer {
    pub fn new(look: Look, size: Size) -> Self {
        Self { look, size, tools: None }
    }

    pub fn conform(&mut self, picture: &Picture) -> Result<Picture> {
        let (look, size, inner) = (self.look, self.size, self.inner_size(picture));
        let (_, resizer, filter) = match &mut self.tools {
            Some(tools) if tools.0 == inner => tools,
            stale => {
                let pad = (inner != size).then(|| format!("pad={}:{}:-1:-1", size.width, size.height));
                let filters: Vec<&str> = look.orientation.filter().into_iter().chain(pad.as_deref()).collect();
                let filter = (!filters.is_empty()).then(|| Filter::new(filters.join(",")));
                stale.insert((inner, Resizer::new(look.orientation.turn(inner)), filter))
            }
        };
        let flat = match look.colour.hdr() {
            Some(hdr) => ToneMap::of(hdr).apply(&resizer.resize(picture, Depth::Ten, look.matrix())?),
            None => resizer.resize(picture, Depth::Eight, look.matrix())?,
        };
        match filter {
            Some(filter) => filter.push(&flat)?.pop().ok_or_else(|| Error::internal("a filter swallowed a picture")),
            None => Ok(flat),
        }
    }

    /// How much of the output a picture fills. One of the source's own shape fills all of it.
    fn inner_size(&self, picture: &Picture) -> Size {
        if (picture.size(), picture.pixel_aspect()) == (self.look.stored, self.look.coded_pixel_aspect) {
            return self.size;
        }
        let aspect = |size: Size| f64::from(size.width) / f64::from(size.height);
        let shown = self.look.show(picture.size(), picture.pixel_aspect().unwrap_or(1.0));
        let wider = aspect(shown) / aspect(self.look.shown());
        if (wider - 1.0).abs() < UNNOTICED_STRETCH {
            return self.size;
        }
        Size { width: self.size.scaled(wider.min(1.0)).width, height: self.size.scaled(wider.recip().min(1.0)).height }
    }
}
