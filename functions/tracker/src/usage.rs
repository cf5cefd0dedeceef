//! Each swarm's use of a quota. It is counted in memory, because a shared count would be written by every join.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use braidcast_http::{Problem, Quota, Usage};
use braidcast_storage::WallTime;
use quick_cache::sync::Cache;

use crate::peer::Key;

const REMEMBERED_SWARMS: usize = 4096;

pub struct SwarmUsage {
    quota: &'static Quota,
    by_swarm: Cache<Key, Arc<Mutex<Usage>>>,
}

impl SwarmUsage {
    pub fn of(quota: &'static Quota) -> Self {
        Self { quota, by_swarm: Cache::new(REMEMBERED_SWARMS) }
    }

    pub fn spend_one(&self, swarm: Key) -> Result<(), Problem> {
        let Ok(usage) = self.by_swarm.get_or_insert_with(&swarm, || Ok::<_, Infallible>(Arc::default()));
        let mut usage = usage.lock().expect("counting does not panic");
        *usage = self.quota.spend(*usage, 1, WallTime::now())?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::JOIN_QUOTA;

    #[test]
    fn one_swarm_cannot_spend_the_quota_of_another() {
        let joins = SwarmUsage::of(&JOIN_QUOTA);
        assert!((0..JOIN_QUOTA.amount).all(|_| joins.spend_one(1).is_ok()));
        assert_eq!(joins.spend_one(1).unwrap_err().status, 429);
        assert!(joins.spend_one(2).is_ok());
    }
}
