//! Why a job failed, and whose fault it was.

use std::fmt::Display;

use braidcast_storage::StoreError;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Failure {
    pub kind: FailureKind,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    /// The source was replaced or deleted.
    Gone,
    /// The source's own bytes are at fault, so every worker would fail in the same way. This kind is remembered
    /// longest.
    Unplayable,
    /// The store does not let us read the source at present.
    Refused,
    /// The fault is ours: a worker crashed, hung or ran out of memory, or a store did not answer. The task is retried.
    Internal,
}

impl Failure {
    pub fn unplayable(reason: impl Display) -> Self {
        Self { kind: FailureKind::Unplayable, reason: reason.to_string() }
    }

    pub fn internal(reason: impl Display) -> Self {
        Self { kind: FailureKind::Internal, reason: reason.to_string() }
    }

    /// This counts as our fault, because a crash on a bad source looks the same as one from a lack of memory.
    pub fn worker_died() -> Self {
        Self::internal("a worker crashed or hung")
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        let kind = match error {
            StoreError::Gone(_) => FailureKind::Gone,
            StoreError::Refused { .. } => FailureKind::Refused,
            StoreError::Full | StoreError::Unavailable(_) => FailureKind::Internal,
        };
        Self { kind, reason: error.to_string() }
    }
}
