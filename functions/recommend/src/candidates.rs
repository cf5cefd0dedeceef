//! The first stage: of all that is live, the few that are worth ranking.

use anyhow::Result;
use foldhash::HashMap;

use crate::habits::{Habit, Habits};
use crate::{ChannelId, Knowledge, Question};

const FROM_HISTORY: usize = 60;
const FROM_EACH_OTHER_SOURCE: usize = 40;
/// Co-watching starts from this many of the latest channels.
const SEEDS: usize = 100;

/// What the sources say of one live channel.
#[derive(Default, Clone, Copy)]
pub(crate) struct Signals {
    /// Its place among the viewer's habits.
    pub habit: Option<usize>,
    /// Its share of all who are watching, or NaN.
    pub audience: f32,
    /// The same, steadied by its usual share.
    pub draw: f32,
    /// Each for the viewer's lasting taste, and for their present mood.
    pub taste: [f32; 2],
    pub co_watched: [f32; 2],
    pub follows: f32,
    /// The viewer's channel that is most like it, and how much.
    pub nearest: Option<(ChannelId, f32)>,
}

impl Signals {
    /// The factor model scores how much likelier than others this viewer is to choose it.
    pub fn appeal(&self) -> f32 {
        self.draw.ln() + if self.taste[0].is_nan() { 0.0 } else { (2.0 * self.taste[0] + self.taste[1]) / 3.0 }
    }
}

pub struct Candidates<'a> {
    /// Their places in the question's live channels.
    pub places: Vec<usize>,
    pub(crate) question: Question<'a>,
    pub(crate) knowledge: &'a Knowledge,
    pub(crate) habits: Habits,
    /// For every live channel.
    pub(crate) signals: Vec<Signals>,
}

impl<'a> Candidates<'a> {
    /// At least `wanted` of the places that `allowed` admits, if there are so many.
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
        let best = |among: &[usize], count: usize, score: &dyn Fn(&Signals) -> f32| {
            let mut scored: Vec<_> = among.iter().map(|place| (score(&signals[*place]), *place)).collect();
            scored.retain(|(score, _)| !score.is_nan());
            if count < scored.len() {
                scored.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            }
            scored.into_iter().take(count).map(|(_, place)| place)
        };
        let mut places: Vec<usize> =
            best(&known, FROM_HISTORY.max(wanted), &|own| own.habit.map_or(0.0, |at| habits.channels[at].faded[2]))
                .chain(best(&new, FROM_EACH_OTHER_SOURCE.max(wanted), &|own| own.draw))
                .chain(best(&new, FROM_EACH_OTHER_SOURCE, &Signals::appeal))
                .chain(best(&new, FROM_EACH_OTHER_SOURCE, &|own| own.nearest.map_or(f32::NAN, |_| own.co_watched[0])))
                .collect();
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
    let each = question.live.iter().zip(knowledge.tastes(&watched, &ids)?).map(|(live, taste)| {
        let audience = live.viewers.map_or(f32::NAN, |viewers| viewers / all_viewers);
        let usual = knowledge.facts(live.channel).map_or(0.0, |facts| facts.recent_popularity);
        Signals { audience, draw: audience.max(0.0) + usual + 0.05 / ids.len() as f32, taste, ..Signals::default() }
    });
    let (mut signals, places): (Vec<_>, HashMap<_, _>) = (each.collect(), ids.iter().copied().zip(0usize..).collect());

    let totals = [0, 1].map(|which| watched.iter().take(SEEDS).map(|(_, weights)| weights[which]).sum::<f32>());
    for (nth, (channel, weights)) in watched.into_iter().enumerate() {
        places.get(&channel).into_iter().for_each(|place| signals[*place].habit = Some(nth));
        let Some(facts) = knowledge.facts(channel).filter(|_| nth < SEEDS) else { continue };
        let shares = [0, 1].map(|which| weights[which] / totals[which]);
        let live = |(other, strength): &(ChannelId, f32)| Some((*places.get(other)?, *strength));
        for (place, likeness) in facts.co_watched.iter().filter_map(live) {
            let own = &mut signals[place];
            own.co_watched = [0, 1].map(|which| own.co_watched[which] + shares[which] * likeness);
            own.nearest = own.nearest.filter(|(_, best)| *best >= likeness).or(Some((channel, likeness)));
        }
        facts
            .followed_by
            .iter()
            .filter_map(live)
            .for_each(|(place, chance)| signals[place].follows += shares[1] * chance);
    }
    Ok(signals)
}
