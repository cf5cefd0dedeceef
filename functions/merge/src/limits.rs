//! Limits on requests. `docs/limits.md` lists them all.

use std::time::Duration;

/// hls.js gives up on a first byte at 10 s. A 503 before that is retried, and the retry joins the job.
pub const PLAYBACK_PATIENCE: Duration = Duration::from_secs(8);

/// Under API Gateway's 30 s.
pub const API_PATIENCE: Duration = Duration::from_secs(25);

/// After this `info` says that the file is being indexed.
pub const INFO_PATIENCE: Duration = Duration::from_secs(2);

/// Four full jobs.
pub const MAX_OUTPUTS_PER_REQUEST: usize = 20;

/// S3's own limit.
pub const MAX_KEY_BYTES: usize = 1024;

pub const MAX_VIDEOS_PER_PAGE: usize = 1000;

/// The most segments that are made ahead of a viewer: a GOP of ten seconds, and one more.
pub const MAX_READ_AHEAD: u32 = 6;

/// Ten years. A token cannot be taken back, except by rotating the secret.
pub const MAX_TOKEN_SECONDS: u64 = 10 * 365 * 86_400;

/// Lambda's 6 MB for an answer, less a third for base64.
pub const MAX_LAMBDA_ANSWER_BYTES: u64 = 4_000_000;

/// A film's dialogue is some 100 kB, and elaborate typesetting a hundred times that.
pub const MAX_SUBTITLE_FILE_BYTES: u64 = 32 << 20;

/// A file without an index is scanned before its first viewer starts, if that takes no longer than this.
pub const SCAN_PATIENCE: Duration = Duration::from_millis(500);

/// No disk could scan a larger file in that time.
pub const MAX_AWAITED_SCAN_BYTES: u64 = 1 << 30;

/// The segments of originals that are being repackaged at one time. Further requests wait for their turn.
pub const MAX_REPACKAGING_BYTES: u64 = 256 << 20;
