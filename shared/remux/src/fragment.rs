//! Writes one fragment of an MP4 (ISO/IEC 14496-12): a `moof` box and its `mdat`.

use braidcast_media::SegmentIndex;
use bytes::Bytes;
use mp4_atom::{Encode, Mfhd, Moof, Tfdt, Tfhd, Traf, Trun, TrunEntry};

const KEY_FRAME: u32 = 0x0200_0000;
const DEPENDENT_FRAME: u32 = 0x0101_0000;
const BOX_HEADER_BYTES: usize = 8;
/// The size of a fragment that has no samples.
const EMPTY_BYTES: u64 = 96;

pub struct Fragment {
    /// The decode time of the first sample, in the track's timescale.
    pub start: u64,
    pub samples: Vec<Sample>,
}

pub struct Sample {
    pub data: Bytes,
    pub duration: u32,
    /// Only video has one. Every audio sample can be decoded alone, and is played when it is decoded.
    pub video: Option<VideoSample>,
}

#[derive(Clone, Copy)]
pub struct VideoSample {
    pub key: bool,
    /// It is shown this long after it is decoded.
    pub composition_offset: i32,
}

/// The size of a fragment that holds `samples` samples, which take `payload` bytes in all.
pub fn fragment_bytes(payload: u64, samples: u64, is_video: bool) -> u64 {
    EMPTY_BYTES + payload + samples * if is_video { 16 } else { 8 }
}

impl Fragment {
    pub fn write(&self, segment: SegmentIndex) -> Vec<u8> {
        let payload: usize = self.samples.iter().map(|sample| sample.data.len()).sum();
        // The `moof` says how far it is to the samples, so its own length must be known first.
        let data_offset = self.moof(segment, 0).len() + BOX_HEADER_BYTES;
        let mut bytes = self.moof(segment, data_offset as i32);
        bytes.reserve_exact(BOX_HEADER_BYTES + payload);
        bytes.extend(((BOX_HEADER_BYTES + payload) as u32).to_be_bytes());
        bytes.extend(b"mdat");
        for sample in &self.samples {
            bytes.extend_from_slice(&sample.data);
        }
        bytes
    }

    fn moof(&self, segment: SegmentIndex, data_offset: i32) -> Vec<u8> {
        let entry = |sample: &Sample| TrunEntry {
            duration: Some(sample.duration),
            size: Some(sample.data.len() as u32),
            flags: sample.video.map(|video| if video.key { KEY_FRAME } else { DEPENDENT_FRAME }),
            cts: sample.video.map(|video| video.composition_offset.into()),
        };
        let entries: Vec<TrunEntry> = self.samples.iter().map(entry).collect();
        let traf = Traf {
            tfhd: Tfhd { track_id: 1, default_base_is_moof: true, ..Tfhd::default() },
            tfdt: Some(Tfdt { base_media_decode_time: self.start }),
            trun: vec![Trun { data_offset: Some(data_offset), samples: entries.into() }],
            ..Traf::default()
        };
        let moof = Moof { mfhd: Mfhd { sequence_number: segment.0 + 1 }, traf: vec![traf] };
        let mut bytes = Vec::new();
        moof.encode(&mut bytes).expect("every sample has the same fields");
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_size_is_known_before_it_is_written() {
        for video in [None, Some(VideoSample { key: true, composition_offset: -3 })] {
            let sample = |length| Sample { data: vec![7; length].into(), duration: 512, video };
            let written = Fragment { start: 1 << 40, samples: vec![sample(10), sample(5)] }.write(SegmentIndex(2));
            assert_eq!(written.len() as u64, fragment_bytes(15, 2, video.is_some()));
        }
    }
}
