//! The codec's limits. `docs/limits.md` lists them.

use std::ops::RangeInclusive;
use std::time::Duration;

/// The most source packets in a block. The count takes one byte on the wire.
pub const MAX_BLOCK: usize = 128;
/// The most packet intervals that parity may wait after its block. This also bounds a block's parity packets, whose
/// count takes one byte on the wire.
pub const MAX_DEADLINE: usize = 128;

/// The allowed MTUs, from well under any real link's up to a jumbo frame.
pub const PACKET_BYTES: RangeInclusive<usize> = 256..=9000;

/// UDP's own limit.
pub const MAX_DATAGRAM_BYTES: usize = 65_535;

/// The allowed values of `max_delay`. With more than ten seconds to spare, retransmission does better than parity.
pub const MAX_DELAY: RangeInclusive<Duration> = Duration::from_millis(5)..=Duration::from_secs(10);

/// The allowed overheads, in parity bytes for each source byte.
pub const OVERHEAD: RangeInclusive<f32> = 0.0..=4.0;

/// The most source packets that a receiver holds behind a gap, which is 200 ms at 400 Mbit/s. It holds at most as many
/// parity packets.
pub const WINDOW: usize = 8192;

/// The number of packets in a loss history. A sender remembers this many, and the model reads this many.
pub const HISTORY: usize = 4096;
