//! A video's *standing* is the record of its audience, and of the work on its best renditions.

use std::time::Duration;

use braidcast_jobs::{BatchStore, Signature};
use braidcast_media::BestLadder;
use braidcast_storage::{RecordKey, Records, Result, Versioned, WallTime, Write, update};
use serde::{Deserialize, Serialize};

use crate::audience::Audience;

const PARTITION: &str = "standings";
/// A standing with best renditions lasts as long as the template keeps those. Any other has faded much sooner.
const KEPT_WITH_WORK: Duration = Duration::from_secs(180 * 86_400);
const KEPT_WITHOUT_WORK: Duration = Duration::from_secs(45 * 86_400);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub video: String,
    pub audience: Audience,
    /// Something has happened that may change the plan.
    pub needs_review: bool,
    /// This names the version of the file, and the ladder, that `progress` is about.
    pub edition: String,
    /// There is one for each of the best codecs.
    pub progress: [Progress; 2],
    /// The views whose saving is not yet part of `saved_bytes`.
    pub uncredited_views: f64,
    pub saved_bytes: f64,
    pub spent_cpu_seconds: f64,
}

/// The work on one codec's ladder.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub ladder: BestLadder,
    /// The number of long segments that the ladder has in all.
    pub segments: u32,
    /// The first segment that a viewer has found missing. A gap that no viewer meets does no harm, and is left.
    pub lost: Option<u32>,
    pub order: Option<Order>,
    pub pause: Option<Pause>,
}

/// Work that has been decided on, and charged for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// It is done when this many long segments exist.
    pub until: u32,
    pub placed: WallTime,
    /// The most segments that have existed, and the number of jobs that have been started since.
    pub furthest: u32,
    pub fruitless_starts: u32,
}

/// After a failure, nothing is ordered for a while.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub until: WallTime,
    pub reason: String,
}

impl Versioned for Standing {
    const FORMAT: u32 = 1;
}

impl Standing {
    pub fn has_work(&self) -> bool {
        self.progress.iter().any(|progress| progress.order.is_some() || progress.ladder.measured > 0)
    }

    pub fn has_orders(&self) -> bool {
        self.progress.iter().any(|progress| progress.order.is_some())
    }

    pub fn ladders(&self) -> [BestLadder; 2] {
        self.progress.each_ref().map(|progress| progress.ladder.clone())
    }

    /// Forgets the work on any other edition. The audience stays.
    pub fn turn_to(&mut self, edition: &str) {
        if self.edition != edition {
            self.edition = edition.into();
            self.progress = Default::default();
        }
    }
}

fn key(video: &str) -> RecordKey {
    RecordKey::new(PARTITION, Signature::of(&video).short())
}

/// Removes a video's audience, and the record of its best renditions.
pub async fn forget_video(records: &dyn Records, video: &str) -> Result<()> {
    records.remove(&key(video)).await
}

/// The standings in the record store.
pub struct Standings(pub BatchStore);

impl Standings {
    /// Applies `change` by compare-and-swap, with the audience faded until now. Returns the standing as it then is.
    pub async fn update<T>(&self, video: &str, mut change: impl FnMut(&mut Standing) -> T) -> Result<(Standing, T)> {
        let now = self.0.now();
        let decide = |stored: Option<&[u8]>| {
            let new = || Standing { video: video.into(), ..Standing::default() };
            let mut before = stored.map(Standing::decode).transpose()?.unwrap_or_else(new);
            before.audience.fade_until(now);
            let mut standing = before.clone();
            let outcome = change(&mut standing);
            let kept = if standing.has_work() { KEPT_WITH_WORK } else { KEPT_WITHOUT_WORK };
            let write = if standing == before {
                Write::Nothing
            } else {
                Write::Put { value: standing.encode(), expires: Some(now + kept) }
            };
            Ok((write, (standing, outcome)))
        };
        update(&*self.0.records, &key(video), decide).await
    }

    pub async fn get(&self, video: &str) -> Result<Standing> {
        Ok(self.update(video, |_| ()).await?.0)
    }

    /// The most watched come first.
    pub async fn all(&self) -> Result<Vec<Standing>> {
        let mut standings = Standing::decode_readable(&self.0.records.query_up_to(PARTITION, usize::MAX).await?);
        standings.iter_mut().for_each(|standing| standing.audience.fade_until(self.0.now()));
        standings.sort_by(|a, b| b.audience.views().total_cmp(&a.audience.views()));
        Ok(standings)
    }
}
