//! When MPEG-TS files are joined, each part may use different stream numbers (PIDs). FFmpeg would take those for extra
//! tracks, so the later parts are rewritten to the first part's numbers as they are read.

use serde::{Deserialize, Serialize};

const SYNC_BYTE: u8 = 0x47;
/// A packet is 188 bytes long, or 192 with Blu-ray's timestamp, or 204 with DVB's parity.
const PACKET_BYTES: [usize; 3] = [188, 192, 204];
const NUMBER_MASK: u16 = 0x1fff;
/// A header has the sync byte, and two bytes that hold the stream's number.
pub const HEADER_BYTES: u64 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Renumbering {
    from: u16,
    to: u16,
    /// The first packet to change starts here.
    position: u64,
    packet_bytes: u64,
}

fn number(packet: &[u8]) -> Option<u16> {
    let &[SYNC_BYTE, high, low, ..] = packet else { return None };
    Some(u16::from_be_bytes([high, low]) & NUMBER_MASK)
}

impl Renumbering {
    /// `bytes` were read at `position`, which is the start of the stream's first packet or of the timestamp before it.
    pub fn new(from: u16, to: u16, position: u64, bytes: &[u8]) -> Option<Self> {
        let skip = [0, 4].into_iter().find(|skip| bytes.get(*skip..).and_then(number) == Some(from))?;
        let is_in_step = |length: &usize| bytes[skip..].iter().step_by(*length).all(|byte| *byte == SYNC_BYTE);
        let packet_bytes = PACKET_BYTES.into_iter().find(is_in_step)? as u64;
        Some(Self { from, to, position: position + skip as u64, packet_bytes })
    }

    /// Changes every header that lies wholly in `bytes`. Those were read from the file at `start`.
    pub fn apply(&self, start: u64, bytes: &mut [u8]) {
        let first = self.position + start.saturating_sub(self.position).next_multiple_of(self.packet_bytes) - start;
        for packet in bytes.get_mut(first as usize..).unwrap_or_default().chunks_mut(self.packet_bytes as usize) {
            if number(packet) == Some(self.from) {
                let [high, low] = (self.from ^ self.to).to_be_bytes();
                packet[1] ^= high;
                packet[2] ^= low;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_part_of_a_file_is_changed_as_the_whole_is() {
        let mut random = fastrand::Rng::with_seed(11);
        for length in PACKET_BYTES {
            let packet =
                |number: u16| [&[SYNC_BYTE], &(0x4000 | number).to_be_bytes()[..], &vec![0; length - 3]].concat();
            let file = |numbers: [u16; 5]| [vec![0; 7], numbers.map(packet).concat()].concat();
            let before = file([0x300, 0x101, 0x300, 0, 0x300]);
            let after = file([0x100, 0x101, 0x100, 0, 0x100]);
            let renumbering = Renumbering::new(0x300, 0x100, 7, &before[7..]).unwrap();
            for _ in 0..500 {
                let start = random.usize(..before.len() - 6);
                let end = random.usize(start + 6..=before.len());
                let mut part = before[start..end].to_vec();
                renumbering.apply(start as u64, &mut part);
                assert_eq!(part[3..part.len() - 3], after[start + 3..end - 3]);
            }
        }
    }
}
