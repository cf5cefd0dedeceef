//! Counts the use of quotas. The counts are kept in memory, because a stored count would cost a write for every report.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use braidcast_http::{Problem, Quota, Usage};
use braidcast_storage::WallTime;
use quick_cache::sync::Cache;

use crate::peer::Key;

const REMEMBERED_HOLDERS: usize = 16_384;

/// How much of one quota each holder has used. A holder is a swarm or a viewer token.
pub struct UsageByHolder {
    quota: &'static Quota,
    usage: Cache<Key, Arc<Mutex<Usage>>>,
}

impl UsageByHolder {
    pub fn of(quota: &'static Quota) -> Self {
        Self { quota, usage: Cache::new(REMEMBERED_HOLDERS) }
    }

    /// Charges the holder for one peer or report, unless `last_counted` shows that it was already charged in this
    /// period.
    pub fn count(&self, holder: Key, last_counted: Option<WallTime>, now: WallTime) -> Result<(), Problem> {
        let Ok(usage) = self.usage.get_or_insert_with(&holder, || Ok::<_, Infallible>(Arc::default()));
        let mut usage = usage.lock().expect("counting does not panic");
        let is_counted = now < usage.until && last_counted.is_some_and(|at| usage.until <= at + self.quota.period);
        if !is_counted {
            *usage = self.quota.spend(*usage, 1, now)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::PEERS_PER_TOKEN;

    #[test]
    fn a_peer_counts_once_a_period_and_only_against_its_own_token() {
        let peers = UsageByHolder::of(&PEERS_PER_TOKEN);
        let start = WallTime(1000);
        let fill = |last_counted, now| (0..).take_while(|_| peers.count(1, last_counted, now).is_ok()).count() as u64;
        assert_eq!(fill(None, start), PEERS_PER_TOKEN.amount);
        assert!(peers.count(1, Some(start), start).is_ok() && peers.count(2, None, start).is_ok());
        assert_eq!(fill(Some(start), start + PEERS_PER_TOKEN.period), PEERS_PER_TOKEN.amount);
    }
}
