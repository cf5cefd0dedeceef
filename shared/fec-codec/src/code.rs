//! Reed-Solomon coding of pieces that differ in length. Each piece becomes a shard: its length, time, flags and bytes,
//! padded with zeros to match the longest piece in the block.

use reed_solomon_simd::engine::{DefaultEngine, Engine, GF_MODULUS, GF_ORDER, GfElement, ShardsRefMut, tables};
use reed_solomon_simd::rate::{HighRateDecoder, HighRateEncoder, RateDecoder, RateEncoder};

use crate::wire::Piece;

const SHARD_HEADER_BYTES: usize = 7;

/// The library's SIMD engine, with a faster error locator. The library evaluates the locator at all 65,536 points of
/// the field, which takes many times longer than the rest of decoding a small block.
struct SmallBlockEngine(DefaultEngine);

impl Engine for SmallBlockEngine {
    fn fft(&self, data: &mut ShardsRefMut, at: usize, size: usize, truncated: usize, skew: usize) {
        self.0.fft(data, at, size, truncated, skew);
    }

    fn ifft(&self, data: &mut ShardsRefMut, at: usize, size: usize, truncated: usize, skew: usize) {
        self.0.ifft(data, at, size, truncated, skew);
    }

    fn mul(&self, data: &mut [[u8; 64]], log_factor: GfElement) {
        self.0.mul(data, log_factor);
    }

    /// Sets each point to the logarithm of the product of its distances to the other erased points.
    fn eval_poly(erasures: &mut [GfElement; GF_ORDER], points: usize) {
        let log = &tables::get_exp_log().log;
        let erased: Vec<usize> = (0..points).filter(|point| erasures[*point] != 0).collect();
        for (point, value) in erasures[..points].iter_mut().enumerate() {
            let others = erased.iter().filter(|other| **other != point);
            *value = (others.map(|other| u32::from(log[point ^ other])).sum::<u32>() % u32::from(GF_MODULUS)) as u16;
        }
    }
}

/// Builds the library's tables now. That takes milliseconds, which would otherwise delay the first block.
pub fn warm_up() {
    DefaultEngine::new();
}

pub fn shard_bytes(pieces: &[Piece]) -> usize {
    (SHARD_HEADER_BYTES + pieces.iter().map(|piece| piece.bytes.len()).max().unwrap_or(0)).next_multiple_of(2)
}

/// Returns `None` if the piece is too long for the shard.
fn write_shard(shard: &mut [u8], piece: &Piece) -> Option<()> {
    let (header, rest) = shard.split_at_mut(SHARD_HEADER_BYTES);
    let [high, low] = (piece.bytes.len() as u16).to_be_bytes();
    let [a, b, c, d] = piece.sent_at.to_be_bytes();
    header.copy_from_slice(&[high, low, a, b, c, d, piece.flags()]);
    let (bytes, padding) = rest.split_at_mut_checked(piece.bytes.len())?;
    bytes.copy_from_slice(&piece.bytes);
    padding.fill(0);
    Some(())
}

fn read_shard(shard: &[u8]) -> Option<Piece> {
    let (&[high, low, a, b, c, d, flags], rest) = shard.split_first_chunk()?;
    Piece::new(u32::from_be_bytes([a, b, c, d]), flags, rest.get(..u16::from_be_bytes([high, low]).into())?)
}

/// Returns `count` parity shards for a block.
pub fn parity(pieces: &[Piece], count: usize) -> Vec<Vec<u8>> {
    let mut shard = vec![0; shard_bytes(pieces)];
    let mut encode = || {
        let mut encoder = HighRateEncoder::new(pieces.len(), count, shard.len(), DefaultEngine::new(), None).ok()?;
        for piece in pieces {
            write_shard(&mut shard, piece)?;
            encoder.add_original_shard(&shard).ok()?;
        }
        Some(encoder.encode().ok()?.recovery_iter().map(Vec::from).collect())
    };
    encode().expect("a block is within the library's limits")
}

/// Returns the missing pieces, each with its index in the block. Returns `None` if the shards do not fit these pieces.
pub fn recover(pieces: &[Option<&Piece>], parities: usize, shards: &[(u8, Vec<u8>)]) -> Option<Vec<(usize, Piece)>> {
    let mut shard = vec![0; shards.first()?.1.len()];
    let engine = SmallBlockEngine(DefaultEngine::new());
    let mut decoder = HighRateDecoder::new(pieces.len(), parities, shard.len(), engine, None).ok()?;
    for (index, piece) in pieces.iter().enumerate() {
        let Some(piece) = piece else { continue };
        write_shard(&mut shard, piece)?;
        decoder.add_original_shard(index, &shard).ok()?;
    }
    for (index, shard) in shards {
        decoder.add_recovery_shard((*index).into(), shard).ok()?;
    }
    let decoded = decoder.decode().ok()?;
    decoded.restored_original_iter().map(|(index, shard)| Some((index, read_shard(shard)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::{MAX_BLOCK, MAX_DEADLINE};

    #[test]
    fn as_many_shards_as_there_are_sources_restore_a_block_of_any_shape() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let sources = random.usize(1..=MAX_BLOCK);
            let parities = random.usize(1..=MAX_DEADLINE);
            let mut piece = || Piece {
                sent_at: random.u32(..),
                first: random.bool(),
                last: random.bool(),
                bytes: (0..random.usize(..200)).map(|_| random.u8(..)).collect(),
            };
            let pieces: Vec<_> = (0..sources).map(|_| piece()).collect();
            let count = random.usize(1..=sources.min(parities));
            let mut lost = random.choose_multiple(0..sources, count);
            lost.sort();
            let shards = random.choose_multiple((0..=u8::MAX).zip(parity(&pieces, parities)), count);
            let arrived: Vec<_> = (0..sources).map(|at| (!lost.contains(&at)).then(|| &pieces[at])).collect();
            let expected: Vec<_> = lost.iter().map(|at| (*at, pieces[*at].clone())).collect();
            assert_eq!(recover(&arrived, parities, &shards), Some(expected));
        }
    }
}
