//! The first stage: it picks the few live channels that are worth ranking.
//!
//! A channel's *place* is its index in the question's list of live channels.

use anyhow::Result;
use foldhash::HashMap;

use crate::habits::{Habit, Habits, LASTING, MOOD, OVER_WEEKS};
use crate::{ChannelId, Knowledge, Question};

/// The candidates to take from the channels that the viewer has watched.
const FROM_HISTORY: usize = 60;
/// The candidates to take from the other channels, in each of three rankings: audience, appeal and co-watching.
const FROM_EACH_OTHER_SOURCE: usize = 40;
/// Co-watching looks at this many of the viewer's latest channels.
const SEEDS: usize = 100;
/// This share of the audience is spread evenly over the live channels, so that none has a share of zero.
pub(crate) const AUDIENCE_FLOOR: f32 = 0.05;

/// What the first stage knows about one live channel.
#[derive(Default, Clone, Copy)]
pub(crate) struct Signals {
    /// The channel's index in the viewer's habits, if the viewer has watched it.
    pub habit: Option<usize>,
    /// The channel's share of everyone who is watching now, or NaN if that is unknown.
    pub audience: f32,
    /// `audience` plus the channel's usual share, which makes it steadier.
    pub smoothed_audience: f32,
    /// The factor model's scores, indexed by `LASTING` and `MOOD`. They are NaN if the model cannot say.
    pub taste: [f32; 2],
    /// How much of its audience the channel shares with the viewer's channels, indexed by `LASTING` and `MOOD`.
    pub co_watched: [f32; 2],
    /// The chance that viewers watch it straight after the channels that this viewer watched lately.
    pub follows: f32,
    /// The viewer's channel that is most like this one, and how alike they are.
    pub nearest: Option<(ChannelId, f32)>,
}

impl Signals {
    /// Combines the channel's audience with the viewer's taste, on a log scale. Both are needed, because the factor
    /// model says only how much more this viewer likes the channel than other viewers do.
    pub fn appeal(&self) -> f32 {
        let lasting = self.taste[LASTING];
        let taste = if lasting.is_nan() { 0.0 } else { (2.0 * lasting + self.taste[MOOD]) / 3.0 };
        self.smoothed_audience.ln() + taste
    }
}

pub struct Candidates<'a> {
    /// The candidates' indices in the question's live channels, in ascending order.
    pub places: Vec<usize>,
    pub(crate) question: Question<'a>,
    pub(crate) knowledge: &'a Knowledge,
    pub(crate) habits: Habits,
    /// One entry for every live channel, whether it is a candidate or not.
    pub(crate) signals: Vec<Signals>,
}

impl<'a> Candidates<'a> {
    /// Picks candidates among the places that `allowed` accepts. It picks at least `wanted`, if there are that many.
    pub fn gather(
        knowledge: &'a Knowledge,
        question: Question<'a>,
        wanted: usize,
        allowed: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let habits = Habits::of(&question);
        let signals = signals(knowledge, &question, &habits)?;
        let (known, new): (Vec<_>, Vec<_>) =
            (0..signals.len()).filter(|place| allowed(*place)).partition(|place| signals[*place].habit.is_some());
        // Returns the `count` places with the highest scores, in no order. A score of NaN rules a place out.
        let best = |among: &[usize], count: usize, score: &dyn Fn(&Signals) -> f32| {
            let mut scored: Vec<_> = among.iter().map(|place| (score(&signals[*place]), *place)).collect();
            scored.retain(|(score, _)| !score.is_nan());
            if count < scored.len() {
                scored.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            }
            scored.into_iter().take(count).map(|(_, place)| place)
        };
        let by_viewings = |live: &Signals| live.habit.map_or(0.0, |at| habits.channels[at].faded[OVER_WEEKS]);
        let by_co_watching = |live: &Signals| if live.nearest.is_some() { live.co_watched[LASTING] } else { f32::NAN };
        let mut places = Vec::new();
        places.extend(best(&known, FROM_HISTORY.max(wanted), &by_viewings));
        places.extend(best(&new, FROM_EACH_OTHER_SOURCE.max(wanted), &|live| live.smoothed_audience));
        places.extend(best(&new, FROM_EACH_OTHER_SOURCE, &Signals::appeal));
        places.extend(best(&new, FROM_EACH_OTHER_SOURCE, &by_co_watching));
        places.sort_unstable();
        places.dedup();
        Ok(Self { places, question, knowledge, habits, signals })
    }

    pub fn is_repeat(&self, place: usize) -> bool {
        self.signals[place].habit.is_some()
    }

    pub(crate) fn habit(&self, place: usize) -> Option<&Habit> {
        self.signals[place].habit.map(|at| &self.habits.channels[at])
    }
}

fn signals(knowledge: &Knowledge, question: &Question, habits: &Habits) -> Result<Vec<Signals>> {
    let ids: Vec<ChannelId> = question.live.iter().map(|live| live.channel).collect();
    let watched: Vec<_> = habits.channels.iter().map(|habit| (habit.channel, habit.weights())).collect();
    let all_viewers = question.live.iter().filter_map(|live| live.viewers).sum::<f32>().max(1.0);
    let mut signals = Vec::with_capacity(ids.len());
    for (live, taste) in question.live.iter().zip(knowledge.tastes(&watched, &ids)?) {
        let audience = live.viewers.map_or(f32::NAN, |viewers| viewers / all_viewers);
        let usual = knowledge.facts(live.channel).map_or(0.0, |facts| facts.recent_popularity);
        let smoothed_audience = audience.max(0.0) + usual + AUDIENCE_FLOOR / ids.len() as f32;
        signals.push(Signals { audience, smoothed_audience, taste, ..Signals::default() });
    }
    let places: HashMap<ChannelId, usize> = ids.iter().copied().zip(0..).collect();

    let totals =
        [LASTING, MOOD].map(|which| watched.iter().take(SEEDS).map(|(_, weights)| weights[which]).sum::<f32>());
    for (nth, (channel, weights)) in watched.into_iter().enumerate() {
        if let Some(&place) = places.get(&channel) {
            signals[place].habit = Some(nth);
        }
        if nth >= SEEDS {
            continue;
        }
        let Some(facts) = knowledge.facts(channel) else { continue };
        let shares = [LASTING, MOOD].map(|which| weights[which] / totals[which]);
        let if_live = |(other, strength): &(ChannelId, f32)| Some((*places.get(other)?, *strength));
        for (place, likeness) in facts.co_watched.iter().filter_map(if_live) {
            let live = &mut signals[place];
            live.co_watched[LASTING] += shares[LASTING] * likeness;
            live.co_watched[MOOD] += shares[MOOD] * likeness;
            live.nearest = live.nearest.filter(|(_, best)| *best >= likeness).or(Some((channel, likeness)));
        }
        for (place, chance) in facts.followed_by.iter().filter_map(if_live) {
            signals[place].follows += shares[MOOD] * chance;
        }
    }
    Ok(signals)
}
