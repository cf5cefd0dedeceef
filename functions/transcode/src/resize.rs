use braidcast_media::Size;

use crate::ffmpeg::{Depth, Picture, Result, Scaler};
use crate::shrink::Shrinker;

/// Makes limited-range 4:2:0 of one size: the usual case by our own filter, and all others by swscale.
pub struct Resizer {
    size: Size,
    /// With the size that it was planned for.
    shrinker: Option<(Size, Option<Shrinker>)>,
    scaler: Scaler,
}

impl Resizer {
    pub fn new(size: Size) -> Self {
        Self { size, shrinker: None, scaler: Scaler::new(size) }
    }

    /// `matrix` is the H.273 code that RGB is converted with.
    pub fn resize(&mut self, picture: &Picture, depth: Depth, matrix: u8) -> Result<Picture> {
        if depth != Depth::Eight || !picture.has_depth(Depth::Eight) {
            return self.scaler.scale(picture, depth, matrix);
        }
        let picture = if picture.colour().full_range { &to_limited_range(picture) } else { picture };
        self.shrinker.take_if(|(planned_for, _)| *planned_for != picture.size());
        let (_, shrinker) =
            self.shrinker.get_or_insert_with(|| (picture.size(), Shrinker::new(picture.size(), self.size)));
        shrinker
            .as_ref()
            .and_then(|shrinker| shrinker.shrink(picture))
            .map_or_else(|| self.scaler.scale(picture, depth, matrix), Ok)
    }
}

/// swscale would run its whole filter chain for this.
fn to_limited_range(picture: &Picture) -> Picture {
    Picture::painted(picture.size(), |planes| {
        for (plane, (output, output_stride)) in planes.into_iter().enumerate() {
            // In 256ths: 0 and 255 become 16 and 235 for luma, and 16 and 240 for chroma.
            let (gain, offset) = if plane == 0 { (220, 4208) } else { (225, 4112) };
            let (input, stride) = picture.plane(plane);
            for (output, input) in output.chunks_mut(output_stride).zip(input.chunks(stride)) {
                output
                    .iter_mut()
                    .zip(input)
                    .for_each(|(to, from)| *to = ((u16::from(*from) * gain + offset) >> 8) as u8);
            }
        }
    })
}
