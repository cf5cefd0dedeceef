//! Limits on any request. `docs/limits.md` lists them all.

use std::time::Duration;

/// Any viewer's token lets the secret be guessed offline, so it must be too long for that.
pub const MIN_SECRET_BYTES: usize = 16;

/// For a route that sets no limit of its own.
pub const MAX_BODY_BYTES: usize = 1 << 20;

/// A body that sends nothing for this long is given up. It also waits no longer than this for memory.
pub const BODY_SILENCE: Duration = Duration::from_secs(20);

/// A body this small takes no more memory than its connection does, and never has to wait.
pub const UNCOUNTED_BODY_BYTES: usize = 64 << 10;

/// The JSON bodies that are in memory at one time. A credential's share holds two of the largest.
pub const JSON_BYTES_IN_ALL: usize = 256 << 20;
pub const JSON_BYTES_PER_CREDENTIAL: usize = 64 << 20;

/// Of a user, channel, tag or peer. One goes into a record's name, where DynamoDB allows 1,024 bytes.
pub const MAX_NAME_BYTES: usize = 512;

pub const MAX_REQUEST_ID_BYTES: usize = 128;

/// More than one, so that a large request does not hold up all the small ones.
pub const COMPUTING_PER_CORE: usize = 4;

/// A second or two of recommendations.
pub const MAX_WAITING_TO_COMPUTE: usize = 1024;
