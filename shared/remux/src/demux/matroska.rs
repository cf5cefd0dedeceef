//! Reads the blocks of Matroska and WebM (RFC 9559), from the start of the file or of any cluster.

use std::collections::VecDeque;

use braidcast_media::Ticks;
use braidcast_media::limits::MAX_ORIGINAL_SEGMENT_BYTES;
use braidcast_storage::Result;
use bytes::{Buf, Bytes};

use super::packet::Packet;
use super::window::Window;

const SEGMENT: u32 = 0x1853_8067;
const CLUSTER: u32 = 0x1f43_b675;
const TIMESTAMP: u32 = 0xe7;
const SIMPLE_BLOCK: u32 = 0xa3;
const BLOCK_GROUP: u32 = 0xa0;
const BLOCK: u32 = 0xa1;
const REFERENCE_BLOCK: u32 = 0xfb;
/// The other elements that may stand beside a cluster or inside one. Any ID that is not known means damage.
const SKIPPED: [u32; 13] = [
    0x1a45_dfa3,
    0x114d_9b74,
    0x1549_a966,
    0x1654_ae6b,
    0x1c53_bb6b,
    0x1941_a469,
    0x1043_a770,
    0x1254_c367,
    0xec,
    0xbf,
    0xa7,
    0xab,
    0x5854,
];
const LONGEST_HEADER_BYTES: usize = 12;
const KEY_FLAG: u8 = 0x80;

pub struct MatroskaPackets<'a> {
    window: Window<'a>,
    track: u64,
    offset: Ticks,
    cluster_time: Ticks,
    /// One block may hold several frames of audio.
    ready: VecDeque<Packet>,
}

impl<'a> MatroskaPackets<'a> {
    pub fn new(window: Window<'a>, track: u64, offset: Ticks) -> Self {
        Self { window, track, offset, cluster_time: Ticks::ZERO, ready: VecDeque::new() }
    }

    pub fn next(&mut self) -> Result<Option<Packet>> {
        while self.ready.is_empty() && self.window.room() > 0 && !self.window.peek(LONGEST_HEADER_BYTES)?.is_empty() {
            self.read_element()?;
        }
        Ok(self.ready.pop_front())
    }

    fn read_element(&mut self) -> Result<()> {
        let Some(Header { id, length, size }) = Header::at(self.window.peek(LONGEST_HEADER_BYTES)?) else {
            return self.skip_damage();
        };
        match id {
            SEGMENT | CLUSTER => self.window.skip(length as u64),
            TIMESTAMP | SIMPLE_BLOCK | BLOCK_GROUP if size <= MAX_ORIGINAL_SEGMENT_BYTES => {
                self.window.skip(length as u64);
                let Some(body) = self.window.take(size as usize)? else { return Ok(()) };
                match id {
                    TIMESTAMP => self.cluster_time = Ticks(big_endian(&body) as i64),
                    SIMPLE_BLOCK => self.take_block(body, None),
                    _ => self.take_group(body),
                }
            }
            _ if SKIPPED.contains(&id) => self.window.skip(length as u64 + size),
            _ => return self.skip_damage(),
        }
        Ok(())
    }

    /// Moves on to the next cluster, or as near to it as the buffer shows.
    fn skip_damage(&mut self) -> Result<()> {
        self.window.skip(1);
        let mark = CLUSTER.to_be_bytes();
        while self.window.room() > 0 {
            let buffer = self.window.peek(LONGEST_HEADER_BYTES)?;
            let found = memchr::memmem::find(buffer, &mark);
            let is_at_the_end = buffer.len() < LONGEST_HEADER_BYTES;
            let searched = if is_at_the_end { buffer.len() } else { buffer.len() - mark.len() };
            self.window.skip(found.unwrap_or(searched) as u64);
            if found.is_some() || is_at_the_end {
                break;
            }
        }
        Ok(())
    }

    /// A block in a group is a key frame unless the group names another block that it refers to.
    fn take_group(&mut self, mut group: Bytes) {
        let mut block = None;
        let mut key = true;
        while let Some(Header { id, length, size }) = Header::at(&group)
            && length as u64 + size <= group.len() as u64
        {
            let child = group.split_to(length + size as usize).slice(length..);
            match id {
                BLOCK => block = Some(child),
                REFERENCE_BLOCK => key = false,
                _ => {}
            }
        }
        if let Some(block) = block {
            self.take_block(block, Some(key));
        }
    }

    /// A simple block says for itself whether it is a `key` frame.
    fn take_block(&mut self, mut block: Bytes, key: Option<bool>) {
        if take_number(&mut block) != Some(self.track) || block.len() < 3 {
            return;
        }
        let mut pts = Some(self.cluster_time + Ticks(block.get_i16().into()) + self.offset);
        let flags = block.get_u8();
        let key = key.unwrap_or(flags & KEY_FLAG != 0);
        for data in unlace(block, flags >> 1 & 3).unwrap_or_default().into_iter().filter(|data| !data.is_empty()) {
            self.ready.push_back(Packet { pts: pts.take(), key, hidden: false, data });
        }
    }
}

/// `block` is the start of a block's body.
pub fn matroska_track_number(block: &[u8]) -> Option<u64> {
    Some(number_at(block)?.0)
}

struct Header {
    id: u32,
    /// The length of the header itself.
    length: usize,
    size: u64,
}

impl Header {
    fn at(bytes: &[u8]) -> Option<Self> {
        let (_, id_length) = number_at(bytes).filter(|(_, length)| *length <= 4)?;
        let (size, size_length) = number_at(&bytes[id_length..])?;
        Some(Self { id: big_endian(&bytes[..id_length]) as u32, length: id_length + size_length, size })
    }
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// Reads a number whose leading zeros say how long it is. Returns it with that length.
fn number_at(bytes: &[u8]) -> Option<(u64, usize)> {
    let length = bytes.first()?.leading_zeros() as usize + 1;
    (length <= 8).then_some((big_endian(bytes.get(..length)?) & ((1 << (7 * length)) - 1), length))
}

fn take_number(bytes: &mut Bytes) -> Option<u64> {
    let (number, length) = number_at(bytes)?;
    bytes.advance(length);
    Some(number)
}

/// Splits a block into its frames. The sizes of all but the last come first, in one of three codes.
fn unlace(mut block: Bytes, lacing: u8) -> Option<Vec<Bytes>> {
    const NONE: u8 = 0;
    const XIPH: u8 = 1;
    const FIXED: u8 = 2;
    if lacing == NONE {
        return Some(vec![block]);
    }
    let count = usize::from(block.try_get_u8().ok()?) + 1;
    let mut sizes: Vec<usize> = Vec::new();
    while sizes.len() + 1 < count {
        sizes.push(match (lacing, sizes.last()) {
            (FIXED, _) => block.len() / count,
            (XIPH, _) => {
                let length = block.iter().position(|byte| *byte < u8::MAX)? + 1;
                block.split_to(length).iter().map(|byte| usize::from(*byte)).sum()
            }
            (_, None) => take_number(&mut block)? as usize,
            // Each later size is a signed difference from the one before.
            (_, Some(last)) => {
                let (_, length) = number_at(&block)?;
                last.checked_add(take_number(&mut block)? as usize)?.checked_sub((1 << (7 * length - 1)) - 1)?
            }
        });
    }
    let mut frames = Vec::new();
    for size in sizes {
        if size > block.len() {
            return None;
        }
        frames.push(block.split_to(size));
    }
    frames.push(block);
    Some(frames)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::demux::window::tests::{InMemory, whole};

    fn element(id: u32, body: &[u8]) -> Vec<u8> {
        let id = &id.to_be_bytes()[id.leading_zeros() as usize / 8..];
        [id, &(0x4000 | body.len() as u16).to_be_bytes(), body].concat()
    }

    fn cluster(time: u8, blocks: &[Vec<u8>]) -> Vec<u8> {
        element(CLUSTER, &[element(TIMESTAMP, &[time]), blocks.concat()].concat())
    }

    fn read(file: &[u8]) -> Vec<(Option<i64>, bool, Vec<u8>)> {
        let file = InMemory(file.to_vec().into());
        let mut packets = MatroskaPackets::new(whole(&file), 2, Ticks(-1));
        let all = std::iter::from_fn(|| packets.next().unwrap());
        all.map(|packet| (packet.pts.map(|pts| pts.0), packet.key, packet.data.into())).collect()
    }

    fn two_clusters() -> Vec<u8> {
        let group = [element(BLOCK, &[0x82, 0, 3, 0, 9]), element(REFERENCE_BLOCK, &[1])].concat();
        let first = [element(SIMPLE_BLOCK, &[0x81, 0, 0, 0x80, 7]), element(BLOCK_GROUP, &group)];
        [cluster(10, &first), cluster(20, &[element(SIMPLE_BLOCK, &[0x82, 0xff, 0xfe, 0x80, 8])])].concat()
    }

    #[test]
    fn it_reads_only_its_own_track_from_both_kinds_of_block() {
        assert_eq!(read(&two_clusters()), [(Some(12), false, vec![9]), (Some(17), true, vec![8])]);
    }

    #[test]
    fn it_splits_every_kind_of_lacing() {
        let frames = [vec![1; 300], vec![2; 299], vec![3; 4]];
        let laced = |flags: u8, sizes: &[u8], frames: &[Vec<u8>]| {
            let block = element(SIMPLE_BLOCK, &[&[0x82, 0, 1, flags, 2], sizes, &frames.concat()].concat());
            let (times, read): (Vec<_>, Vec<_>) =
                read(&cluster(0, &[block])).into_iter().map(|(pts, _, data)| (pts, data)).unzip();
            assert_eq!((&times[..], &read[..]), (&[Some(0), None, None][..], frames));
        };
        laced(0x82, &[255, 45, 255, 44], &frames);
        laced(0x86, &[0x41, 0x2c, 0x80 | 62], &frames);
        laced(0x84, &[], &[vec![1; 5], vec![2; 5], vec![3; 5]]);
    }

    #[test]
    fn it_goes_on_after_damage_and_ends_on_any_bytes() {
        let mut damaged = two_clusters();
        damaged[10] = 0x11;
        assert_eq!(read(&damaged), [(Some(17), true, vec![8])]);
        let mut random = fastrand::Rng::with_seed(23);
        for _ in 0..5000 {
            let mut file = two_clusters();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..file.len());
                file[at] = random.u8(..);
            }
            file.truncate(random.usize(..=file.len()));
            assert!(read(&file).iter().map(|(_, _, data)| data.len()).sum::<usize>() <= file.len());
        }
    }
}
