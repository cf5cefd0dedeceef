use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crate::limits::{MAX_BLOCK, MAX_DATAGRAM_BYTES, MAX_DELAY, WINDOW};
use crate::wire::Piece;
use crate::{ReceiverCounts, code};

/// Its first sequence number, and how many source and parity packets it has.
type Block = (i64, u8, u8);
type Datagrams = VecDeque<Vec<u8>>;

/// Puts one stream's packets in order, and fills its gaps from parity.
pub struct Window {
    /// The first packet that has been neither released nor given up.
    pub next: i64,
    pub max_delay: Duration,
    /// From a block's length before `next`, because recovery needs all of a block. Each has when it arrived,
    /// or would have.
    pieces: BTreeMap<i64, (Instant, Piece)>,
    parity: BTreeMap<Block, Vec<(u8, Vec<u8>)>>,
    parity_count: usize,
    /// When the latest source packet arrived, and when it was sent.
    latest: (Instant, u32),
    /// The pieces so far of the datagram that is being released.
    unfinished: Option<Vec<u8>>,
}

impl Window {
    pub fn new(next: i64, now: Instant) -> Self {
        let pieces = BTreeMap::new();
        let parity = BTreeMap::new();
        let latest = (now, 0);
        Self { next, max_delay: Duration::ZERO, pieces, parity, parity_count: 0, latest, unfinished: None }
    }

    pub fn held(&self) -> usize {
        self.pieces.len() + self.parity_count
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.first_held().map(|(_, limit)| limit)
    }

    /// With the end of its wait.
    fn first_held(&self) -> Option<(i64, Instant)> {
        self.pieces.range(self.next..).next().map(|(sequence, (arrived, _))| (*sequence, *arrived + self.max_delay))
    }

    pub fn add_source(&mut self, sequence: i64, piece: Piece, now: Instant, counts: &mut ReceiverCounts) {
        self.latest = (now, piece.sent_at);
        if !self.insert(sequence, piece, now) {
            counts.surplus += 1;
            return;
        }
        counts.received += 1;
        let near = self.parity.range((sequence - MAX_BLOCK as i64, 0, 0)..(sequence + 1, 0, 0));
        if let Some(block) = near.map(|(block, _)| *block).rfind(|block| sequence < end_of(block)) {
            self.recover(block, counts);
        }
    }

    pub fn add_parity(&mut self, block: Block, shard: (u8, Vec<u8>), counts: &mut ReceiverCounts) {
        if end_of(&block) <= self.next || self.parity_count >= WINDOW {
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

    fn insert(&mut self, sequence: i64, piece: Piece, arrived: Instant) -> bool {
        let is_new = sequence >= self.next && !self.pieces.contains_key(&sequence);
        if is_new {
            self.pieces.insert(sequence, (arrived, piece));
        }
        is_new
    }

    fn recover(&mut self, block: Block, counts: &mut ReceiverCounts) {
        let pieces: Vec<_> = (block.0..end_of(&block)).map(|sequence| Some(&self.pieces.get(&sequence)?.1)).collect();
        let missing = pieces.iter().filter(|piece| piece.is_none()).count();
        if missing > self.parity[&block].len() {
            return;
        }
        let shards = self.parity.remove(&block).expect("it was just read");
        self.parity_count -= shards.len();
        if missing == 0 {
            return;
        }
        let restored = code::recover(&pieces, block.2.into(), &shards);
        counts.malformed += u64::from(restored.is_none());
        for (place, piece) in restored.into_iter().flatten() {
            let due = self.arrival_of(piece.sent_at);
            counts.recovered += u64::from(self.insert(block.0 + place as i64, piece, due));
        }
    }

    /// When a packet would have arrived, had it travelled like the latest.
    fn arrival_of(&self, sent_at: u32) -> Instant {
        let later = sent_at.wrapping_sub(self.latest.1) as i32;
        let apart = Duration::from_micros(later.unsigned_abs().into()).min(*MAX_DELAY.end());
        if later < 0 { self.latest.0 - apart } else { self.latest.0 + apart }
    }

    /// Releases what is in order, and gives up the gaps before any packet that has waited its limit.
    pub fn release(&mut self, now: Instant, out: &mut Datagrams, counts: &mut ReceiverCounts) {
        self.release_to(self.next, out, counts);
        while let Some((sequence, _)) = self.first_held().filter(|(_, limit)| *limit <= now) {
            self.release_to(sequence, out, counts);
        }
    }

    pub fn make_room(&mut self, sequence: i64, out: &mut Datagrams, counts: &mut ReceiverCounts) {
        if sequence - self.next > WINDOW as i64 {
            self.release_to(sequence - WINDOW as i64, out, counts);
        }
    }

    pub fn flush(&mut self, out: &mut Datagrams, counts: &mut ReceiverCounts) {
        self.release_to(self.pieces.last_key_value().map_or(self.next, |(last, _)| *last), out, counts);
    }

    /// Everything before `end`, gaps and all, and then whatever follows without a gap.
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
                return self.forget_the_past();
            }
        }
    }

    fn forget_the_past(&mut self) {
        while let Some(oldest) = self.pieces.first_entry().filter(|oldest| *oldest.key() < self.next - MAX_BLOCK as i64)
        {
            oldest.remove();
        }
        while let Some(oldest) = self.parity.first_entry().filter(|oldest| end_of(oldest.key()) <= self.next) {
            self.parity_count -= oldest.remove().len();
        }
    }
}

fn end_of((first, sources, _): &Block) -> i64 {
    first + i64::from(*sources)
}

/// A datagram, once its last piece has followed all the others.
fn join(unfinished: &mut Option<Vec<u8>>, piece: &Piece) -> Option<Vec<u8>> {
    let mut datagram = if piece.first { Vec::new() } else { unfinished.take()? };
    datagram.extend_from_slice(&piece.bytes);
    *unfinished = (datagram.len() <= MAX_DATAGRAM_BYTES).then_some(datagram);
    unfinished.take_if(|_| piece.last)
}
