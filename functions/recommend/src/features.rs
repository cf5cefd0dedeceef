//! The features that the ranker sees for a candidate. None of them names a channel or a viewer, or depends on the size
//! of the site.

use crate::candidates::{AUDIENCE_FLOOR, Signals};
use crate::habits::{Habit, LASTING, MOOD, OVER_DAYS, OVER_HOURS, OVER_WEEKS, offset_in_period};
use crate::{Candidates, DAY, Facts, HOUR};

/// The features' names, in the order in which [`Candidates::features`] computes them.
pub const FEATURES: [&str; 54] = [
    // The viewer.
    "viewings",
    "channels",
    "idle",
    "busy_lately",
    "novelty",
    "stickiness",
    "own_channels_live",
    // The viewer and the channel.
    "repeats",
    "repeat_share",
    "share_of_hours",
    "share_of_days",
    "share_of_weeks",
    "share_of_own_live",
    "rank_of_own_live",
    "last_age",
    "second_last_age",
    "first_age",
    "viewings_since",
    "channels_since",
    "last_time_of_day",
    "same_time",
    "same_time_share",
    "same_weekday",
    "followed_last",
    "same_minute",
    "earlier_in_day",
    "later_in_day",
    "quick_returns",
    "overdue",
    "pull",
    "share_of_own_audience",
    // The channel now.
    "audience",
    "audience_of_biggest",
    "draw_rank",
    "trend",
    // The channel in the log.
    "popularity",
    "recent_popularity",
    "rising",
    "reach",
    "loyalty",
    "usual_now",
    "usual_before",
    "expected_now",
    "usual_after",
    "ahead_of_usual",
    // Other viewers.
    "taste",
    "mood",
    "appeal",
    "appeal_rank",
    "co_watched",
    "co_watched_mood",
    "co_watched_of_best",
    "nearest",
    "follows",
];

/// Stands for a missing value, and lies below every real one. Trees train and run much faster without NaNs.
const UNKNOWN: f32 = -1e9;

/// Returns the share of a channel's viewings that start in the hour around `time`.
fn usual_at(facts: &Facts, time: i64) -> f32 {
    let from = (time - HOUR / 2).rem_euclid(DAY);
    let hour = (from / HOUR) as usize;
    let later = (from % HOUR) as f32 / HOUR as f32;
    (f32::from(facts.hours[hour]) * (1.0 - later) + f32::from(facts.hours[(hour + 1) % 24]) * later) / 255.0
}

impl Candidates<'_> {
    /// Returns a row of features for each of `places`, laid end to end.
    pub fn features(&self, places: &[usize]) -> Vec<f32> {
        let habits = &self.habits;
        let now = self.question.now;
        let descending = |values: &mut dyn Iterator<Item = f32>| {
            let mut values: Vec<f32> = values.collect();
            values.sort_unstable_by(|a, b| b.total_cmp(a));
            values
        };
        let rank = |values: &[f32], own: f32| values.partition_point(|other| *other > own) as f32;
        let watched_live =
            descending(&mut (0..self.signals.len()).filter_map(|place| Some(self.habit(place)?.faded[OVER_DAYS])));
        let watched_live_total: f32 = watched_live.iter().sum();
        // Ranks are taken among the channels that are new to the viewer, so that `discover` does not change them.
        let new = || self.places.iter().map(|place| &self.signals[*place]).filter(|own| own.habit.is_none());
        let audiences = descending(&mut new().map(|own| own.smoothed_audience));
        let appeals = descending(&mut new().map(Signals::appeal));
        let best_co_watched = new().map(|own| own.co_watched[LASTING]).fold(f32::MIN_POSITIVE, f32::max);
        let biggest = self.signals.iter().map(|own| own.audience).fold(f32::MIN_POSITIVE, f32::max);
        let watched_audience: f32 = self.signals.iter().filter(|own| own.habit.is_some()).map(|own| own.audience).sum();
        let live_count = self.signals.len() as f32;

        let row = |place: &usize| -> [f32; FEATURES.len()] {
            let own = &self.signals[*place];
            let habit = self.habit(*place);
            let facts = self.knowledge.facts(self.question.live[*place].channel);
            let of_habit = |value: &dyn Fn(&Habit) -> f32| habit.map_or(f32::NAN, value);
            let of_facts = |value: &dyn Fn(&Facts) -> f32| facts.map_or(f32::NAN, value);
            [
                // The viewer.
                habits.viewings,
                habits.channels.len() as f32,
                habits.channels.first().map_or(f32::NAN, |last| last.last_age),
                habits.faded[OVER_HOURS],
                habits.novelty,
                habits.stickiness,
                watched_live.len() as f32,
                // The viewer and the channel.
                habit.map_or(0.0, |habit| habit.viewings),
                of_habit(&|habit| habit.viewings / habits.viewings),
                of_habit(&|habit| habit.faded[OVER_HOURS] / habits.faded[OVER_HOURS]),
                of_habit(&|habit| habit.faded[OVER_DAYS] / habits.faded[OVER_DAYS]),
                of_habit(&|habit| habit.faded[OVER_WEEKS] / habits.faded[OVER_WEEKS]),
                of_habit(&|habit| habit.faded[OVER_DAYS] / watched_live_total),
                of_habit(&|habit| rank(&watched_live, habit.faded[OVER_DAYS])),
                of_habit(&|habit| habit.last_age),
                of_habit(&|habit| habit.second_last_age.unwrap_or(f32::NAN)),
                of_habit(&|habit| habit.first_age),
                of_habit(&|habit| habit.viewings_since),
                own.habit.map_or(f32::NAN, |since| since as f32),
                of_habit(&|habit| offset_in_period(habit.last_age as i64, DAY)),
                of_habit(&|habit| habit.same_time),
                of_habit(&|habit| habit.same_time / habit.viewings),
                of_habit(&|habit| habit.same_weekday),
                of_habit(&|habit| habit.followed_last),
                of_habit(&|habit| habit.same_minute),
                of_habit(&|habit| habit.earlier_in_day / habit.viewings),
                of_habit(&|habit| habit.later_in_day / habit.viewings),
                of_habit(&|habit| habit.quick_returns / habit.viewings),
                of_habit(&|habit| habit.last_age * (habit.viewings - 1.0) / (habit.first_age - habit.last_age)),
                of_habit(&|habit| {
                    habit.faded[OVER_WEEKS] / (1.0 + habit.first_age.min(20.0 * DAY as f32) / DAY as f32)
                }),
                of_habit(&|_| own.audience / watched_audience),
                // The channel now.
                own.audience,
                own.audience / biggest,
                rank(&audiences, own.smoothed_audience),
                of_facts(&|facts| own.audience / (facts.recent_popularity + AUDIENCE_FLOOR / live_count)),
                // The channel in the log.
                of_facts(&|facts| facts.popularity),
                of_facts(&|facts| facts.recent_popularity),
                of_facts(&|facts| facts.recent_popularity / facts.popularity),
                of_facts(&|facts| facts.reach),
                of_facts(&|facts| facts.loyalty),
                of_facts(&|facts| usual_at(facts, now)),
                of_facts(&|facts| usual_at(facts, now - 2 * HOUR)),
                of_facts(&|facts| usual_at(facts, now) * facts.recent_popularity),
                of_facts(&|facts| usual_at(facts, now + 2 * HOUR)),
                of_facts(&|facts| own.audience / (usual_at(facts, now - HOUR / 2) * facts.recent_popularity + 1e-6)),
                // Other viewers.
                own.taste[LASTING],
                own.taste[MOOD],
                own.appeal(),
                rank(&appeals, own.appeal()),
                own.co_watched[LASTING],
                own.co_watched[MOOD],
                (own.co_watched[LASTING] / best_co_watched).min(100.0),
                own.nearest.map_or(0.0, |(_, likeness)| likeness),
                own.follows,
            ]
        };
        places.iter().flat_map(row).map(|value| if value.is_finite() { value } else { UNKNOWN }).collect()
    }
}
