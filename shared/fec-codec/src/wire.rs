//! The three kinds of packet. `docs/fec.md` gives the layout. Numbers are big-endian, and a CRC-32 ends each packet.

use crate::limits::{MAX_BLOCK, MAX_DEADLINE, PACKET_BYTES};

const SOURCE: u8 = 0xB1;
const PARITY: u8 = 0xB2;
const FEEDBACK: u8 = 0xB3;

/// The most bytes that a packet adds to a piece. A parity packet adds this many to its block's longest piece.
pub const HEADER_BYTES: usize = 24;
/// How many of the latest source packets a feedback packet describes.
pub const REPORTED: usize = 256;
/// Every packet has a kind, a stream id and a checksum.
const ENVELOPE_BYTES: usize = 1 + 4 + 4;
/// A parity packet also has a sequence number, two counts and an index.
const PARITY_FIELD_BYTES: usize = 4 + 3;
/// The shard of an empty piece is its header, padded to an even length.
const MIN_SHARD_BYTES: usize = 8;

/// A datagram, or as much of one as fits in a packet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Piece {
    pub sent_at: u32,
    /// Whether it starts its datagram.
    pub first: bool,
    /// Whether it ends its datagram.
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
    /// A time on the sender's clock. A packet that was sent before it and has not arrived is probably lost.
    pub settled_at: u32,
    /// The queueing delay of the quickest recent packet, or the delay at a recent overflow if that is longer.
    pub queueing_ms: u16,
    /// One bit for each recent packet, set if it arrived. The bit's index is the sequence number modulo [`REPORTED`].
    pub arrived: [u8; REPORTED / 8],
}

/// Times are in microseconds. Both times and sequence numbers wrap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Packet {
    Source { sequence: u32, max_delay_ms: u16, piece: Piece },
    Parity { first: u32, sources: u8, parities: u8, index: u8, shard: Vec<u8> },
    Feedback(Feedback),
}

/// Returns whether a packet holds parity. A sender can use this to mark or pace parity differently.
pub fn is_parity(packet: &[u8]) -> bool {
    packet.first() == Some(&PARITY)
}

/// Undoes wrapping: returns the number closest to `near` whose low 32 bits are `wrapped`.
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
        ENVELOPE_BYTES + PARITY_FIELD_BYTES + shard_bytes
    }

    pub fn write(&self, stream: u32) -> Vec<u8> {
        let sealed = |kind: u8, fields: &[&[u8]]| {
            let mut bytes = Vec::with_capacity(ENVELOPE_BYTES + fields.iter().map(|field| field.len()).sum::<usize>());
            bytes.push(kind);
            bytes.extend(stream.to_be_bytes());
            for field in fields {
                bytes.extend_from_slice(field);
            }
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

    /// Returns the stream id and the packet, or `None` if it is damaged or is not one of ours.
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
                let shard_fits = rest.len() >= MIN_SHARD_BYTES && rest.len() % 2 == 0;
                if !(counts_fit && index < parities && shard_fits) {
                    return None;
                }
                Self::Parity { first: number, sources, parities, index, shard: rest.into() }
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
