//! Finds boxes in an MP4 (ISO/IEC 14496-12) without reading their bodies, which may be gigabytes long.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use mp4_atom::{Header, ReadFrom};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mp4Box {
    pub kind: [u8; 4],
    /// Where its header starts.
    pub start: u64,
    pub body: Range<u64>,
}

/// Iterates over the sibling boxes in `within`, and stops at the first malformed one.
pub fn children(file: &mut (impl Read + Seek), within: Range<u64>) -> impl Iterator<Item = Mp4Box> {
    let mut next_start = within.start;
    std::iter::from_fn(move || {
        let start = next_start;
        if start >= within.end {
            return None;
        }
        file.seek(SeekFrom::Start(start)).ok()?;
        let header = Header::read_from(file).ok()?;
        let body_start = file.stream_position().ok()?;
        let end = header.size.map_or(Some(within.end), |size| body_start.checked_add(size as u64))?;
        next_start = end;
        let fits = body_start <= end && end <= within.end;
        fits.then(|| Mp4Box { kind: header.kind.into(), start, body: body_start..end })
    })
}

/// Follows `path` downwards through the first box of each kind, and returns the body of the last.
pub fn descend(file: &mut (impl Read + Seek), within: Range<u64>, path: &[&[u8; 4]]) -> Option<Range<u64>> {
    path.iter().try_fold(within, |within, kind| Some(children(file, within).find(|found| found.kind == **kind)?.body))
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    #[test]
    fn boxes_are_found_as_written_and_damaged_ones_never_reach_outside() {
        let mut random = fastrand::Rng::with_seed(13);
        for _ in 0..2000 {
            let mut file = Vec::new();
            let mut written = Vec::new();
            for kind in (0..random.u8(1..6)).map(|number| [number; 4]) {
                let start = file.len() as u64;
                let length = random.u64(..20);
                file.extend(match random.bool() {
                    true => [&(8 + length as u32).to_be_bytes()[..], &kind].concat(),
                    false => [&[0, 0, 0, 1][..], &kind, &(16 + length).to_be_bytes()].concat(),
                });
                written.push(Mp4Box { kind, start, body: file.len() as u64..file.len() as u64 + length });
                file.resize(file.len() + length as usize, 0);
            }
            assert!(children(&mut Cursor::new(&file), 0..file.len() as u64).eq(written));

            let damaged = random.usize(..file.len());
            let end = random.u64(..file.len() as u64 + 9);
            file[damaged] = random.u8(..);
            let mut reached = 0;
            for Mp4Box { start, body, .. } in children(&mut Cursor::new(&file), 0..end) {
                assert!(start == reached && start + 8 <= body.start && body.start <= body.end && body.end <= end);
                reached = body.end;
            }
        }
    }
}
