//! Fits the factor model that is served. As in FISM (factored item similarity models), a viewer is the mean of the
//! vectors of their other channels. So the model needs no row for each viewer.

use std::array::from_fn;

use braidcast_recommend::{Catalogue, ChannelId, Viewing};
use fastrand::Rng;

use super::Airtime;

pub const DIMENSIONS: usize = 32;
pub type Vector = [f32; DIMENSIONS];

const PASSES: usize = 30;
const MAX_STEPS: usize = 6_000_000;
const CONTEXT_CHANNELS: usize = 8;
const NEGATIVES: usize = 4;
const LEARNING_RATE: f32 = 0.06;
const WEIGHT_DECAY: f32 = 0.03;

pub fn random_vectors(count: usize, random: &mut Rng) -> Vec<Vector> {
    (0..count).map(|_| from_fn(|_| (random.f32() - 0.5) * 0.2)).collect()
}

pub fn dot(a: &Vector, b: &Vector) -> f32 {
    // Eight partial sums let the compiler use SIMD. It is not allowed to reorder one long sum.
    let lanes: [f32; 8] = from_fn(|lane| (0..DIMENSIONS / 8).map(|part| a[8 * part + lane] * b[8 * part + lane]).sum());
    lanes.iter().sum()
}

/// Moves `vector` along `direction` by `step`, and shrinks it towards zero by the share `shrink`.
pub fn step_along(vector: &mut Vector, direction: &Vector, step: f32, shrink: f32) {
    *vector = from_fn(|at| vector[at] * (1.0 - shrink) + step * direction[at]);
}

/// The size of the gradient in Bayesian personalised ranking (BPR), when the chosen channel scores `margin` more than a
/// negative example.
pub fn bpr_gradient(margin: f32) -> f32 {
    1.0 / (1.0 + margin.exp())
}

/// Fits the model, and returns it as ONNX. Negative examples are what other viewers chose at the same moment. So the
/// model learns taste, and leaves popularity to the ranker.
pub fn factors(catalogue: &Catalogue, first_viewings: &[Vec<Viewing>], airtime: &Airtime, seed: u64) -> Vec<u8> {
    let row = |channel: ChannelId| Some(catalogue.0[channel as usize].row? as usize);
    let modelled = |channels: &Vec<Viewing>| {
        channels.iter().filter_map(|first| Some((row(first.channel)?, airtime.viewings_around(first.start)))).collect()
    };
    let viewers: Vec<Vec<_>> =
        first_viewings.iter().map(modelled).filter(|channels: &Vec<_>| channels.len() > 1).collect();
    let examples: Vec<_> =
        viewers.iter().flat_map(|channels| (0..channels.len()).map(move |nth| (channels, nth))).collect();
    let mut random = Rng::with_seed(seed);
    let rows = catalogue.0.iter().filter(|facts| facts.row.is_some()).count().max(1);
    let mut contexts = random_vectors(rows, &mut random);
    let mut targets = random_vectors(rows, &mut random);

    let steps = (examples.len() * PASSES).min(MAX_STEPS);
    for step in 0..steps {
        let (channels, nth) = examples[random.usize(..examples.len())];
        let rate = LEARNING_RATE * (1.0 - step as f32 / steps as f32);
        let (chosen, concurrent) = channels[nth];
        let context: [usize; CONTEXT_CHANNELS] =
            from_fn(|_| channels[(nth + random.usize(1..channels.len())) % channels.len()].0);
        let mut viewer = [0.0; DIMENSIONS];
        let mut viewer_gradient = [0.0; DIMENSIONS];
        for row in context {
            step_along(&mut viewer, &contexts[row], 1.0 / CONTEXT_CHANNELS as f32, 0.0);
        }
        for _ in 0..NEGATIVES {
            let Some(negative) = random.choice(concurrent).and_then(|viewing| row(viewing.channel)) else { continue };
            let difference: Vector = from_fn(|at| targets[chosen][at] - targets[negative][at]);
            let gradient = bpr_gradient(dot(&viewer, &difference));
            step_along(&mut viewer_gradient, &difference, gradient, 0.0);
            step_along(&mut targets[chosen], &viewer, rate * gradient, rate * WEIGHT_DECAY);
            step_along(&mut targets[negative], &viewer, -rate * gradient, rate * WEIGHT_DECAY);
        }
        for row in context {
            step_along(&mut contexts[row], &viewer_gradient, rate / 2.0, rate * WEIGHT_DECAY);
        }
    }
    crate::onnx::factor_model(contexts.as_flattened(), targets.as_flattened(), DIMENSIONS)
}
