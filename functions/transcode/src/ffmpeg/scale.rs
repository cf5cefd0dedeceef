//! Scales frames with swscale.

use std::sync::Arc;

use braidcast_media::Size;
use ffmpeg_next::color::{Primaries, Range, Space, TransferCharacteristic};
use ffmpeg_next::ffi::*;
use ffmpeg_next::frame::Video;

use super::error::{Result, check_reading};
use super::frame::{Depth, Frame};

/// Turns any frame into limited-range 4:2:0 of one size, and reuses its filters while the input's format stays the
/// same.
pub struct Scaler {
    context: *mut SwsContext,
    size: Size,
}

// SAFETY: the context belongs to this value alone, and is tied to no thread.
unsafe impl Send for Scaler {}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kernel {
    Cubic,
    /// It keeps more detail, and takes several times as long.
    Lanczos,
}

impl Scaler {
    pub fn new(size: Size, kernel: Kernel) -> Self {
        let (flags, parameters) = match kernel {
            Kernel::Cubic => (SwsFlags::SWS_BICUBIC as u32, [0.0, 0.75]),
            Kernel::Lanczos => (SwsFlags::SWS_LANCZOS as u32 | SwsFlags::SWS_ACCURATE_RND as u32, [4.0, 0.0]),
        };
        // SAFETY: the context is checked before its public fields are set.
        let context = unsafe {
            let context = sws_alloc_context();
            assert!(!context.is_null(), "out of memory");
            (*context).flags = flags;
            (*context).scaler_params = parameters;
            context
        };
        Self { context, size }
    }

    /// `matrix` is the H.273 code that YUV is taken to have, and that RGB is converted with.
    pub fn scale(&mut self, frame: &Frame, depth: Depth, matrix: u8) -> Result<Frame> {
        if frame.size() == self.size && frame.has_depth(depth) && !frame.colour().full_range {
            return Ok(frame.clone());
        }
        let mut from = frame.reference();
        let mut to = Video::new(depth.pixel(), self.size.width, self.size.height);
        let space = match matrix {
            1 => Space::BT709,
            9 => Space::BT2020NCL,
            _ => Space::SMPTE170M,
        };
        // With the same colour on both sides, swscale only resamples. Its own tone mapping would take seconds to set
        // up.
        for frame in [&mut from, &mut to] {
            frame.set_color_space(space);
            frame.set_color_primaries(Primaries::Unspecified);
            frame.set_color_transfer_characteristic(TransferCharacteristic::Unspecified);
        }
        to.set_color_range(Range::MPEG);
        // SAFETY: both frames are ours and hold buffers, and the context is borrowed mutably.
        let scaled = unsafe {
            (*from.as_mut_ptr()).flags &= !AV_FRAME_FLAG_INTERLACED;
            (*to.as_mut_ptr()).chroma_location = AVChromaLocation::AVCHROMA_LOC_LEFT;
            sws_scale_frame(self.context, to.as_mut_ptr(), from.as_ptr())
        };
        check_reading(scaled, "scaling a picture")?;
        Ok(Frame(Arc::new(to)))
    }
}

impl Drop for Scaler {
    fn drop(&mut self) {
        // SAFETY: this value is the context's only owner, and `drop` runs once.
        unsafe { sws_free_context(&mut self.context) }
    }
}
