//! Limits on requests. `docs/limits.md` lists them all.

use std::time::Duration;

/// When a viewer should have a first byte: p2p-media-loader waits 3 s.
pub const PLAYBACK_DEADLINE: Duration = Duration::from_millis(2500);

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

/// One upload of a live stream, where Lambda's limit does not apply: ten seconds at 25 Mbit/s.
pub const MAX_UPLOAD_BYTES: u64 = 32_000_000;

/// FFmpeg's are about ten, and each is kept in the stream's record.
pub const MAX_UPLOAD_NAME_BYTES: usize = 128;

/// An upload that takes longer than this could not keep up with any stream.
pub const UPLOAD_PATIENCE: Duration = Duration::from_secs(60);

/// How long a missing segment holds up those after it. Viewers have about this much in hand.
pub const LATE_UPLOAD_PATIENCE: Duration = Duration::from_secs(6);

/// Segments that are stored and not yet in the recording. They share one record, which DynamoDB holds to 400 kB.
pub const MAX_WAITING_UPLOADS: usize = 400;

/// The uploads that a live playlist spans: at least three target durations, and usually half a minute.
pub const LIVE_WINDOW_PIECES: u32 = 16;

/// Long enough to restart an encoder, and short enough that viewers learn of an end.
pub const DEFAULT_RECONNECT_WINDOW: Duration = Duration::from_secs(30);

/// A stream that never stops begins a new recording after this, which keeps a playlist at about a megabyte.
pub const MAX_RECORDING: Duration = Duration::from_secs(24 * 3600);

/// Each takes four reads.
pub const MAX_STREAMS_PER_PAGE: usize = 100;
