//! A decoded frame of video, and its colour.

use std::sync::Arc;

use braidcast_media::{Hdr, Size, Ticks};
use ffmpeg_next::ffi::*;
use ffmpeg_next::format::Pixel;
use ffmpeg_next::frame::Video;
use serde::{Deserialize, Serialize};

/// The pipeline works in two layouts, which are both 4:2:0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Eight,
    /// Each sample takes two bytes, in little-endian order.
    Ten,
}

impl Depth {
    pub(super) fn pixel(self) -> Pixel {
        if self == Self::Eight { Pixel::YUV420P } else { Pixel::YUV420P10LE }
    }
}

/// The numbers are code points of ITU-T H.273.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Colour {
    pub matrix: u8,
    pub primaries: u8,
    pub transfer: u8,
    pub full_range: bool,
}

impl Colour {
    pub const UNSPECIFIED: u8 = 2;
    pub const BT709: Self = Self { matrix: 1, primaries: 1, transfer: 1, full_range: false };

    pub(super) fn of(
        matrix: AVColorSpace,
        primaries: AVColorPrimaries,
        transfer: AVColorTransferCharacteristic,
        range: AVColorRange,
    ) -> Self {
        // Anything that swscale or a browser would not know counts as unspecified.
        let known = |code: u32, codes: &[u8]| {
            codes.iter().copied().find(|known| u32::from(*known) == code).unwrap_or(Self::UNSPECIFIED)
        };
        Self {
            matrix: known(matrix as u32, &[1, 4, 5, 6, 7, 9]),
            primaries: known(primaries as u32, &[1, 4, 5, 6, 7, 9, 12]),
            transfer: known(transfer as u32, &[1, 4, 5, 6, 7, 13, 14, 15, 16, 18]),
            full_range: range == AVColorRange::AVCOL_RANGE_JPEG,
        }
    }

    /// Takes what is unspecified here from `other`.
    pub fn or(self, other: Self) -> Self {
        let pick = |own, other| if own == Self::UNSPECIFIED { other } else { own };
        Self {
            matrix: pick(self.matrix, other.matrix),
            primaries: pick(self.primaries, other.primaries),
            transfer: pick(self.transfer, other.transfer),
            full_range: self.full_range,
        }
    }

    pub fn hdr(self) -> Option<Hdr> {
        match self.transfer {
            16 => Some(Hdr::Pq),
            18 => Some(Hdr::Hlg),
            _ => None,
        }
    }

    /// Spells the colour out as an encoder's options.
    pub(super) fn options(self) -> [(&'static str, String); 4] {
        let range = if self.full_range { "pc" } else { "tv" };
        let Self { matrix, primaries, transfer, .. } = self;
        [
            ("colorspace", matrix.to_string()),
            ("color_primaries", primaries.to_string()),
            ("color_trc", transfer.to_string()),
            ("color_range", range.into()),
        ]
    }
}

/// A frame never changes once it is made, so its clones share its pixels.
#[derive(Clone)]
pub struct Frame(pub(super) Arc<Video>);

impl Frame {
    /// Makes an 8-bit frame. `paint` gets the three planes, each with its stride.
    pub fn painted(size: Size, paint: impl FnOnce([(&mut [u8], usize); 3])) -> Self {
        let mut frame = Video::new(Pixel::YUV420P, size.width, size.height);
        frame.set_color_range(ffmpeg_next::color::Range::MPEG);
        let planes = [0, 1, 2].map(|plane| {
            let stride = frame.stride(plane);
            let bytes = frame.data_mut(plane);
            // SAFETY: the planes do not overlap, and the frame is left alone until `paint` has returned.
            (unsafe { std::slice::from_raw_parts_mut(bytes.as_mut_ptr(), bytes.len()) }, stride)
        });
        paint(planes);
        Self(Arc::new(frame))
    }

    /// The bytes of a plane, and its stride.
    pub fn plane(&self, plane: usize) -> (&[u8], usize) {
        assert!(self.raw().linesize[plane] > 0, "the picture is stored upside down");
        (self.0.data(plane), self.0.stride(plane))
    }

    pub fn size(&self) -> Size {
        Size { width: self.0.width(), height: self.0.height() }
    }

    pub fn pts(&self) -> Option<Ticks> {
        self.0.pts().map(Ticks)
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn bytes(&self) -> usize {
        self.raw()
            .buf
            .iter()
            .filter(|buffer| !buffer.is_null())
            .map(|buffer| {
                // SAFETY: the frame holds a reference to each of its buffers.
                unsafe { (**buffer).size }
            })
            .sum()
    }

    pub fn is_interlaced(&self) -> bool {
        self.0.is_interlaced()
    }

    /// Whether the frame has this layout, with its rows running downwards as [`Self::plane`] needs.
    pub fn has_depth(&self, depth: Depth) -> bool {
        let format = self.0.format();
        (format == depth.pixel() || (depth, format) == (Depth::Eight, Pixel::YUVJ420P))
            && self.raw().linesize.iter().all(|stride| *stride >= 0)
    }

    pub fn pixel_aspect(&self) -> Option<f64> {
        let aspect = self.0.aspect_ratio();
        (aspect.numerator() > 0 && aspect.denominator() > 0).then(|| aspect.into())
    }

    pub fn colour(&self) -> Colour {
        let raw = self.raw();
        let mut colour = Colour::of(raw.colorspace, raw.color_primaries, raw.color_trc, raw.color_range);
        colour.full_range |= matches!(self.0.format(), Pixel::YUVJ420P | Pixel::YUVJ422P | Pixel::YUVJ444P);
        colour
    }

    /// Cuts pixels off the top, the bottom, the left and the right. Returns `None` if that would leave nothing.
    pub(super) fn cropped(&self, sides: [u32; 4]) -> Option<Self> {
        let mut view = self.reference();
        // SAFETY: the view is ours, and FFmpeg checks the sides against its size.
        let fits = unsafe {
            let raw = &mut *view.as_mut_ptr();
            [raw.crop_top, raw.crop_bottom, raw.crop_left, raw.crop_right] = sides.map(|side| side as usize);
            av_frame_apply_cropping(raw, AV_FRAME_CROP_UNALIGNED as i32) >= 0
        };
        // The view is copied, because its rows are not aligned and its last row is shorter than a stride.
        fits.then(|| Self(Arc::new(view.clone())))
    }

    pub(super) fn raw(&self) -> &ffmpeg_next::ffi::AVFrame {
        // SAFETY: the frame lives as long as `self`, and is never written.
        unsafe { &*self.0.as_ptr() }
    }

    /// Makes a frame that shares these pixels but whose properties may be changed. It has none of the source's side
    /// data.
    pub(super) fn reference(&self) -> Video {
        let mut frame = Video::empty();
        // SAFETY: `frame` is empty, as `av_frame_ref` requires, and owns the side data that is freed.
        unsafe {
            let raw = frame.as_mut_ptr();
            assert!(av_frame_ref(raw, self.0.as_ptr()) >= 0, "out of memory");
            av_frame_side_data_free(&raw mut (*raw).side_data, &raw mut (*raw).nb_side_data);
        }
        frame
    }
}
