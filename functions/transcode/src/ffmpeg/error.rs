//! FFmpeg's errors, classified by whose fault they are.

use ffmpeg_next::Error as Code;
use ffmpeg_next::error::{EAGAIN, EINVAL, ENOMEM};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input, or the output that was asked for, would fail on any machine.
    #[error("{0}")]
    BadInput(String),
    /// The machine or this program is at fault.
    #[error("{0}")]
    Internal(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Classifies an error from a step that reads a source's own data. Such steps report damage with many different codes.
pub(super) fn reading_failed(step: &str) -> impl FnOnce(Code) -> Error {
    move |code| match code {
        Code::Other { errno: ENOMEM | EAGAIN } | Code::External | Code::Bug | Code::Bug2 | Code::FilterNotFound => {
            Error::Internal(format!("{step}: {code}"))
        }
        _ => Error::BadInput(format!("{step}: {code}")),
    }
}

/// Classifies an error from an encoder or a muxer. They get only our own data, so only an invalid setting is the
/// source's fault.
pub(super) fn writing_failed(step: &str) -> impl FnOnce(Code) -> Error {
    move |code| match code {
        Code::Other { errno: EINVAL } => Error::BadInput(format!("{step}: {code}")),
        _ => Error::Internal(format!("{step}: {code}")),
    }
}

pub(super) fn check_reading(code: libc::c_int, step: &str) -> Result<()> {
    if code < 0 { Err(reading_failed(step)(code.into())) } else { Ok(()) }
}
