//! Reads a container's streams and packets.

use std::ffi::{CStr, CString};
use std::io::{Read, Seek};
use std::ptr;

use braidcast_media::limits::MAX_SOURCE_PIXELS;
use braidcast_media::packet_table::PacketRow;
use braidcast_media::{Label, Ticks, TimeBase};
use ffmpeg_next::ffi::*;
use ffmpeg_next::format::context::{Input, StreamIo};
use serde::{Deserialize, Serialize};

use super::error::{Result, check_reading, reading_failed};
use super::format::side_data;
use super::format::{Medium, StreamFormat, StreamName};
use super::frame::Colour;
use super::options::dictionary;
use super::packet::Packet;

/// These demuxers read nothing but the bytes that they are handed. Playlists and image sequences would open other
/// files.
const DEMUXERS: &str = "mov,matroska,avi,flv,mpegts,mpeg,asf,ogg,mxf,dv,rm,ivf,mp3,aac,ac3,eac3,flac,wav,aiff,caf";

/// Containers are grouped by how they are indexed and how one seeks in them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Container {
    Mp4,
    Matroska,
    /// MPEG-TS and MPEG-PS have no index, and their clock may jump.
    Mpeg,
    Flv,
    Other,
}

pub struct StreamInfo {
    pub name: StreamName,
    pub format: StreamFormat,
    pub label: Label,
    pub colour: Colour,
    pub decodable: bool,
    pub default: bool,
    pub declared_fps: Option<f64>,
    pub declared_end: Option<Ticks>,
    pub pixel_aspect: Option<f64>,
    /// The linear part of the display matrix: a, b, c, d of ISO/IEC 14496-12.
    pub matrix: Option<[i32; 4]>,
}

#[derive(Debug, Clone, Copy)]
pub struct IndexEntry {
    pub position: u64,
    pub timestamp: Ticks,
    pub size: u32,
    pub key: bool,
    pub hidden: bool,
}

impl IndexEntry {
    /// The packet is shown `lead` after it is decoded.
    pub fn row(self, lead: Ticks) -> PacketRow {
        let Self { position, timestamp, size, key, hidden } = self;
        PacketRow { position, size, dts: timestamp, pts: timestamp + lead, key, hidden }
    }
}

pub struct Demuxer {
    input: Input,
    /// Packets that lie before this byte are dropped.
    pub first_position: u64,
}

impl Demuxer {
    /// Reads the header. Without the name of a `demuxer`, the content decides which one is used.
    ///
    /// With `skips_index`, it reads neither Matroska's cues nor the headers of all of an MP4's fragments.
    pub fn open(file: impl Read + Seek + Send + 'static, demuxer: Option<&str>, skips_index: bool) -> Result<Self> {
        let mut io = StreamIo::from_read_seek(file).map_err(reading_failed("opening it"))?;
        let mut options =
            dictionary(&[("format_whitelist", DEMUXERS), ("protocol_whitelist", "none"), ("indexmem", "33554432")]);
        if skips_index {
            options.set("fflags", "+ignidx");
        }
        let name = demuxer.map(|name| CString::new(name).expect("it came from a C string"));
        // SAFETY: FFmpeg frees the context if opening fails. Otherwise `Input` owns it and the I/O that it points to.
        unsafe {
            let format = name.map_or(ptr::null(), |name| av_find_input_format(name.as_ptr()));
            let mut context = avformat_alloc_context();
            assert!(!context.is_null(), "out of memory");
            (*context).pb = io.as_mut_ptr();
            (*context).flags |= AVFMT_FLAG_CUSTOM_IO;
            let mut options = options.disown();
            let opened = avformat_open_input(&mut context, ptr::null(), format, &mut options);
            av_dict_free(&mut options);
            check_reading(opened, "opening it")?;
            Ok(Self { input: Input::wrap_with_custom_io(context, io), first_position: 0 })
        }
    }

    pub fn name(&self) -> String {
        self.input.format().name().split(',').next().unwrap_or_default().to_owned()
    }

    pub fn container(&self) -> Container {
        match self.name().as_str() {
            "mov" => Container::Mp4,
            "matroska" => Container::Matroska,
            "mpegts" | "mpeg" => Container::Mpeg,
            "flv" => Container::Flv,
            _ => Container::Other,
        }
    }

    /// Reads and decodes ahead to learn what the header leaves out. The packets are still delivered afterwards.
    pub fn find_streams(&mut self) -> Result<()> {
        let limit = MAX_SOURCE_PIXELS.to_string();
        // SAFETY: there is one dictionary for each stream, as FFmpeg expects, and all are freed here.
        let found = unsafe {
            let mut options: Vec<_> =
                self.input.streams().map(|_| dictionary(&[("max_pixels", &limit)]).disown()).collect();
            let given = if options.is_empty() { ptr::null_mut() } else { options.as_mut_ptr() };
            let found = avformat_find_stream_info(self.input.as_mut_ptr(), given);
            options.iter_mut().for_each(|each| av_dict_free(each));
            found
        };
        check_reading(found, "reading its streams")
    }

    fn raw(&self, index: usize) -> &AVStream {
        // SAFETY: streams are never removed, and live as long as the context.
        unsafe { &*self.input.stream(index).expect("FFmpeg gave this index").as_ptr() }
    }

    fn parameters(&self, index: usize) -> &AVCodecParameters {
        // SAFETY: a stream always has parameters.
        unsafe { &*self.raw(index).codecpar }
    }

    fn stream_name(&self, index: usize) -> Option<StreamName> {
        let medium = match self.parameters(index).codec_type {
            AVMediaType::AVMEDIA_TYPE_VIDEO if self.raw(index).disposition & AV_DISPOSITION_ATTACHED_PIC == 0 => {
                Medium::Video
            }
            AVMediaType::AVMEDIA_TYPE_AUDIO => Medium::Audio,
            AVMediaType::AVMEDIA_TYPE_SUBTITLE => Medium::Text,
            _ => return None,
        };
        let id = match self.container() {
            Container::Mpeg | Container::Flv => self.raw(index).id,
            _ => index as i32,
        };
        Some(StreamName { medium, id })
    }

    fn find(&self, name: StreamName) -> Option<usize> {
        (0..self.input.nb_streams() as usize).find(|&index| self.stream_name(index) == Some(name))
    }

    fn label(&self, index: usize) -> Label {
        let stream = self.input.stream(index).expect("FFmpeg gave this index");
        let disposition = self.raw(index).disposition;
        let tag = |name: &CStr| {
            // SAFETY: the entry belongs to the stream's dictionary, and its value is a C string in any encoding.
            let value = unsafe {
                let entry = av_dict_get((*stream.as_ptr()).metadata, name.as_ptr(), ptr::null(), 0).as_ref()?;
                CStr::from_ptr(entry.value)
            };
            Some(value.to_string_lossy())
        };
        Label {
            forced: disposition & AV_DISPOSITION_FORCED != 0,
            hard_of_hearing: disposition & AV_DISPOSITION_HEARING_IMPAIRED != 0,
            ..Label::tagged(tag(c"language").as_deref(), tag(c"title").or(tag(c"name")).as_deref())
        }
    }

    /// Lists the video, audio and subtitle streams. Cover art is left out.
    pub fn streams(&self) -> Vec<StreamInfo> {
        let positive =
            |ratio: AVRational| (ratio.num > 0 && ratio.den > 0).then(|| f64::from(ratio.num) / f64::from(ratio.den));
        let describe = |index| {
            let stream = self.raw(index);
            let parameters = self.parameters(index);
            positive(stream.time_base)?;
            let time_base = TimeBase { seconds: stream.time_base.num, ticks: stream.time_base.den };
            let matrix = side_data(parameters, AVPacketSideDataType::AV_PKT_DATA_DISPLAYMATRIX)
                .and_then(|bytes| bytes.as_chunks().0.first_chunk::<9>())
                .map(|matrix| matrix.map(i32::from_ne_bytes));
            // SAFETY: it only looks through FFmpeg's static list.
            let decodable = unsafe { !avcodec_find_decoder(parameters.codec_id).is_null() };
            Some(StreamInfo {
                name: self.stream_name(index)?,
                format: StreamFormat::of(parameters, time_base),
                label: self.label(index),
                colour: Colour::of(
                    parameters.color_space,
                    parameters.color_primaries,
                    parameters.color_trc,
                    parameters.color_range,
                ),
                decodable,
                default: stream.disposition & AV_DISPOSITION_DEFAULT != 0,
                declared_end: (stream.duration > 0).then(|| Ticks(stream.start_time.max(0)) + Ticks(stream.duration)),
                declared_fps: positive(stream.avg_frame_rate),
                pixel_aspect: positive(stream.sample_aspect_ratio).or(positive(parameters.sample_aspect_ratio)),
                matrix: matrix.map(|matrix| [matrix[0], matrix[1], matrix[3], matrix[4]]),
            })
        };
        (0..self.input.nb_streams() as usize).filter_map(describe).collect()
    }

    /// Returns the next packet of any listed stream. It returns `None` at the end, and also after a failed read of the
    /// file.
    pub fn read(&mut self) -> Option<(StreamName, Packet)> {
        /// Demuxers report damage and then carry on past it, but some repeat the report for ever.
        const MAX_ERRORS_IN_A_ROW: u32 = 100;
        let mut errors = 0;
        while errors < MAX_ERRORS_IN_A_ROW {
            let mut packet = ffmpeg_next::Packet::empty();
            match packet.read(&mut self.input) {
                Ok(()) => match self.stream_name(packet.stream()) {
                    _ if (0..self.first_position as isize).contains(&packet.position()) => {}
                    Some(name) if packet.size() > 0 => {
                        // A frame that is shown ten seconds after it is decoded has a damaged timestamp.
                        let wait = packet.pts().zip(packet.dts()).map_or(0, |(pts, dts)| pts.abs_diff(dts));
                        if self.container() == Container::Mpeg && wait > 10 * 90_000 {
                            packet.set_pts(None);
                        }
                        return Some((name, Packet(packet)));
                    }
                    _ => {}
                },
                Err(ffmpeg_next::Error::Eof) => break,
                Err(_) => errors += 1,
            }
        }
        None
    }

    /// The stream's index, as far as the demuxer has read it from the file or built it from packets.
    pub fn index(&self, name: StreamName) -> impl ExactSizeIterator<Item = IndexEntry> {
        let stream = self.find(name).map(|index| ptr::from_ref(self.raw(index)).cast_mut());
        // SAFETY: both calls only read the stream, and nothing can change it while `self` is borrowed.
        let count = stream.map_or(0, |stream| unsafe { avformat_index_get_entries_count(stream) });
        (0..count).map(move |at| {
            // SAFETY: as above, and `at` is below the count.
            let entry = unsafe { &*avformat_index_get_entry(stream.expect("it has entries"), at) };
            IndexEntry {
                position: entry.pos as u64,
                timestamp: Ticks(entry.timestamp),
                size: entry.size() as u32,
                key: entry.flags() & AVINDEX_KEYFRAME != 0,
                hidden: entry.flags() & AVINDEX_DISCARD_FRAME != 0,
            }
        })
    }

    /// Tells the demuxer of a key frame that the probe found, so that it need not search the file for it.
    pub fn add_index_entry(&mut self, name: StreamName, position: u64, timestamp: Ticks) {
        let Some(mut stream) = self.find(name).and_then(|index| self.input.stream_mut(index)) else { return };
        // SAFETY: the stream is borrowed mutably.
        unsafe { av_add_index_entry(stream.as_mut_ptr(), position as i64, timestamp.0, 0, 0, AVINDEX_KEYFRAME) };
    }

    /// Seeks to the stream's last key frame at or before `timestamp`. Returns false if the demuxer could not.
    pub fn seek(&mut self, name: StreamName, timestamp: Ticks) -> bool {
        let Some(index) = self.find(name) else { return false };
        // SAFETY: the context is borrowed mutably, and the index is one of its streams.
        unsafe { av_seek_frame(self.input.as_mut_ptr(), index as i32, timestamp.0, AVSEEK_FLAG_BACKWARD) >= 0 }
    }

    pub fn seek_to_byte(&mut self, position: u64) -> bool {
        // SAFETY: the context is borrowed mutably.
        unsafe { av_seek_frame(self.input.as_mut_ptr(), -1, position as i64, AVSEEK_FLAG_BYTE) >= 0 }
    }
}
