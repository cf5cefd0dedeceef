//! Maps a source's video timestamps to slots of the grid, and back.

use braidcast_media::{FrameRate, Ticks, TimeBase};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SlotClock {
    pub time_base: TimeBase,
    pub rate: FrameRate,
    pub first_pts: Ticks,
    /// The slot of the first frame. That frame also fills any slots before it.
    pub first_slot: u32,
}

impl SlotClock {
    /// The slot is negative for a frame before the presentation's start.
    pub fn slot(&self, pts: Ticks) -> i64 {
        self.time_base.nearest_frame(pts - self.first_pts, self.rate) + i64::from(self.first_slot)
    }

    pub fn pts(&self, slot: u32) -> Ticks {
        self.first_pts + self.time_base.nearest_tick(self.rate.seconds(slot) - self.rate.seconds(self.first_slot))
    }

    /// The latest time that does not belong to a later slot.
    pub fn last_tick_of(&self, slot: u32) -> Ticks {
        let halfway = self.pts(slot).midpoint(self.pts(slot + 1));
        let near = [1, 0, -1].map(|ticks| halfway + Ticks(ticks));
        near.into_iter().find(|pts| self.slot(*pts) <= slot.into()).unwrap_or(halfway - Ticks(2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slots_time_falls_in_that_slot_on_any_clock_for_two_days() {
        let mut random = fastrand::Rng::with_seed(15);
        for _ in 0..20_000 {
            let clock = SlotClock {
                time_base: TimeBase::per_second(random.choice([600, 1000, 90_000, 10_000_000]).unwrap()),
                rate: FrameRate::near(5.0 + random.f64() * 55.0, 0.004),
                first_pts: Ticks(random.i64(-1 << 33..1 << 33)),
                first_slot: random.u32(..300),
            };
            let slot = random.u32(..48 * 3600 * 60);
            assert_eq!(clock.slot(clock.pts(slot)), i64::from(slot), "{clock:?}");
            let last = clock.last_tick_of(slot);
            assert_eq!([clock.slot(last), clock.slot(last + Ticks(1))], [i64::from(slot), i64::from(slot) + 1]);
        }
    }
}
