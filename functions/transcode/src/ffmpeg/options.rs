//! Passes named options to FFmpeg.

use ffmpeg_next::Dictionary;

pub(super) fn dictionary<'a>(options: &[(&str, impl AsRef<str>)]) -> Dictionary<'a> {
    options.iter().map(|(name, value)| (*name, value.as_ref())).collect()
}
