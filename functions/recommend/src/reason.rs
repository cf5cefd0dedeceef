use crate::{Candidates, DAY};

/// Of its usual share of the audience.
const TRENDING: f32 = 5.0;

/// The plainest true thing that speaks for a candidate, in words for the viewer.
pub fn reason(candidates: &Candidates, place: usize) -> String {
    let own = &candidates.signals[place];
    let knowledge = candidates.knowledge;
    if let Some(habit) = candidates.habit(place) {
        return match habit.viewings as u32 {
            _ if habit.same_time >= 2.0 && habit.same_time > habit.viewings / 3.0 => {
                "You often watch it at this time".into()
            }
            ..3 if habit.last_age < 2.0 * DAY as f32 => "You watched it recently".into(),
            1 => "You have watched it before".into(),
            count => format!("You have watched it {count} times"),
        };
    }
    if let Some(facts) = own.nearest.and_then(|(channel, _)| knowledge.facts(channel)) {
        return format!("Watched by viewers of {}", facts.name);
    }
    let live = candidates.signals.len() as f32;
    let facts = knowledge.facts(candidates.question.live[place].channel);
    let usual = facts.map(|facts| facts.recent_popularity);
    match own.audience * live >= 1.0 {
        true if usual.is_some_and(|usual| own.audience > TRENDING * usual) => "Trending now",
        true => "Popular now",
        false if own.taste[0] > 1.0 => "Like the channels that you watch",
        false if usual.is_some_and(|usual| usual * knowledge.channels().len() as f32 >= 1.0) => "Popular lately",
        false => "Something new to try",
    }
    .into()
}
