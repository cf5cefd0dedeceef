use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

use crate::{JobId, JobInput, Signature};

/// All that a worker is told. What to make is in the batch, where it can still grow.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub input: JobInput,
    pub job: JobId,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("no worker could be started: {0}")]
pub struct NotLaunched(pub String);

/// Starts jobs.
#[async_trait]
pub trait Launcher: Send + Sync {
    /// Returns without waiting for the job. The ticket may still be delivered late, twice or never.
    async fn launch(&self, ticket: &Ticket) -> Result<(), NotLaunched>;

    /// Someone now waits for a job that may be queued as speculation.
    fn hurry(&self, _ticket: &Ticket) {}

    /// Whether speculation would start without holding up a viewer.
    fn has_room(&self) -> bool {
        true
    }

    /// The data signatures that there is news of, where the launcher hears from its workers. Waiters poll anyway.
    fn news(&self) -> Option<broadcast::Receiver<Signature>> {
        None
    }
}
