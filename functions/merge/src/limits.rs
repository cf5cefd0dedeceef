//! Limits on requests. `docs/limits.md` lists them all.

use std::time::Duration;

/// hls.js gives up on a first byte at 10 s. A 503 before that is retried, and the retry joins the job.
pub const PLAYBACK_PATIENCE: Duration = Duration::from_secs(8);

/// This stays under API Gateway's timeout of 30 s.
pub const API_PATIENCE: Duration = Duration::from_secs(25);

/// After this long, `info` answers that the file is being indexed.
pub const INFO_PATIENCE: Duration = Duration::from_secs(2);

/// This many outputs fill four jobs.
pub const MAX_OUTPUTS_PER_REQUEST: usize = 20;

/// S3's own limit.
pub const MAX_KEY_BYTES: usize = 1024;

pub const MAX_VIDEOS_PER_PAGE: usize = 1000;

/// The most segments that are made ahead of a viewer: a GOP of ten seconds, and one more.
pub const MAX_READ_AHEAD: u32 = 6;

/// The limit is ten years. Only rotating the secret revokes a token.
pub const MAX_TOKEN_SECONDS: u64 = 10 * 365 * 86_400;

/// Lambda limits a response to 6 MB, and base64 takes a third of that.
pub const MAX_LAMBDA_ANSWER_BYTES: u64 = 4_000_000;

/// A film's dialogue takes about 100 kB, and elaborate typesetting a hundred times that.
pub const MAX_SUBTITLE_FILE_BYTES: u64 = 32 << 20;

/// The first viewer of a file without an index waits at most this long for a whole scan.
pub const SCAN_PATIENCE: Duration = Duration::from_millis(500);

/// No disk could scan a larger file within [`SCAN_PATIENCE`].
pub const MAX_AWAITED_SCAN_BYTES: u64 = 1 << 30;

/// The total size of the original segments that may be repackaged at once. Further requests wait their turn.
pub const MAX_REPACKAGING_BYTES: u64 = 256 << 20;
