//! Finds a place in the middle of a file at which a demuxer can start.

use std::ops::Range;

use braidcast_storage::Result;

use super::source_file::SourceFile;
use crate::ffmpeg::Container;

const FIRST_READ_BYTES: u64 = 256 << 10;
const LARGEST_READ_BYTES: u64 = 2 << 20;
/// Reads overlap by this much, so that no mark is split between two.
const OVERLAP_BYTES: u64 = 32;
/// A file whose fragments are larger than this is not searched.
const LONGEST_SEARCH_BYTES: u64 = 128 << 20;

/// Returns the first such place that lies `within`.
pub fn sync_point(file: &SourceFile, container: Container, within: Range<u64>) -> Result<Option<u64>> {
    let find: fn(&[u8]) -> Option<usize> = match container {
        // An MPEG demuxer finds its own way from any byte.
        Container::Mpeg => |_| Some(0),
        Container::Mp4 => mp4_fragment,
        Container::Matroska => matroska_cluster,
        Container::Flv => flv_tag,
        Container::Other => return Ok(None),
    };
    let end = within.end.min(within.start + LONGEST_SEARCH_BYTES);
    let mut start = within.start;
    let mut length = FIRST_READ_BYTES;
    while start < end {
        if let Some(at) = find(&file.read(start..start + length + OVERLAP_BYTES)?) {
            return Ok(Some(start + at as u64).filter(|found| *found < end));
        }
        start += length;
        length = (2 * length).min(LARGEST_READ_BYTES);
    }
    Ok(None)
}

/// A `moof` box always begins with an `mfhd` of 16 bytes. Its own size comes four bytes before its name.
fn mp4_fragment(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find(bytes.get(4..)?, b"moof\0\0\0\x10mfhd")
}

/// A cluster's ID and size are followed by its timestamp, or by a checksum of four bytes.
fn matroska_cluster(bytes: &[u8]) -> Option<usize> {
    let is_cluster = |at: &usize| {
        let size_length = bytes.get(at + 4).map_or(0, |first| first.leading_zeros() as usize + 1);
        matches!(bytes.get(at + 4 + size_length..), Some([0xe7, 0x81..=0x88, ..] | [0xbf, 0x84, ..]))
    };
    memchr::memmem::find_iter(bytes, &[0x1f, 0x43, 0xb6, 0x75]).find(is_cluster)
}

/// A video tag has type 9 and stream 0, and its whole length is repeated after it.
fn flv_tag(bytes: &[u8]) -> Option<usize> {
    const HEADER_BYTES: usize = 11;
    let is_tag = |at: &usize| {
        let Some(&[_, high, middle, low, _, _, _, _, 0, 0, 0]) = bytes[*at..].first_chunk::<HEADER_BYTES>() else {
            return false;
        };
        let length = HEADER_BYTES as u32 + u32::from_be_bytes([0, high, middle, low]);
        bytes.get(at + length as usize..).is_some_and(|after| after.starts_with(&length.to_be_bytes()))
    };
    memchr::memchr_iter(9, bytes).find(is_tag)
}
