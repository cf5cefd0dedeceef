//! `docs/limits.md` lists these.

use std::ops::RangeInclusive;
use std::time::Duration;

use braidcast_http::Quota;

/// A browser slows down with more connections than twice this.
pub const MAX_SLOTS: usize = 16;

/// Far more than a peer may hold. Only the fastest that fit its slots are kept.
pub const MAX_REPORTED_LINKS: usize = 256;

/// Half an hour of two-second segments.
pub const MAX_QUALITIES: usize = 1000;

/// A peer may choose its own token, so that its first report can be retried.
pub const TOKEN_BYTES: RangeInclusive<usize> = 16..=128;

/// A terabit.
pub const MAX_MBPS: f32 = 1e6;

pub const MAX_SWARM_BYTES: usize = 1024;

pub const REPORT_SECONDS: u32 = 15;

/// A peer that is this many reports behind is taken to have left.
pub const ROUNDS_OF_SILENCE: u32 = 3;

/// Then its record goes, and its name is free again.
pub const RECORD_LIFETIME: Duration = Duration::from_secs(300);

/// A peer counts once in each period in which it reports. An audience larger than this needs several tokens.
pub const PEERS_PER_TOKEN: Quota =
    Quota { amount: 10_000, period: RECORD_LIFETIME, description: "peers for one token in five minutes" };

/// Where playback needs no token, a swarm's peers share this quota. Its shards serve about this many.
pub const PEERS_WITHOUT_TOKEN: Quota =
    Quota { amount: 120_000, period: RECORD_LIFETIME, description: "peers for one swarm in five minutes" };

/// A fifth of what retraining reads. Past it, a swarm's reports are answered and not logged.
pub const LOG_QUOTA: Quota =
    Quota { amount: 20_000, period: Duration::from_secs(86_400), description: "logged reports a day" };

/// In the console's picture of a swarm.
pub const MAX_SHOWN_PEERS: usize = 2000;

/// Ten offers, each with many candidates.
pub const MAX_MESSAGE_BYTES: usize = 256 << 10;

/// A player is in one room for each quality and sound track that it has lately played.
pub const MAX_ROOMS_PER_SOCKET: usize = 32;
