//! Limits on any request. `docs/limits.md` lists them all.

/// For a route that sets no limit of its own.
pub const MAX_BODY_BYTES: usize = 1 << 20;

/// Of a user, channel, tag or peer. One goes into a record's name, where DynamoDB allows 1,024 bytes.
pub const MAX_NAME_BYTES: usize = 512;

pub const MAX_REQUEST_ID_BYTES: usize = 128;

/// More than one, so that a large request does not hold up all the small ones.
pub const COMPUTING_PER_CORE: usize = 4;

/// A second or two of recommendations.
pub const MAX_WAITING_TO_COMPUTE: usize = 1024;
