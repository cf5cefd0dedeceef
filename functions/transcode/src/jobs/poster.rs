//! Makes a video's poster.

use std::sync::Arc;

use braidcast_jobs::Progress;
use braidcast_media::{FrameRate, Size};

use crate::decode::FrameReader;
use crate::error::Result;
use crate::ffmpeg::{Colour, Encoder, Filter, Frame, Kernel};
use crate::read::IndexedSource;
use crate::shape::Conformer;

const LARGEST: Size = Size { width: 1280, height: 1280 };
/// The poster is taken at the first of these fractions of the video that is not dull. The very start is often only a
/// logo.
const MOMENTS: [f64; 3] = [0.1, 0.25, 0.5];
/// A frame is a fade or a blank if, on average, its brightness differs from its mean by less than this.
const DULL: f64 = 12.0;
const QUANTISER: &str = "4";

pub fn jpeg(source: &Arc<IndexedSource>, progress: &Progress) -> Result<Vec<u8>> {
    let appearance = source.index.video().appearance;
    let fitted = appearance.shown().fitted_to(LARGEST);
    let size = if fitted.pixels() < appearance.shown().pixels() { fitted } else { appearance.shown().scaled(1.0) };
    let grid = &source.index.description.grid;
    let mut conformer = Conformer::new(appearance, size, Kernel::Cubic);
    let mut tried = Vec::new();
    for moment in MOMENTS {
        let slot = (grid.total_seconds() * moment * grid.rate.fps()) as u32;
        let frame = FrameReader::at(source, &(slot..slot + 1), None, progress)?.frame(slot)?;
        let frame = conformer.conform(&frame)?;
        let contrast = contrast(&frame);
        tried.push((contrast, frame));
        if contrast > DULL {
            break;
        }
    }
    let (_, best) = tried.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).expect("one was tried");

    // JPEG is always full-range BT.601.
    let matrix = if appearance.colour.hdr().is_some() { Colour::BT709.matrix } else { appearance.matrix() };
    let mut to_jpeg = Filter::new(format!(
        "setparams=colorspace={matrix}:range=tv,scale=out_color_matrix=bt601:out_range=pc,format=yuv420p"
    ));
    let colour = Colour { matrix: Colour::UNSPECIFIED, full_range: true, ..Colour::BT709 };
    let options = ["qmin", "qmax"].map(|name| (name, QUANTISER.into()));
    let mut encoder = Encoder::video("mjpeg", size, FrameRate::new(1, 1), colour, &options)?;
    to_jpeg.push(&best)?.iter().try_for_each(|frame| encoder.push_frame(frame))?;
    Ok(encoder.finish()?.packets.iter().flat_map(|packet| packet.data()).copied().collect())
}

fn contrast(frame: &Frame) -> f64 {
    let size = frame.size();
    let (luma, stride) = frame.plane(0);
    let rows = luma.chunks(stride).take(size.height as usize);
    let samples = rows.flat_map(|row| &row[..size.width as usize]).map(|sample| f64::from(*sample));
    let mean = samples.clone().sum::<f64>() / size.pixels() as f64;
    samples.map(|sample| (sample - mean).abs()).sum::<f64>() / size.pixels() as f64
}
