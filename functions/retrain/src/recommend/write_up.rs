//! The factor models of "Twitch Streamer Live Recommendations", as baselines. Each has a row for every viewer, so it
//! can say nothing of one whom it has not seen.

use std::array::from_fn;

use braidcast_recommend::ChannelId;
use fastrand::Rng;

use super::factors::{Vector, dot, nudge, random_vectors, surprise};
use super::{Airtime, Log};

const PASSES: usize = 40;
const MOST_STEPS: usize = 20_000_000;
const RATE: f32 = 0.05;
const DECAY: f32 = 0.01;

/// What the previous channel adds to a score.
#[derive(Clone, Copy)]
pub enum Transition {
    Nothing,
    Product,
    Distance,
}

impl Transition {
    /// The term, and its gradients by the next channel's vector and by the previous one's.
    fn term(self, next: &Vector, previous: &Vector) -> (f32, Vector, Vector) {
        match self {
            Self::Nothing => (0.0, [0.0; _], [0.0; _]),
            Self::Product => (dot(next, previous), *previous, *next),
            Self::Distance => {
                let apart: Vector = from_fn(|at| next[at] - previous[at]);
                let distance = dot(&apart, &apart).sqrt().max(1e-6);
                (-distance, apart.map(|part| -part / distance), apart.map(|part| part / distance))
            }
        }
    }
}

pub struct Factorised {
    transition: Transition,
    users: Vec<Vector>,
    channels: Vec<Vector>,
    next: Vec<Vector>,
    /// The last stands for no channel, before a viewer's first.
    previous: Vec<Vector>,
}

impl Factorised {
    /// By BPR on the rows before `time`, against channels that were live at each row's moment.
    pub fn fit(log: &Log, time: i64, transition: Transition, seed: u64) -> Self {
        let rows = log.before(time);
        let mut random = Rng::with_seed(seed);
        let count = log.channels.len();
        let [users, channels, next, previous] =
            [log.users(), count, count, count + 1].map(|rows| random_vectors(rows, &mut random));
        let mut model = Self { transition, users, channels, next, previous };
        let airtime = Airtime::of(rows);
        let steps = (rows.len() * PASSES).min(MOST_STEPS);
        for step in 0..steps {
            let row = rows[random.usize(..rows.len())];
            let rate = RATE * (1.0 - step as f32 / steps as f32);
            let last = model.last(log, row.user, row.start);
            let other = airtime.any_channel(row.start, &mut random);
            let push = rate
                * surprise(model.score_after(row.user, last, row.channel) - model.score_after(row.user, last, other));
            for (channel, push) in [(row.channel as usize, push), (other as usize, -push)] {
                let user = model.users[row.user as usize];
                let own = model.channels[channel];
                let (_, by_next, by_previous) = transition.term(&model.next[channel], &model.previous[last]);
                nudge(&mut model.users[row.user as usize], &own, push, rate * DECAY);
                nudge(&mut model.channels[channel], &user, push, rate * DECAY);
                nudge(&mut model.next[channel], &by_next, push, rate * DECAY);
                nudge(&mut model.previous[last], &by_previous, push, rate * DECAY);
            }
        }
        model
    }

    pub fn last(&self, log: &Log, user: u32, time: i64) -> usize {
        log.history(user, time).last().map_or(self.previous.len() - 1, |viewing| viewing.channel as usize)
    }

    pub fn score_after(&self, user: u32, last: usize, channel: ChannelId) -> f32 {
        let (transition, ..) = self.transition.term(&self.next[channel as usize], &self.previous[last]);
        dot(&self.users[user as usize], &self.channels[channel as usize]) + transition
    }
}
