//! The types that the readers share: their source, their packets, and how far they read.

use std::ops::Range;

use braidcast_media::Ticks;
use braidcast_storage::Result;
use bytes::Bytes;

/// No single read of a file is larger, unless one packet is.
pub(super) const MAX_READ_BYTES: u64 = 8 << 20;

/// Reads a source's bytes, and blocks while it does. A read that reaches past the end returns what there is.
pub trait ReadSource {
    fn read_file(&self, range: Range<u64>) -> Result<Bytes>;

    /// Reads the blob that holds an MP4's packet tables.
    fn read_table(&self, range: Range<u64>) -> Result<Bytes>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Packet {
    /// It is `None` for an audio packet that simply follows the one before.
    pub pts: Option<Ticks>,
    pub key: bool,
    pub hidden: bool,
    pub data: Bytes,
}

/// How far the caller means to read. A table of packets goes by the time, and the other readers by the bytes.
#[derive(Debug, Clone, Copy)]
pub struct Reach {
    pub until: Ticks,
    /// The bytes up to here are fetched in a few large reads.
    pub expected_end: u64,
    /// No packet is looked for beyond this byte.
    pub limit: u64,
}
