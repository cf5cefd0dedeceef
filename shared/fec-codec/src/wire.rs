//! The three kinds of packet. `docs/fec.md` gives the layout. Numbers are big-endian, and a CRC-32 ends each packet.

use crate::limits::{MAX_BLOCK, MAX_DEADLINE, PACKET_BYTES};

const SOURCE: u8 = 0xB1;
const PARITY: u8 = 0xB2;
const FEEDBACK: u8 = 0xB3;

/// The most by which a packet is longer than its piece, or than the longest that it covers.
pub const HEADER_BYTES: usize = 24;
/// How many of the latest source packets a feedback packet describes.
pub const REPORTED: usize = 256;

/// A datagram, or as much of one as fits a packet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Piece {
    pub sent_at: u32,
    pub first: bool,
    pub last: bool,
    pub bytes: Vec<u8>,
}

impl Piece {
    pub fn flags(&self) -> u8 {
        u8::from(self.first) | u8::from(self.last) << 1
    }

    pub fn new(sent_at: u32, flags: u8, bytes: &[u8]) -> Option<Self> {
        (flags < 4).then(|| Self { sent_at, first: flags & 1 != 0, last: flags & 2 != 0, bytes: bytes.into() })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Feedback {
    /// One past the highest sequence number seen.
    pub next: u32,
    /// By the sender's clock: what left before this and has not arrived is probably lost.
    pub settled_at: u32,
    /// How long even the quickest recent packets have waited in a queue, or how long one was when it overflowed.
    pub queueing_ms: u16,
    /// The bit for a sequence number, modulo [`REPORTED`], is set if it arrived.
    pub arrived: [u8; REPORTED / 8],
}

/// Clocks count microseconds, and wrap, as sequence numbers do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Packet {
    Source { sequence: u32, max_delay_ms: u16, piece: Piece },
    Parity { first: u32, sources: u8, parities: u8, index: u8, shard: Vec<u8> },
    Feedback(Feedback),
}

/// For a sender that marks or paces parity differently.
pub fn is_parity(packet: &[u8]) -> bool {
    packet.first() == Some(&PARITY)
}

/// The number nearest to `near` that ends in these 32 bits.
pub fn widen(wrapped: u32, near: i64) -> i64 {
    near + i64::from(wrapped.wrapping_sub(near as u32) as i32)
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (head, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*head)
}

impl Packet {
    pub fn parity_bytes(shard_bytes: usize) -> usize {
        16 + shard_bytes
    }

    pub fn write(&self, stream: u32) -> Vec<u8> {
        let sealed = |kind: u8, fields: &[&[u8]]| {
            let mut bytes = Vec::with_capacity(9 + fields.iter().map(|field| field.len()).sum::<usize>());
            bytes.push(kind);
            bytes.extend(stream.to_be_bytes());
            fields.iter().for_each(|field| bytes.extend_from_slice(field));
            bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
            bytes
        };
        match self {
            Self::Source { sequence, max_delay_ms, piece } => sealed(
                SOURCE,
                &[
                    &sequence.to_be_bytes(),
                    &max_delay_ms.to_be_bytes(),
                    &piece.sent_at.to_be_bytes(),
                    &[piece.flags()],
                    &piece.bytes,
                ],
            ),
            Self::Parity { first, sources, parities, index, shard } => {
                sealed(PARITY, &[&first.to_be_bytes(), &[*sources, *parities, *index], shard])
            }
            Self::Feedback(Feedback { next, settled_at, queueing_ms, arrived }) => {
                sealed(FEEDBACK, &[&next.to_be_bytes(), &settled_at.to_be_bytes(), &queueing_ms.to_be_bytes(), arrived])
            }
        }
    }

    /// With its stream. `None` if it is damaged, or is not one of ours.
    pub fn read(packet: &[u8]) -> Option<(u32, Self)> {
        let (mut rest, checksum) = packet.split_last_chunk()?;
        if packet.len() > *PACKET_BYTES.end() || crc32fast::hash(rest) != u32::from_be_bytes(*checksum) {
            return None;
        }
        let [kind] = take(&mut rest)?;
        let stream = u32::from_be_bytes(take(&mut rest)?);
        let number = u32::from_be_bytes(take(&mut rest)?);
        let packet = match kind {
            SOURCE => Self::Source {
                sequence: number,
                max_delay_ms: u16::from_be_bytes(take(&mut rest)?),
                piece: Piece::new(u32::from_be_bytes(take(&mut rest)?), *rest.first()?, &rest[1..])?,
            },
            PARITY => {
                let [sources, parities, index] = take(&mut rest)?;
                let counts_fit = (1..=MAX_BLOCK).contains(&sources.into()) && usize::from(parities) <= MAX_DEADLINE;
                let fits = counts_fit && index < parities && rest.len() >= 8 && rest.len() % 2 == 0;
                fits.then(|| Self::Parity { first: number, sources, parities, index, shard: rest.into() })?
            }
            FEEDBACK => Self::Feedback(Feedback {
                next: number,
                settled_at: u32::from_be_bytes(take(&mut rest)?),
                queueing_ms: u16::from_be_bytes(take(&mut rest)?),
                arrived: rest.try_into().ok()?,
            }),
            _ => return None,
        };
        Some((stream, packet))
    }
}
