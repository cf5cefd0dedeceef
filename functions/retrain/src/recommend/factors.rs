//! The factor model that serves. A viewer is the mean of their other channels, as in FISM, so it needs no row for them.

use std::array::from_fn;

use braidcast_recommend::{Catalogue, ChannelId, Viewing};
use fastrand::Rng;

use super::Airtime;

pub const DIMENSIONS: usize = 32;
pub type Vector = [f32; DIMENSIONS];

const PASSES: usize = 30;
const MOST_STEPS: usize = 6_000_000;
const CONTEXT: usize = 8;
const NEGATIVES: usize = 4;
const RATE: f32 = 0.06;
const DECAY: f32 = 0.03;

pub fn random_vectors(count: usize, random: &mut Rng) -> Vec<Vector> {
    (0..count).map(|_| from_fn(|_| (random.f32() - 0.5) * 0.2)).collect()
}

pub fn dot(a: &Vector, b: &Vector) -> f32 {
    // In eight lanes, because the compiler may not reorder one long sum.
    let lanes: [f32; 8] = from_fn(|lane| (0..DIMENSIONS / 8).map(|part| a[8 * part + lane] * b[8 * part + lane]).sum());
    lanes.iter().sum()
}

/// One step along `direction`, and towards zero.
pub fn nudge(vector: &mut Vector, direction: &Vector, step: f32, shrink: f32) {
    *vector = from_fn(|at| vector[at] * (1.0 - shrink) + step * direction[at]);
}

/// Bayesian personalised ranking's gradient, for a chosen channel that scores `margin` above another.
pub fn surprise(margin: f32) -> f32 {
    1.0 / (1.0 + margin.exp())
}

/// As ONNX. Negatives are what others chose at that moment, so it learns taste and leaves popularity to the ranker.
pub fn factors(catalogue: &Catalogue, firsts: &[Vec<Viewing>], airtime: &Airtime, seed: u64) -> Vec<u8> {
    let row = |channel: ChannelId| Some(catalogue.0[channel as usize].row? as usize);
    let modelled = |channels: &Vec<Viewing>| {
        channels.iter().filter_map(|first| Some((row(first.channel)?, airtime.around(first.start)))).collect()
    };
    let viewers: Vec<Vec<_>> = firsts.iter().map(modelled).filter(|own: &Vec<_>| own.len() > 1).collect();
    let pairs: Vec<_> = viewers.iter().flat_map(|own| (0..own.len()).map(move |nth| (own, nth))).collect();
    let mut random = Rng::with_seed(seed);
    let rows = catalogue.0.iter().filter(|facts| facts.row.is_some()).count().max(1);
    let mut contexts = random_vectors(rows, &mut random);
    let mut targets = random_vectors(rows, &mut random);

    let steps = (pairs.len() * PASSES).min(MOST_STEPS);
    for step in 0..steps {
        let (own, nth) = pairs[random.usize(..pairs.len())];
        let rate = RATE * (1.0 - step as f32 / steps as f32);
        let (chosen, others_chose) = own[nth];
        let context: [usize; CONTEXT] = from_fn(|_| own[(nth + random.usize(1..own.len())) % own.len()].0);
        let mut viewer = [0.0; DIMENSIONS];
        let mut pull = [0.0; DIMENSIONS];
        context.iter().for_each(|row| nudge(&mut viewer, &contexts[*row], 1.0 / CONTEXT as f32, 0.0));
        for _ in 0..NEGATIVES {
            let Some(other) = random.choice(others_chose).and_then(|viewing| row(viewing.channel)) else { continue };
            let apart: Vector = from_fn(|at| targets[chosen][at] - targets[other][at]);
            let surprise = surprise(dot(&viewer, &apart));
            nudge(&mut pull, &apart, surprise, 0.0);
            nudge(&mut targets[chosen], &viewer, rate * surprise, rate * DECAY);
            nudge(&mut targets[other], &viewer, -rate * surprise, rate * DECAY);
        }
        context.iter().for_each(|row| nudge(&mut contexts[*row], &pull, rate / 2.0, rate * DECAY));
    }
    crate::onnx::factor_model(contexts.as_flattened(), targets.as_flattened(), DIMENSIONS)
}
