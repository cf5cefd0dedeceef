use std::sync::Arc;
use std::time::Duration;

use braidcast_channels::{Channel, OnAir};
use braidcast_storage::Result;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::recommend::Offered;

/// How late a channel that has just gone on air may appear. One that has gone off is noticed at once.
const FRESH_FOR: Duration = Duration::from_secs(5);

/// In order of their names. `None` where nobody announces channels.
pub type Listing = Option<Arc<[Offered]>>;

/// The channels on air, which are too many to read for every request.
pub struct Channels {
    pub on_air: OnAir,
    listing: Mutex<Option<(Instant, Listing)>>,
}

impl Channels {
    pub fn new(on_air: OnAir) -> Self {
        Self { on_air, listing: Mutex::default() }
    }

    pub async fn listing(&self) -> Result<Listing> {
        let mut kept = self.listing.lock().await;
        if let Some((_, listing)) = kept.as_ref().filter(|(read, _)| read.elapsed() < FRESH_FOR) {
            return Ok(listing.clone());
        }
        let offered = |Channel { name, viewers, tags }| Offered { channel: name.into(), viewers, tags };
        let listing = self.on_air.all().await?.map(|all| all.into_iter().map(offered).collect());
        Ok(kept.insert((Instant::now(), listing)).1.clone())
    }

    pub async fn forget(&self) {
        *self.listing.lock().await = None;
    }
}
