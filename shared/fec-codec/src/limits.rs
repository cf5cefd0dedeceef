//! `docs/limits.md` lists these.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Source packets in a block, and packet intervals that its parity may wait. Each is one byte on the wire.
pub const MAX_BLOCK: usize = 128;
pub const MAX_DEADLINE: usize = 128;

/// From well under any link's to a jumbo frame's.
pub const PACKET_BYTES: RangeInclusive<usize> = 256..=9000;

/// UDP's own limit.
pub const MAX_DATAGRAM_BYTES: usize = 65_535;

/// Past ten seconds, retransmission does better.
pub const MAX_DELAY: RangeInclusive<Duration> = Duration::from_millis(5)..=Duration::from_secs(10);

/// Parity for each byte of source.
pub const OVERHEAD: RangeInclusive<f32> = 0.0..=4.0;

/// The source packets that a receiver holds behind a gap, and as many parity packets: 200 ms of 400 Mbit/s.
pub const WINDOW: usize = 8192;

/// The packets that a sender remembers the fate of, and that the model reads.
pub const HISTORY: usize = 4096;
