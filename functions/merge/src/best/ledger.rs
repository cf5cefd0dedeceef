//! What has been spent on best renditions in each calendar month, which the budget limits.

use braidcast_storage::{RecordKey, Records, Result, Versioned, WallTime, Write, update};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
struct Month {
    /// Work is charged at its forecast, when it is decided on.
    spent: f64,
}

impl Versioned for Month {
    const FORMAT: u32 = 1;
}

fn key(now: WallTime) -> RecordKey {
    RecordKey::new(
        "best-spending",
        Timestamp::from_millisecond(now.0).unwrap_or_default().strftime("%Y-%m").to_string(),
    )
}

fn read(stored: Option<&[u8]>) -> Result<Month> {
    Ok(stored.map(Month::decode).transpose()?.unwrap_or_default())
}

pub async fn spent_this_month(records: &dyn Records, now: WallTime) -> Result<f64> {
    let record = records.get(&key(now)).await?;
    Ok(read(record.as_ref().map(|record| &record.value[..]))?.spent)
}

/// Returns false, and charges nothing, if `cost` would take the month past `budget`.
pub async fn charge(records: &dyn Records, now: WallTime, cost: f64, budget: f64) -> Result<bool> {
    let decide = |stored: Option<&[u8]>| {
        let spent = read(stored)?.spent + cost;
        if spent > budget {
            return Ok((Write::Nothing, false));
        }
        Ok((Write::Put { value: Month { spent }.encode(), expires: None }, true))
    };
    update(records, &key(now), decide).await
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use braidcast_storage::Memory;

    use super::*;

    #[tokio::test]
    async fn the_budget_holds_within_a_month_and_starts_afresh_in_the_next() {
        let records = Memory::default();
        let now = WallTime::now();
        let mut granted = Vec::new();
        for (days, cost) in [(0, 6.0), (0, 5.0), (0, 4.0), (31, 9.0)] {
            granted.push(charge(&records, now + Duration::from_secs(days * 86_400), cost, 10.0).await.unwrap());
        }
        assert_eq!((granted, spent_this_month(&records, now).await.unwrap()), (vec![true, false, true, true], 10.0));
    }
}
