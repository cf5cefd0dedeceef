//! Limits on requests. `docs/limits.md` lists them all.

pub const MAX_HISTORIES: usize = 1000;

/// A thousand histories, each several times as long as the model reads.
pub const MAX_BODY_BYTES: usize = 32 << 20;

/// Wi-Fi changes in seconds, which the table's rows follow. What they rest on changes more slowly.
pub const POLICY_LIFETIME_SECONDS: u32 = 10;
