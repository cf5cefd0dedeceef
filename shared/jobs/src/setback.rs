//! A task that has failed, and when it may be tried again.

use std::time::Duration;

use braidcast_media::Output;
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use crate::limits::{FIRST_BACKOFF, LONGEST_BACKOFF, QUIET_ATTEMPTS, REFUSAL_MEMORY, VERDICT_MEMORY};
use crate::{Failure, FailureKind};

const BACKOFF_FACTOR: u32 = 4;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setback {
    pub output: Output,
    pub failed_attempts: u8,
    pub retry_at: WallTime,
    /// The failure that waiters get until `retry_at`. With `None` they keep waiting.
    pub reported: Option<Failure>,
}

impl Setback {
    /// `failed_attempts` includes the attempt that just failed. Every retry runs in a job of its own.
    pub fn after(output: Output, failed_attempts: u8, failure: &Failure, failed_at: WallTime) -> Self {
        let (pause, is_reported) = match failure.kind {
            FailureKind::Internal => (backoff(failed_attempts), failed_attempts >= QUIET_ATTEMPTS),
            // Another output in the same job may have been the cause.
            _ if failed_attempts == 1 => (Duration::ZERO, false),
            FailureKind::Unplayable => (VERDICT_MEMORY, true),
            FailureKind::Gone | FailureKind::Refused => (REFUSAL_MEMORY, true),
        };
        Self { output, failed_attempts, retry_at: failed_at + pause, reported: is_reported.then(|| failure.clone()) }
    }

    /// A setback outlives its pause, so that the next failure backs off further.
    pub fn is_forgotten(&self, now: WallTime) -> bool {
        self.retry_at + VERDICT_MEMORY <= now
    }
}

fn backoff(failed_attempts: u8) -> Duration {
    let factor = BACKOFF_FACTOR.saturating_pow(u32::from(failed_attempts) - 1);
    FIRST_BACKOFF.saturating_mul(factor).min(LONGEST_BACKOFF)
}
