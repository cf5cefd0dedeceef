//! Limits on live streams. `docs/limits.md` lists them all.

use std::time::Duration;

use braidcast_http::Quota;

const HOUR: Duration = Duration::from_secs(3600);

/// This is ten seconds at 25 Mbit/s. On Lambda, a lower limit applies.
pub const MAX_UPLOAD_BYTES: u64 = 32_000_000;

/// An init segment is usually about a kilobyte.
pub const MAX_INIT_BYTES: usize = 64 << 10;

/// FFmpeg's names take about ten bytes, and each is kept in the stream's record.
pub const MAX_UPLOAD_NAME_BYTES: usize = 128;

/// The memory that uploads may take at one time. One stream's share fits four uploads of the largest size.
pub const UPLOAD_BYTES_TOTAL: usize = 512 << 20;
pub const UPLOAD_BYTES_PER_STREAM: usize = 128 << 20;

/// This is 55 Mbit/s, which is more than a 4K broadcast takes.
pub const BYTE_QUOTA: Quota = Quota { amount: 25_000_000_000, period: HOUR, description: "bytes an hour" };

/// An encoder usually sends 1,800 segments an hour.
pub const SEGMENT_QUOTA: Quota = Quota { amount: 20_000, period: HOUR, description: "segments an hour" };

/// An encoder sends one init segment each time it starts. Resending the current one does not count.
pub const INIT_QUOTA: Quota = Quota { amount: 200, period: HOUR, description: "new init segments an hour" };

/// An upload that takes longer than this to arrive could not keep up with any stream.
pub const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60);

/// How long the answer to an upload waits for a worker. A sender with one connection falls behind if answers are slow.
pub const EXAMINATION_WAIT: Duration = Duration::from_millis(500);

/// How long a missing segment holds up the later ones. Viewers have about this much buffered.
pub const LATE_UPLOAD_WAIT: Duration = Duration::from_secs(6);

/// The most segments that may wait in an inbox. They share one record, which DynamoDB limits to 400 kB.
pub const MAX_WAITING_UPLOADS: usize = 400;

/// The most uploads that may be in the middle of being written, deleted or archived as left out. The stream's record
/// lists these too.
pub const MAX_UNSETTLED_UPLOADS: usize = 400;

/// No request or job runs this long. So this long after a delete, no earlier work can still write.
pub const SETTLING_TIME: Duration = Duration::from_secs(300);

/// How many pieces a live playlist lists. They last at least three target durations, and usually half a minute.
pub const LIVE_WINDOW_PIECES: u32 = 16;

/// This is long enough to restart an encoder, and short enough that viewers soon learn that a stream has ended.
pub const DEFAULT_RECONNECT_WINDOW: Duration = Duration::from_secs(30);

/// A stream that never stops begins a new recording after this, which keeps a playlist at about a megabyte.
pub const MAX_RECORDING: Duration = Duration::from_secs(24 * 3600);

/// A recording lists its init segments in its record, so a new recording begins after this many.
pub const MAX_INITS_PER_RECORDING: usize = 100;

/// Listing a stream takes five reads from the store.
pub const MAX_STREAMS_PER_PAGE: usize = 100;

/// The most left-out uploads that a stream's report lists.
pub const MAX_LEFT_OUT_SHOWN: usize = 100;
