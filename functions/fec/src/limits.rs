//! Limits on requests. `docs/limits.md` lists them all.

pub const MAX_HISTORIES: usize = 1000;

/// This fits a thousand histories, each several times as long as the model reads.
pub const MAX_BODY_BYTES: usize = 32 << 20;

/// How long a table may be used. Its rows already cover changes from one second to the next, and the link's general
/// behaviour changes more slowly.
pub const POLICY_LIFETIME_SECONDS: u32 = 10;
