//! Limits on requests. `docs/limits.md` lists them all.

use std::time::Duration;

use braidcast_http::Quota;

/// This fits ten times as many live channels as the largest streaming site has at its busiest.
pub const MAX_BODY_BYTES: usize = 32 << 20;

/// The length of a list of recommendations by default, and the longest that it may be.
pub const DEFAULT_ITEMS: usize = 10;
pub const MAX_ITEMS: usize = 1000;

/// Only this many of the latest viewings are used. For most viewers that is years of history.
pub const USED_VIEWINGS: usize = 2000;

/// The most viewings or channels in one request. DynamoDB takes this many writes a second to one partition.
pub const MAX_BATCH: usize = 1000;

/// The viewings that a user's own tokens may record. A player that reports every ten seconds, all day long, stays
/// within it.
pub const VIEWING_QUOTA: Quota =
    Quota { amount: 10_000, period: Duration::from_secs(86_400), description: "new or longer viewings a day" };

pub const MAX_TAGS: usize = 32;

pub const HISTORY_KEPT: Duration = Duration::from_secs(365 * 86_400);

/// How long an announcement lasts by default, and the longest that it may last.
pub const DEFAULT_ON_AIR_SECONDS: u64 = 600;
pub const MAX_ON_AIR_SECONDS: u64 = 7 * 86_400;
