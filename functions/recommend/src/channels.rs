//! A short-lived cache of the channels that are on air.

use std::sync::Arc;
use std::time::Duration;

use braidcast_channels::{Channel, OnAir};
use braidcast_storage::Result;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::recommend::Offered;

/// How long the list is cached, and so how late a new channel may appear. A channel that goes off air is noticed at
/// once, because each answer is checked against the store.
const FRESH_FOR: Duration = Duration::from_secs(5);

/// The channels on air, sorted by name. It is `None` if nobody announces channels.
pub type Listing = Option<Arc<[Offered]>>;

/// Caches the list, which is too long to read for every request.
pub struct Channels {
    pub on_air: OnAir,
    listing: Mutex<Option<(Instant, Listing)>>,
}

impl Channels {
    pub fn new(on_air: OnAir) -> Self {
        Self { on_air, listing: Mutex::default() }
    }

    pub async fn listing(&self) -> Result<Listing> {
        let mut cached = self.listing.lock().await;
        if let Some((read_at, listing)) = &*cached
            && read_at.elapsed() < FRESH_FOR
        {
            return Ok(listing.clone());
        }
        let offered = |Channel { name, viewers, tags }| Offered { channel: name.into(), viewers, tags };
        let listing = self.on_air.all().await?.map(|all| all.into_iter().map(offered).collect());
        *cached = Some((Instant::now(), Listing::clone(&listing)));
        Ok(listing)
    }

    pub async fn forget(&self) {
        *self.listing.lock().await = None;
    }
}
