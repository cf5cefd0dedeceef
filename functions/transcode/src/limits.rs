//! Limits on a worker. `docs/limits.md` lists them all.

use std::sync::LazyLock;
use std::time::Duration;

/// A job keeps this much decoded video for tasks that join late. It is two seconds of 1080p at 60 fps.
pub const MAX_KEPT_BYTES: usize = 400 << 20;

/// This much scaled video may wait for the encoders. Beyond it, the decoder waits for them.
pub const MAX_QUEUED_BYTES: u64 = 100 << 20;

/// No single read from the library is larger.
pub const MAX_FETCH_BYTES: u64 = 8 << 20;

/// The probe looks this far into a file for video and audio that it can decode.
pub const MAX_SAMPLED_BYTES: usize = 64 << 20;

/// An idle worker process closes its source and gives back its memory after this long.
pub const KEEP_OPEN_WHILE_IDLE: Duration = Duration::from_secs(30);

/// The threads for one decoder, or for all of a round's encoders together. A segment is too short to keep more busy.
pub fn threads() -> usize {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8)));
    *THREADS
}

/// If an index lists key frames that are not IDR frames, the probe reads up to this many to find the true ones. Each
/// is a request to the store, for which the first viewer waits.
pub const MAX_CHECKED_KEY_FRAMES: usize = 200;
