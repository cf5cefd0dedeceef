//! Limits on any request. `docs/limits.md` lists them all.

use std::time::Duration;

/// Anyone with a viewer token can test guesses at the secret offline, so it must be too long to guess.
pub const MIN_SECRET_BYTES: usize = 16;

/// This applies to routes that set no limit of their own.
pub const MAX_BODY_BYTES: usize = 1 << 20;

/// A body that sends nothing for this long is refused. So is one that has waited this long for memory.
pub const BODY_STALL_TIMEOUT: Duration = Duration::from_secs(20);

/// A body this small takes no more memory than its connection does, and never has to wait.
pub const UNCOUNTED_BODY_BYTES: usize = 64 << 10;

/// The memory that JSON bodies may take at one time. One credential's share fits two bodies of the largest size.
pub const JSON_BYTES_TOTAL: usize = 256 << 20;
pub const JSON_BYTES_PER_CREDENTIAL: usize = 64 << 20;

/// The longest name of a user, channel, tag or peer. Names go into record keys, which DynamoDB limits to 1,024 bytes.
pub const MAX_NAME_BYTES: usize = 512;

pub const MAX_REQUEST_ID_BYTES: usize = 128;

/// Each core runs several computations at once, so that a large request does not hold up all the small ones.
pub const COMPUTATIONS_PER_CORE: usize = 4;

/// This many recommendations take a second or two to compute.
pub const MAX_WAITING_TO_COMPUTE: usize = 1024;
