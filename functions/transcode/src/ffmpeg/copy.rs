//! Describes a source's own packets to the MP4 muxer.

use ffmpeg_next::ffi::*;

use super::encode::Encoded;
use super::error::Result;
use super::format::StreamFormat;
use super::frame::{Colour, Frame};
use super::packet::Packet;

impl Encoded {
    pub fn copied(format: &StreamFormat, packet: Packet) -> Result<Self> {
        Ok(Self { parameters: format.parameters()?, packets: vec![packet] })
    }

    /// Adds the properties that only a decoded `frame` shows. `rotation` is a display matrix's linear part, in 16.16
    /// fixed point.
    pub fn describe_video(&mut self, frame: &Frame, colour: Colour, rotation: [i32; 4]) {
        let [a, b, c, d] = rotation;
        let matrix = [a, b, 0, c, d, 0, 0, 0, 1 << 30];
        let decoded = frame.raw();
        // SAFETY: the parameters are ours alone. A `Colour` holds only codes that are values of FFmpeg's enums, and the
        // side data is checked before it is filled.
        unsafe {
            let raw = &mut *self.parameters.as_mut_ptr();
            raw.width = decoded.width;
            raw.height = decoded.height;
            raw.format = decoded.format;
            raw.sample_aspect_ratio = decoded.sample_aspect_ratio;
            raw.chroma_location = decoded.chroma_location;
            raw.color_range = decoded.color_range;
            raw.color_space = std::mem::transmute::<u32, AVColorSpace>(colour.matrix.into());
            raw.color_primaries = std::mem::transmute::<u32, AVColorPrimaries>(colour.primaries.into());
            raw.color_trc = std::mem::transmute::<u32, AVColorTransferCharacteristic>(colour.transfer.into());
            let kind = AVPacketSideDataType::AV_PKT_DATA_DISPLAYMATRIX;
            let side = av_packet_side_data_new(
                &mut raw.coded_side_data,
                &mut raw.nb_coded_side_data,
                kind,
                size_of_val(&matrix),
                0,
            );
            side.as_ref().expect("out of memory").data.cast::<[i32; 9]>().write_unaligned(matrix);
        }
    }
}
