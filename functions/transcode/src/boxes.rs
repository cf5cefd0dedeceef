//! Just enough of ISO/IEC 14496-12 to find a box.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Found {
    pub kind: [u8; 4],
    pub start: u64,
    pub body: Range<u64>,
}

/// The boxes that lie side by side in `within`, up to the first that is malformed.
pub fn children(file: &mut (impl Read + Seek), within: Range<u64>) -> impl Iterator<Item = Found> {
    let mut start = within.start;
    std::iter::from_fn(move || {
        file.seek(SeekFrom::Start(start)).ok().filter(|_| start < within.end)?;
        let (size, kind) = (u32::from_be_bytes(next(file)?), next(file)?);
        let (header, size) = match size {
            0 => (8, within.end - start),
            1 => (16, u64::from_be_bytes(next(file)?)),
            _ => (8, size.into()),
        };
        let end = start.checked_add(size).filter(|end| size >= header && *end <= within.end)?;
        Some(Found { kind, start, body: std::mem::replace(&mut start, end) + header..end })
    })
}

/// The body of the first box at the end of `path`.
pub fn descend(file: &mut (impl Read + Seek), within: Range<u64>, path: &[&[u8; 4]]) -> Option<Range<u64>> {
    path.iter().try_fold(within, |within, kind| Some(children(file, within).find(|found| found.kind == **kind)?.body))
}

pub fn next<const N: usize>(file: &mut impl Read) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).ok().map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    #[test]
    fn boxes_are_found_as_written_and_damaged_ones_never_reach_outside() {
        let mut random = fastrand::Rng::with_seed(13);
        for _ in 0..2000 {
            let (mut file, mut written) = (Vec::new(), Vec::new());
            for kind in (0..random.u8(1..6)).map(|number| [number; 4]) {
                let (start, length) = (file.len() as u64, random.u64(..20));
                file.extend(match random.bool() {
                    true => [&(8 + length as u32).to_be_bytes()[..], &kind].concat(),
                    false => [&[0, 0, 0, 1][..], &kind, &(16 + length).to_be_bytes()].concat(),
                });
                written.push(Found { kind, start, body: file.len() as u64..file.len() as u64 + length });
                file.resize(file.len() + length as usize, 0);
            }
            assert!(children(&mut Cursor::new(&file), 0..file.len() as u64).eq(written));

            let (damaged, end) = (random.usize(..file.len()), random.u64(..file.len() as u64 + 9));
            file[damaged] = random.u8(..);
            let mut reached = 0;
            for Found { start, body, .. } in children(&mut Cursor::new(&file), 0..end) {
                assert!(start == reached && start + 8 <= body.start && body.start <= body.end && body.end <= end);
                reached = body.end;
            }
        }
    }
}
