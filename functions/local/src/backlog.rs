//! Limits the memory held by responses that clients have not read yet.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::body::Bytes;
use tokio::sync::Notify;
use tokio::time::Instant;

/// Two cores can fill a gigabit link. This allows for one second of that traffic.
const BYTES_PER_CORE: usize = 64 << 20;
/// A client is never disconnected over a response younger than this, however large the backlog is.
const GRACE: Duration = Duration::from_secs(2);
/// A response this small goes straight into the socket's buffer.
const UNCOUNTED_BYTES: usize = 16 << 10;

/// Notifying this closes one connection.
pub type HangUp = Arc<Notify>;

/// The unsent responses of all connections.
pub struct Backlog {
    limit: usize,
    ledger: Mutex<Ledger>,
    released: Notify,
}

#[derive(Default)]
struct Ledger {
    bytes: usize,
    next_number: u64,
    /// The key is a sequence number, so the oldest response comes first.
    responses: BTreeMap<u64, Unsent>,
}

struct Unsent {
    bytes: usize,
    since: Instant,
    connection: HangUp,
}

/// A response body that removes itself from the ledger when the connection drops the last of its bytes.
struct CountedBody {
    bytes: Bytes,
    number: u64,
    backlog: Arc<Backlog>,
}

impl Default for Backlog {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(2, usize::from).max(2);
        Self { limit: cores * BYTES_PER_CORE, ledger: Mutex::default(), released: Notify::new() }
    }
}

impl Backlog {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().expect("nothing panics while holding it")
    }

    /// Waits until the backlog is within its limit. To get there, it hangs up on the clients that are furthest behind.
    pub async fn make_room(&self) {
        loop {
            let released = self.released.notified();
            let Some(grace_ends) = self.hang_up_on_the_oldest() else { return };
            tokio::time::timeout_at(grace_ends, released).await.ok();
        }
    }

    /// Returns when to try again, if the backlog is still too large.
    fn hang_up_on_the_oldest(&self) -> Option<Instant> {
        let mut ledger = self.ledger();
        while ledger.bytes > self.limit {
            let oldest = ledger.responses.first_entry()?;
            if Instant::now() < oldest.get().since + GRACE {
                return Some(oldest.get().since + GRACE);
            }
            let dropped = oldest.remove();
            dropped.connection.notify_one();
            ledger.bytes -= dropped.bytes;
        }
        None
    }

    /// Adds a response to the backlog. Returns `None` if the backlog is over 1.5 times its limit, which happens when
    /// many requests that began with room end at once.
    pub fn count(self: &Arc<Self>, bytes: Bytes, connection: &HangUp) -> Option<Bytes> {
        if bytes.len() <= UNCOUNTED_BYTES {
            return Some(bytes);
        }
        let mut ledger = self.ledger();
        if ledger.bytes > self.limit + self.limit / 2 {
            return None;
        }
        let number = ledger.next_number;
        ledger.next_number += 1;
        ledger.bytes += bytes.len();
        ledger
            .responses
            .insert(number, Unsent { bytes: bytes.len(), since: Instant::now(), connection: connection.clone() });
        Some(Bytes::from_owner(CountedBody { bytes, number, backlog: self.clone() }))
    }
}

impl AsRef<[u8]> for CountedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for CountedBody {
    fn drop(&mut self) {
        let mut ledger = self.backlog.ledger();
        if let Some(sent) = ledger.responses.remove(&self.number) {
            ledger.bytes -= sent.bytes;
            self.backlog.released.notify_waiters();
        }
    }
}
