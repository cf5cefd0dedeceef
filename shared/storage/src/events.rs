//! The log that models are retrained from.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::records::RECORDS_PER_PAGE;
use crate::{Record, RecordKey, Records, Result, Versioned, WallTime};

pub const EVENT_RETENTION: Duration = Duration::from_secs(30 * 86_400);

const DAY_MILLISECONDS: i64 = 86_400_000;
/// DynamoDB takes 1,000 writes a second to one partition.
const SHARDS: u32 = 16;

pub trait Event: Serialize + DeserializeOwned {
    const KIND: &str;
    /// The fraction of these events that is stored.
    const SAMPLED: f64 = 1.0;

    /// The user that the event is about, if any.
    fn user(&self) -> Option<&str> {
        None
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<E> {
    at: WallTime,
    event: E,
}

impl<E: Event> Versioned for Stored<E> {
    const FORMAT: u32 = 1;
}

/// The log has one partition for each kind, day and shard. All of a user's events are in one shard, so that erasing
/// them reads only that shard.
#[derive(Clone)]
pub struct EventLog(pub Arc<dyn Records>);

fn partition<E: Event>(day: i64, shard: u32) -> String {
    format!("events/{}/{day}/{shard}", E::KIND)
}

/// Stored data depends on this hash, so it is written out here. A library's hasher might change.
fn shard_of(user: &str) -> u32 {
    user.bytes().fold(0u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into())) % SHARDS
}

fn days(window: &Range<WallTime>) -> std::ops::RangeInclusive<i64> {
    window.start.0.div_euclid(DAY_MILLISECONDS)..=window.end.0.div_euclid(DAY_MILLISECONDS)
}

impl EventLog {
    /// The event is stored when this returns. Nothing is buffered, because Lambda may never run a later flush.
    pub async fn append<E: Event>(&self, at: WallTime, event: E) -> Result<()> {
        if fastrand::f64() >= E::SAMPLED {
            return Ok(());
        }
        let shard = event.user().map_or_else(|| fastrand::u32(..SHARDS), shard_of);
        let name = format!("{:015}-{:016x}", at.0, fastrand::u64(..));
        let key = RecordKey { partition: partition::<E>(at.0.div_euclid(DAY_MILLISECONDS), shard), name };
        let value = Stored { at, event }.encode();
        // The name is random, so a conflict can only be this same write, retried.
        self.0.swap(&key, None, value, Some(at + EVENT_RETENTION)).await.map(drop)
    }

    /// Returns the events in `window`, oldest first.
    pub async fn read<E: Event>(&self, window: Range<WallTime>) -> Result<Vec<(WallTime, E)>> {
        self.read_about(window, usize::MAX).await
    }

    /// Like `read`, but returns only about the first `most` events of each day.
    pub async fn read_about<E: Event>(&self, window: Range<WallTime>, most: usize) -> Result<Vec<(WallTime, E)>> {
        let partitions = days(&window).flat_map(|day| (0..SHARDS).map(move |shard| partition::<E>(day, shard)));
        let scans =
            stream::iter(partitions).map(|partition| self.scan(partition, &window, most / SHARDS as usize, |_| true));
        let found: Vec<(_, Stored<E>)> = scans.buffered(SHARDS as usize).try_concat().await?;
        let mut events: Vec<_> = found.into_iter().map(|(_, stored)| (stored.at, stored.event)).collect();
        events.sort_by_key(|(at, _)| *at);
        Ok(events)
    }

    /// Returns how many events it removed.
    pub async fn erase<E: Event>(&self, user: &str, now: WallTime) -> Result<usize> {
        let window = now - EVENT_RETENTION..WallTime(now.0 + DAY_MILLISECONDS);
        let mut erased = 0;
        for day in days(&window) {
            let is_theirs = |event: &E| event.user() == Some(user);
            for (name, _) in self.scan(partition::<E>(day, shard_of(user)), &window, usize::MAX, is_theirs).await? {
                self.0.remove(&RecordKey { partition: partition::<E>(day, shard_of(user)), name }).await?;
                erased += 1;
            }
        }
        Ok(erased)
    }

    /// Returns the wanted events with their record names. It stops after the page on which it has more than `enough`.
    async fn scan<E: Event>(
        &self,
        partition: String,
        window: &Range<WallTime>,
        enough: usize,
        is_wanted: impl Fn(&E) -> bool,
    ) -> Result<Vec<(String, Stored<E>)>> {
        let mut found = Vec::new();
        let mut after = Some(format!("{:015}", window.start.0));
        let end = format!("{:015}", window.end.0);
        while let Some(name) = after
            && name < end
            && found.len() <= enough
        {
            let page = self.0.query(&partition, Some(&name), RECORDS_PER_PAGE).await?;
            let parse = |record: Record| Some((record.key.name, Stored::<E>::decode(&record.value).ok()?));
            let is_kept = |(_, stored): &(_, Stored<E>)| window.contains(&stored.at) && is_wanted(&stored.event);
            found.extend(page.items.into_iter().filter_map(parse).filter(is_kept));
            after = page.next;
        }
        Ok(found)
    }
}
