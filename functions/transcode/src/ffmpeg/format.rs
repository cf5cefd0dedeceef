//! Describes a stream in a form that can be stored.

use std::ffi::{CStr, CString};

use braidcast_media::{Size, TimeBase};
use ffmpeg_next::codec::Parameters;
use ffmpeg_next::ffi::*;
use serde::{Deserialize, Serialize};

use super::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Medium {
    Video,
    Audio,
    Text,
}

/// Identifies a stream, even in a container whose streams FFmpeg numbers in the order that it meets them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamName {
    pub medium: Medium,
    pub id: i32,
}

pub(super) fn rational(time_base: TimeBase) -> ffmpeg_next::Rational {
    ffmpeg_next::Rational(time_base.seconds, time_base.ticks)
}

/// All that a decoder or a muxer must know of a stream.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StreamFormat {
    pub codec: String,
    pub extradata: Vec<u8>,
    pub time_base: TimeBase,
    pub size: Size,
    /// The pixels that the container hides at the top, the bottom, the left and the right.
    pub crop: Option<[u32; 4]>,
    /// A decoder holds this many frames back to reorder them.
    pub delay: i32,
    /// The number of samples in each packet, if the codec fixes that.
    pub frame_size: i32,
    tag: u32,
    sample_format: i32,
    full_range: bool,
    bit_rate: i64,
    coded_bits: i32,
    raw_bits: i32,
    channel_mask: u64,
    channels: i32,
    sample_rate: i32,
    block_align: i32,
    /// A decoder drops this many samples at its start.
    pub initial_padding: i32,
    /// Old versions of x264 broke the standard, and a decoder must know which one it is dealing with. Only the first
    /// packet says so.
    pub x264_build: Option<u32>,
}

pub(super) fn side_data(parameters: &AVCodecParameters, kind: AVPacketSideDataType) -> Option<&[u8]> {
    // SAFETY: the side data belongs to `parameters`, and holds `size` bytes.
    unsafe {
        let side = av_packet_side_data_get(parameters.coded_side_data, parameters.nb_coded_side_data, kind).as_ref()?;
        (side.size > 0).then(|| std::slice::from_raw_parts(side.data, side.size))
    }
}

impl StreamFormat {
    pub(super) fn of(parameters: &AVCodecParameters, time_base: TimeBase) -> Self {
        let native = parameters.ch_layout.order == AVChannelOrder::AV_CHANNEL_ORDER_NATIVE;
        // SAFETY: a codec's name is static, `extradata` holds `extradata_size` bytes, and a native layout is a mask.
        let (codec, extradata, channel_mask) = unsafe {
            let extradata = (parameters.extradata_size > 0)
                .then(|| std::slice::from_raw_parts(parameters.extradata, parameters.extradata_size as usize));
            let mask = if native { parameters.ch_layout.u.mask } else { 0 };
            (CStr::from_ptr(avcodec_get_name(parameters.codec_id)), extradata.unwrap_or_default(), mask)
        };
        let crop = side_data(parameters, AVPacketSideDataType::AV_PKT_DATA_FRAME_CROPPING)
            .and_then(|bytes| bytes.as_chunks().0.first_chunk::<4>())
            .map(|sides| sides.map(u32::from_le_bytes));
        Self {
            crop: crop.filter(|crop| *crop != [0; 4]),
            codec: codec.to_string_lossy().into_owned(),
            extradata: extradata.to_vec(),
            time_base,
            size: Size { width: parameters.width as u32, height: parameters.height as u32 },
            delay: parameters.video_delay,
            frame_size: parameters.frame_size,
            tag: parameters.codec_tag,
            sample_format: parameters.format,
            full_range: parameters.color_range == AVColorRange::AVCOL_RANGE_JPEG,
            bit_rate: parameters.bit_rate,
            coded_bits: parameters.bits_per_coded_sample,
            raw_bits: parameters.bits_per_raw_sample,
            channel_mask,
            channels: parameters.ch_layout.nb_channels,
            sample_rate: parameters.sample_rate,
            block_align: parameters.block_align,
            initial_padding: parameters.initial_padding,
            x264_build: None,
        }
    }

    pub(super) fn parameters(&self) -> Result<Parameters> {
        let name = CString::new(self.codec.as_str()).expect("it came from a C string");
        let mut parameters = Parameters::new();
        // SAFETY: descriptors are static; `parameters` is ours alone.
        unsafe {
            let descriptor =
                avcodec_descriptor_get_by_name(name.as_ptr()).as_ref().ok_or_else(|| self.unsupported())?;
            let raw = &mut *parameters.as_mut_ptr();
            raw.codec_type = descriptor.type_;
            raw.codec_id = descriptor.id;
            raw.codec_tag = self.tag;
            raw.width = self.size.width as i32;
            raw.height = self.size.height as i32;
            raw.video_delay = self.delay;
            raw.format = self.sample_format;
            raw.bit_rate = self.bit_rate;
            raw.frame_size = self.frame_size;
            raw.bits_per_coded_sample = self.coded_bits;
            raw.bits_per_raw_sample = self.raw_bits;
            raw.sample_rate = self.sample_rate;
            raw.block_align = self.block_align;
            raw.initial_padding = self.initial_padding;
            if av_channel_layout_from_mask(&mut raw.ch_layout, self.channel_mask) < 0 {
                raw.ch_layout.nb_channels = self.channels;
            }
            if self.full_range {
                raw.color_range = AVColorRange::AVCOL_RANGE_JPEG;
            }
        }
        if !self.extradata.is_empty() {
            set_extradata(&mut parameters, &self.extradata);
        }
        Ok(parameters)
    }

    /// The container's four letters for the codec, or zeros.
    pub fn tag(&self) -> [u8; 4] {
        self.tag.to_le_bytes()
    }

    /// A broadcast may announce a stream and never send it. Such a stream has no size and no sample rate.
    pub fn is_blank(&self) -> bool {
        self.size.width == 0 && self.sample_rate == 0
    }

    pub(super) fn unsupported(&self) -> Error {
        Error::BadInput(format!("there is no decoder for its codec ({})", self.codec))
    }
}

pub(super) fn set_extradata(parameters: &mut Parameters, extradata: &[u8]) {
    // SAFETY: the parameters are borrowed mutably. They own their extradata, and will free the padded copy.
    unsafe {
        let raw = &mut *parameters.as_mut_ptr();
        av_free(raw.extradata.cast());
        raw.extradata = av_mallocz(extradata.len() + AV_INPUT_BUFFER_PADDING_SIZE as usize).cast();
        assert!(!raw.extradata.is_null(), "out of memory");
        raw.extradata.copy_from_nonoverlapping(extradata.as_ptr(), extradata.len());
        raw.extradata_size = extradata.len() as i32;
    }
}
