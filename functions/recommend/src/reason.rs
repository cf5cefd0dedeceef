//! Explains a recommendation to the viewer.

use crate::habits::LASTING;
use crate::{Candidates, DAY};

/// A channel is trending if its share of the audience is over this many times its usual share.
const TRENDING: f32 = 5.0;

/// Returns the simplest true reason to watch a candidate, in words meant for the viewer.
pub fn reason(candidates: &Candidates, place: usize) -> String {
    let signals = &candidates.signals[place];
    let knowledge = candidates.knowledge;
    if let Some(habit) = candidates.habit(place) {
        if habit.same_time >= 2.0 && habit.same_time > habit.viewings / 3.0 {
            return "You often watch it at this time".into();
        }
        return match habit.viewings as u32 {
            ..3 if habit.last_age < 2.0 * DAY as f32 => "You watched it recently".into(),
            1 => "You have watched it before".into(),
            count => format!("You have watched it {count} times"),
        };
    }
    if let Some(facts) = signals.nearest.and_then(|(channel, _)| knowledge.facts(channel)) {
        return format!("Watched by viewers of {}", facts.name);
    }
    let live = candidates.signals.len() as f32;
    let facts = knowledge.facts(candidates.question.live[place].channel);
    let usual = facts.map(|facts| facts.recent_popularity);
    // A channel is popular if its share is at least the average.
    let is_popular_now = signals.audience * live >= 1.0;
    let is_popular_lately = usual.is_some_and(|usual| usual * knowledge.channels().len() as f32 >= 1.0);
    let is_trending = usual.is_some_and(|usual| signals.audience > TRENDING * usual);
    let reason = if is_popular_now && is_trending {
        "Trending now"
    } else if is_popular_now {
        "Popular now"
    } else if signals.taste[LASTING] > 1.0 {
        "Like the channels that you watch"
    } else if is_popular_lately {
        "Popular lately"
    } else {
        "Something new to try"
    };
    reason.into()
}
