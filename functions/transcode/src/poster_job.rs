//! A picture that stands for a video.

use std::sync::Arc;

use braidcast_jobs::Progress;
use braidcast_media::{FrameRate, Size};

use crate::conform::Conformer;
use crate::error::{Error, Result};
use crate::ffmpeg::{Colour, Encoder, Filter, Picture};
use crate::indexed::Indexed;
use crate::pictures::Pictures;

const LARGEST: Size = Size { width: 1280, height: 1280 };
/// Shares of the video's length, in the order that they are tried. Its very start is seldom more than a logo.
const MOMENTS: [f64; 3] = [0.1, 0.25, 0.5];
/// A picture whose brightness strays less than this from its mean, on average, is a fade or a blank.
const DULL: f64 = 12.0;
const QUANTISER: &str = "4";

pub fn jpeg(source: &Arc<Indexed>, progress: &Progress) -> Result<Vec<u8>> {
    let look = source.index.video.as_ref().ok_or_else(|| Error::unplayable("it has no picture"))?.look;
    let fitted = look.shown().fitted_to(LARGEST);
    let size = if fitted.pixels() < look.shown().pixels() { fitted } else { look.shown().scaled(1.0) };
    let (grid, mut conformer, mut tried) = (&source.index.description.grid, Conformer::new(look, size), Vec::new());
    for moment in MOMENTS {
        let slot = (grid.total_seconds() * moment * grid.rate.fps()) as u32;
        let picture = Pictures::at(source, &(slot..slot + 1), None, crate::threads(), progress)?.picture(slot)?;
        let picture = conformer.conform(&picture)?;
        if tried.push_mut((contrast(&picture), picture)).0 > DULL {
            break;
        }
    }
    let (_, best) = tried.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).expect("one was tried");

    // JPEG is always full-range BT.601.
    let matrix = if look.colour.hdr().is_some() { Colour::BT709.matrix } else { look.matrix() };
    let mut to_jpeg = Filter::new(format!(
        "setparams=colorspace={matrix}:range=tv,scale=out_color_matrix=bt601:out_range=pc,format=yuv420p"
    ));
    let colour = Colour { matrix: Colour::UNSPECIFIED, full_range: true, ..Colour::BT709 };
    let options = ["qmin", "qmax"].map(|name| (name, QUANTISER.into()));
    let mut encoder = Encoder::video("mjpeg", size, FrameRate::new(1, 1), colour, &options)?;
    to_jpeg.push(&best)?.iter().try_for_each(|picture| encoder.picture(picture))?;
    Ok(encoder.finish()?.packets.iter().flat_map(|packet| packet.data()).copied().collect())
}

fn contrast(picture: &Picture) -> f64 {
    let (size, (luma, stride)) = (picture.size(), picture.plane(0));
    let rows = luma.chunks(stride).take(size.height as usize);
    let samples = rows.flat_map(|row| &row[..size.width as usize]).map(|sample| f64::from(*sample));
    let mean = samples.clone().sum::<f64>() / size.pixels() as f64;
    samples.map(|sample| (sample - mean).abs()).sum::<f64>() / size.pixels() as f64
}
