use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

use crate::{JobId, JobInput, Signature};

/// Tells a worker which job to run. The tasks stay in the batch, so that more can join after the launch.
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

    /// Tells the launcher that someone now waits for a job, which may be queued as speculation.
    fn hurry(&self, _ticket: &Ticket) {}

    /// Whether speculation would start without holding up a viewer.
    fn has_room(&self) -> bool {
        true
    }

    /// Subscribes to the signatures of inputs on which an output was stored or a job failed. Returns `None` if the
    /// launcher does not hear from its workers. Waiters poll in either case.
    fn news(&self) -> Option<broadcast::Receiver<Signature>> {
        None
    }
}
