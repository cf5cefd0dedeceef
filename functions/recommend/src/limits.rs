//! Limits on requests. `docs/limits.md` lists them all.

use std::time::Duration;

use braidcast_http::Quota;

/// Ten times the busiest moment of the largest streaming site.
pub const MAX_BODY_BYTES: usize = 32 << 20;

pub const MAX_ITEMS: usize = 1000;

/// Of a longer history the latest are used: for most viewers, years of them.
pub const USED_VIEWINGS: usize = 2000;

/// DynamoDB takes as many writes a second to one partition.
pub const MAX_BATCH: usize = 1000;

/// What a user's own tokens may record. A player that reports every ten seconds, all day long, stays within it.
pub const VIEWING_QUOTA: Quota =
    Quota { amount: 10_000, period: Duration::from_secs(86_400), description: "new or longer viewings a day" };

pub const MAX_TAGS: usize = 32;

pub const HISTORY_KEPT: Duration = Duration::from_secs(365 * 86_400);

/// How long an announcement lasts: by default, and at most.
pub const USUAL_ON_AIR_SECONDS: u64 = 600;
pub const MAX_ON_AIR_SECONDS: u64 = 7 * 86_400;
