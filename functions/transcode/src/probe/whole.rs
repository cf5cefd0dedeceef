//! Checks that all of a file is there.

use super::track::TrackSurvey;
use crate::error::{Error, Result};
use crate::ffmpeg::{Container, Demuxer};
use crate::read::SourceFile;

/// A download that broke off must not pass for a shorter film.
pub fn check_whole<'a>(
    demuxer: &Demuxer,
    file: &SourceFile,
    tracks: impl Iterator<Item = &'a TrackSurvey>,
) -> Result<()> {
    let size = file.source.size();
    let indexed = tracks
        .flat_map(|track| demuxer.index(track.info.name))
        .map(|entry| entry.position + u64::from(entry.size))
        .max();
    let promised = if demuxer.container() == Container::Mp4 { indexed } else { declared_size(&file.read(0..256)?) };
    match promised {
        Some(promised) if promised > size => Err(Error::unplayable(format_args!(
            "it is truncated, or still being written: it has {size} of {promised} bytes"
        ))),
        _ => Ok(()),
    }
}

/// The length that a Matroska or AVI file states for itself. A recorder that cannot seek back leaves it unstated.
fn declared_size(start: &[u8]) -> Option<u64> {
    const EBML: [u8; 4] = [0x1a, 0x45, 0xdf, 0xa3];
    const SEGMENT: [u8; 4] = [0x18, 0x53, 0x80, 0x67];
    if start.starts_with(b"RIFF") && start.get(8..12)? == b"AVI " {
        return Some(u32::from_le_bytes(*start[4..].first_chunk()?)).filter(|size| *size != u32::MAX).map(u64::from);
    }
    if !start.starts_with(&EBML) {
        return None;
    }
    let at = start.windows(4).position(|id| id == SEGMENT)? + 4;
    let length = Some(start.get(at)?.leading_zeros() as usize + 1).filter(|length| *length <= 8)?;
    let unknown = (1 << (7 * length)) - 1;
    let size = start.get(at..at + length)?.iter().fold(0, |size, byte| size << 8 | u64::from(*byte)) & unknown;
    (size != unknown).then_some((at + length) as u64 + size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matroska_size_reads_back_in_every_width_and_never_when_cut_short() {
        let mut random = fastrand::Rng::with_seed(12);
        for _ in 0..2000 {
            let width = random.usize(1..=8);
            let unknown = (1_u64 << (7 * width)) - 1;
            let size = if random.u8(..8) == 0 { unknown } else { random.u64(..unknown) };
            let coded = (size | (unknown + 1)).to_be_bytes();
            let start = [&[0x1a, 0x45, 0xdf, 0xa3, 0x80, 0x18, 0x53, 0x80, 0x67], &coded[8 - width..]].concat();
            assert_eq!(declared_size(&start), (size != unknown).then_some(start.len() as u64 + size));
            assert_eq!(declared_size(&start[..random.usize(..start.len())]), None);
        }
    }
}
