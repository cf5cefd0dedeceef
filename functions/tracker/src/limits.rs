//! The tracker's limits. `docs/limits.md` lists them.

use std::ops::RangeInclusive;
use std::time::Duration;

use braidcast_http::Quota;

/// A peer holds up to twice as many links as it has slots, and more links than that would slow a browser down.
pub const MAX_SLOTS: usize = 16;

/// This is far more than a peer may hold. The tracker keeps only the fastest, up to twice the peer's slots.
pub const MAX_REPORTED_LINKS: usize = 256;

/// This is about half an hour of two-second segments.
pub const MAX_QUALITIES: usize = 1000;

/// A peer may choose its own token, so that its first report can be retried.
pub const TOKEN_BYTES: RangeInclusive<usize> = 16..=128;

/// One terabit a second.
pub const MAX_MBPS: f32 = 1e6;

/// The longest name for a swarm.
pub const MAX_SWARM_BYTES: usize = 1024;

pub const REPORT_SECONDS: u32 = 15;

/// A peer that is more than this many reports behind the swarm is taken to have left.
pub const ROUNDS_OF_SILENCE: u32 = 3;

/// A peer's record expires this long after its last report, which frees its name.
pub const RECORD_LIFETIME: Duration = Duration::from_secs(300);

/// The peers that one viewer token may admit. A peer counts once in each period in which it reports. A larger audience
/// needs several tokens.
pub const PEERS_PER_TOKEN: Quota =
    Quota { amount: 10_000, period: RECORD_LIFETIME, description: "peers for one token in five minutes" };

/// The peers that a swarm may have when playback needs no token. A swarm's shards can serve about this many.
pub const PEERS_WITHOUT_TOKEN: Quota =
    Quota { amount: 120_000, period: RECORD_LIFETIME, description: "peers for one swarm in five minutes" };

/// The reports that one swarm may log, which is a fifth of what retraining reads. Further reports are answered but not
/// logged.
pub const LOG_QUOTA: Quota =
    Quota { amount: 20_000, period: Duration::from_secs(86_400), description: "logged reports a day" };

/// The most peers in a swarm's overview, which the console draws.
pub const MAX_SHOWN_PEERS: usize = 2000;

/// A signalling message of this size fits ten WebRTC offers, each with many ICE candidates.
pub const MAX_MESSAGE_BYTES: usize = 256 << 10;

/// A player is in one room for each rendition that it has recently played.
pub const MAX_ROOMS_PER_SOCKET: usize = 32;
