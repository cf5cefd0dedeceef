//! The factor models of the write-up "Twitch Streamer Live Recommendations", as baselines. Each has a row for every
//! viewer, so it cannot serve a viewer whom it has not seen.

use std::array::from_fn;

use braidcast_recommend::ChannelId;
use fastrand::Rng;

use super::factors::{Vector, bpr_gradient, dot, random_vectors, step_along};
use super::{Airtime, Log};

const PASSES: usize = 40;
const MAX_STEPS: usize = 20_000_000;
const LEARNING_RATE: f32 = 0.05;
const WEIGHT_DECAY: f32 = 0.01;

/// How the viewer's previous channel adds to a score.
#[derive(Clone, Copy)]
pub enum Transition {
    /// Plain matrix factorisation (MF).
    Ignored,
    /// Factorised personalised Markov chains (FPMC): the dot product of the two channels' vectors is added.
    Product,
    /// FPMC_ext: the distance between the two channels' vectors is subtracted.
    Distance,
}

impl Transition {
    /// Returns the term to add, and its gradients with respect to `next` and to `previous`.
    fn term(self, next: &Vector, previous: &Vector) -> (f32, Vector, Vector) {
        match self {
            Self::Ignored => (0.0, [0.0; _], [0.0; _]),
            Self::Product => (dot(next, previous), *previous, *next),
            Self::Distance => {
                let difference: Vector = from_fn(|at| next[at] - previous[at]);
                let distance = dot(&difference, &difference).sqrt().max(1e-6);
                (-distance, difference.map(|part| -part / distance), difference.map(|part| part / distance))
            }
        }
    }
}

pub struct Factorised {
    transition: Transition,
    users: Vec<Vector>,
    channels: Vec<Vector>,
    next: Vec<Vector>,
    /// The last vector stands for "no previous channel", at a viewer's first viewing.
    previous: Vec<Vector>,
}

impl Factorised {
    /// Fits by BPR to the rows before `time`. Each negative example is a channel that was live when the row started.
    pub fn fit(log: &Log, time: i64, transition: Transition, seed: u64) -> Self {
        let rows = log.before(time);
        let mut random = Rng::with_seed(seed);
        let count = log.channels.len();
        let users = random_vectors(log.users(), &mut random);
        let channels = random_vectors(count, &mut random);
        let next = random_vectors(count, &mut random);
        let previous = random_vectors(count + 1, &mut random);
        let mut model = Self { transition, users, channels, next, previous };
        let airtime = Airtime::of(rows);
        let steps = (rows.len() * PASSES).min(MAX_STEPS);
        for step in 0..steps {
            let row = rows[random.usize(..rows.len())];
            let rate = LEARNING_RATE * (1.0 - step as f32 / steps as f32);
            let previous = model.previous_channel(log, row.user, row.start);
            let negative = airtime.any_channel(row.start, &mut random);
            let score = |channel| model.score_after(row.user, previous, channel);
            let step_size = rate * bpr_gradient(score(row.channel) - score(negative));
            for (channel, step_size) in [(row.channel as usize, step_size), (negative as usize, -step_size)] {
                let user = model.users[row.user as usize];
                let channel_vector = model.channels[channel];
                let (_, next_gradient, previous_gradient) =
                    transition.term(&model.next[channel], &model.previous[previous]);
                step_along(&mut model.users[row.user as usize], &channel_vector, step_size, rate * WEIGHT_DECAY);
                step_along(&mut model.channels[channel], &user, step_size, rate * WEIGHT_DECAY);
                step_along(&mut model.next[channel], &next_gradient, step_size, rate * WEIGHT_DECAY);
                step_along(&mut model.previous[previous], &previous_gradient, step_size, rate * WEIGHT_DECAY);
            }
        }
        model
    }

    /// Returns the index in `previous` of the channel that `user` watched last before `time`.
    pub fn previous_channel(&self, log: &Log, user: u32, time: i64) -> usize {
        log.history(user, time).last().map_or(self.previous.len() - 1, |viewing| viewing.channel as usize)
    }

    pub fn score_after(&self, user: u32, previous: usize, channel: ChannelId) -> f32 {
        let (transition, ..) = self.transition.term(&self.next[channel as usize], &self.previous[previous]);
        dot(&self.users[user as usize], &self.channels[channel as usize]) + transition
    }
}
