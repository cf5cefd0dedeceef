//! What can go wrong in a job. The job protocol learns of it as a [`Failure`].

use std::fmt::Display;

use braidcast_jobs::Failure;
use braidcast_storage::StoreError;

use crate::ffmpeg;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The source's own bytes are at fault.
    #[error("{0}")]
    Unplayable(String),
    /// The machine or this program is at fault.
    #[error("{0}")]
    Internal(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn unplayable(reason: impl Display) -> Self {
        Self::Unplayable(reason.to_string())
    }

    pub fn internal(reason: impl Display) -> Self {
        Self::Internal(reason.to_string())
    }
}

impl From<ffmpeg::Error> for Error {
    fn from(error: ffmpeg::Error) -> Self {
        match error {
            ffmpeg::Error::BadInput(reason) => Self::Unplayable(reason),
            ffmpeg::Error::Internal(reason) => Self::Internal(reason),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Unplayable(reason) => Self::unplayable(reason),
            Error::Internal(reason) => Self::internal(reason),
            Error::Store(error) => error.into(),
        }
    }
}
