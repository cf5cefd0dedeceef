//! The receiver's reordering window.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crate::limits::{MAX_BLOCK, MAX_DATAGRAM_BYTES, MAX_DELAY, WINDOW};
use crate::wire::Piece;
use crate::{ReceiverCounts, code};

/// Identifies a block. Blocks sort by their first sequence number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    pub first: i64,
    pub sources: u8,
    pub parities: u8,
}

impl Block {
    /// Returns a key that sorts before every block that starts at `first`.
    fn lower_bound(first: i64) -> Self {
        Self { first, sources: 0, parities: 0 }
    }

    fn end(&self) -> i64 {
        self.first + i64::from(self.sources)
    }
}

type Datagrams = VecDeque<Vec<u8>>;

/// Puts one stream's packets in order, and fills its gaps from parity.
pub struct Window {
    /// The sequence number of the first packet that has been neither released nor given up.
    pub next: i64,
    pub max_delay: Duration,
    /// The pieces by sequence number, each with its arrival time, which is estimated for a recovered piece. Released
    /// pieces stay for the length of a block, because recovery needs the whole block.
    pieces: BTreeMap<i64, (Instant, Piece)>,
    /// The parity shards of each block that still has gaps, each with its index.
    parity: BTreeMap<Block, Vec<(u8, Vec<u8>)>>,
    parity_count: usize,
    /// When the latest source packet arrived.
    latest_arrival: Instant,
    /// When that packet was sent, by the sender's clock.
    latest_sent_at: u32,
    /// The start of a datagram whose last piece has not been released yet.
    unfinished: Option<Vec<u8>>,
}

impl Window {
    pub fn new(next: i64, now: Instant) -> Self {
        Self {
            next,
            max_delay: Duration::ZERO,
            pieces: BTreeMap::new(),
            parity: BTreeMap::new(),
            parity_count: 0,
            latest_arrival: now,
            latest_sent_at: 0,
            unfinished: None,
        }
    }

    pub fn held(&self) -> usize {
        self.pieces.len() + self.parity_count
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.first_held().map(|(_, limit)| limit)
    }

    /// Returns the sequence number of the first piece that is waiting, and the time by which it must be released.
    fn first_held(&self) -> Option<(i64, Instant)> {
        self.pieces.range(self.next..).next().map(|(sequence, (arrived, _))| (*sequence, *arrived + self.max_delay))
    }

    pub fn add_source(&mut self, sequence: i64, piece: Piece, now: Instant, counts: &mut ReceiverCounts) {
        self.latest_arrival = now;
        self.latest_sent_at = piece.sent_at;
        if !self.insert(sequence, piece, now) {
            counts.surplus += 1;
            return;
        }
        counts.received += 1;
        // A late source packet may be the last that its block needed for recovery.
        let near = Block::lower_bound(sequence - MAX_BLOCK as i64)..Block::lower_bound(sequence + 1);
        if let Some((&block, _)) = self.parity.range(near).rfind(|(block, _)| sequence < block.end()) {
            self.recover(block, counts);
        }
    }

    pub fn add_parity(&mut self, block: Block, shard: (u8, Vec<u8>), counts: &mut ReceiverCounts) {
        if block.end() <= self.next || self.parity_count >= WINDOW {
            return;
        }
        let shards = self.parity.entry(block).or_default();
        if shards.iter().any(|(index, _)| *index == shard.0) {
            counts.surplus += 1;
            return;
        }
        shards.push(shard);
        self.parity_count += 1;
        self.recover(block, counts);
    }

    /// Returns whether the piece is new.
    fn insert(&mut self, sequence: i64, piece: Piece, arrived: Instant) -> bool {
        let is_new = sequence >= self.next && !self.pieces.contains_key(&sequence);
        if is_new {
            self.pieces.insert(sequence, (arrived, piece));
        }
        is_new
    }

    /// Restores a block's missing pieces, if enough parity has arrived.
    fn recover(&mut self, block: Block, counts: &mut ReceiverCounts) {
        let pieces: Vec<_> = (block.first..block.end()).map(|sequence| Some(&self.pieces.get(&sequence)?.1)).collect();
        let missing = pieces.iter().filter(|piece| piece.is_none()).count();
        if missing > self.parity[&block].len() {
            return;
        }
        let shards = self.parity.remove(&block).expect("it was just read");
        self.parity_count -= shards.len();
        if missing == 0 {
            return;
        }
        let restored = code::recover(&pieces, block.parities.into(), &shards);
        counts.malformed += u64::from(restored.is_none());
        for (index, piece) in restored.into_iter().flatten() {
            let due = self.arrival_of(piece.sent_at);
            counts.recovered += u64::from(self.insert(block.first + index as i64, piece, due));
        }
    }

    /// Estimates when a lost packet would have arrived. It assumes the same time in transit as the latest packet.
    fn arrival_of(&self, sent_at: u32) -> Instant {
        let later = sent_at.wrapping_sub(self.latest_sent_at) as i32;
        let apart = Duration::from_micros(later.unsigned_abs().into()).min(*MAX_DELAY.end());
        if later < 0 { self.latest_arrival - apart } else { self.latest_arrival + apart }
    }

    /// Releases the pieces that are in order. Gives up on any gap that has held a later piece back for `max_delay`.
    pub fn release(&mut self, now: Instant, out: &mut Datagrams, counts: &mut ReceiverCounts) {
        self.release_to(self.next, out, counts);
        while let Some((sequence, _)) = self.first_held().filter(|(_, limit)| *limit <= now) {
            self.release_to(sequence, out, counts);
        }
    }

    /// Gives up on the oldest gaps, if `sequence` would not otherwise fit in the window.
    pub fn make_room(&mut self, sequence: i64, out: &mut Datagrams, counts: &mut ReceiverCounts) {
        if sequence - self.next > WINDOW as i64 {
            self.release_to(sequence - WINDOW as i64, out, counts);
        }
    }

    pub fn flush(&mut self, out: &mut Datagrams, counts: &mut ReceiverCounts) {
        self.release_to(self.pieces.last_key_value().map_or(self.next, |(last, _)| *last), out, counts);
    }

    /// Releases everything before `end`, counting its gaps as lost. Then releases whatever follows without a gap.
    fn release_to(&mut self, end: i64, out: &mut Datagrams, counts: &mut ReceiverCounts) {
        loop {
            let found = self.pieces.range(self.next..).next();
            if let Some((_, (_, piece))) = found.filter(|(sequence, _)| **sequence == self.next) {
                out.extend(join(&mut self.unfinished, piece));
                self.next += 1;
            } else if self.next < end {
                let resume = found.map_or(end, |(sequence, _)| end.min(*sequence));
                counts.lost += (resume - self.next) as u64;
                self.next = resume;
                self.unfinished = None;
            } else {
                return self.drop_finished_blocks();
            }
        }
    }

    fn drop_finished_blocks(&mut self) {
        while let Some(oldest) = self.pieces.first_entry().filter(|oldest| *oldest.key() < self.next - MAX_BLOCK as i64)
        {
            oldest.remove();
        }
        while let Some(oldest) = self.parity.first_entry().filter(|oldest| oldest.key().end() <= self.next) {
            self.parity_count -= oldest.remove().len();
        }
    }
}

/// Appends a piece to the unfinished datagram, and returns the datagram if that completes it. A datagram is dropped if
/// its start was lost or if it grows too long.
fn join(unfinished: &mut Option<Vec<u8>>, piece: &Piece) -> Option<Vec<u8>> {
    let so_far = unfinished.take();
    let mut datagram = if piece.first { Vec::new() } else { so_far? };
    datagram.extend_from_slice(&piece.bytes);
    if datagram.len() > MAX_DATAGRAM_BYTES {
        return None;
    }
    if piece.last {
        return Some(datagram);
    }
    *unfinished = Some(datagram);
    None
}
