use braidcast_fec::SCHEMA;
use braidcast_fec::features::{LONGEST_LEAD, features};
use braidcast_fec_codec::limits::HISTORY;
use bytes::Bytes;
use fastrand::Rng;

use super::deeprs::{self, DEEP_RS};
use super::{Channel, SHAPE, Trace};
use crate::chance::log_uniform;
use crate::torch::{Fitting, Tensor};

pub const SHIPPED_WEIGHTS: &[u8] = include_bytes!("../../../../models/fec/weights.pt");

const FUTURE: usize = 128;
const EXAMPLES_PER_STEP: usize = 40;
const MOST_EXAMPLES: usize = 400_000;
const EXAMPLES_PER_CHANNEL: usize = 25;
/// Of the moments after a long calm, which are most and teach little, this share is kept.
const CALM_KEPT: f64 = 0.2;
const LONG_CALM: usize = 300;

/// Calls `example` on the traces and on made-up channels by turns. The channels keep a model general, however few
/// kinds of link the traces show.
fn draw(traces: &[Trace], count: usize, seed: u64, mut example: impl FnMut(&[bool], &mut Rng)) {
    let mut random = Rng::with_seed(seed);
    let ends: Vec<usize> = traces.iter().scan(0, |end, trace| Some(*(*end += trace.lost.len(), end).1)).collect();
    for _ in 0..count.div_ceil(2 * EXAMPLES_PER_CHANNEL) {
        let made_up = Channel::random(&mut random).play(3 * HISTORY, &mut random);
        for _ in 0..EXAMPLES_PER_CHANNEL {
            let packet = random.usize(..ends[ends.len() - 1]);
            example(&traces[ends.partition_point(|end| *end <= packet)].lost, &mut random);
            example(&made_up, &mut random);
        }
    }
}

/// Where a history ends, such that `after` packets follow. The choice sees only the past, so it biases no forecast.
fn moment(trace: &[bool], after: usize, random: &mut Rng) -> Option<usize> {
    let latest = trace.len().checked_sub(after)?;
    loop {
        let end = random.usize(..=latest);
        if trace[end.saturating_sub(LONG_CALM)..end].contains(&true) || random.f64() < CALM_KEPT {
            return Some(end);
        }
    }
}

pub fn fitting(traces: &[Trace], steps: usize, seed: u64, initial: Option<Bytes>) -> Fitting {
    let mut rows = Vec::new();
    let mut future = Vec::new();
    draw(traces, (steps * EXAMPLES_PER_STEP).min(MOST_EXAMPLES), seed, |trace, random| {
        let far = log_uniform(random, 1.0, LONGEST_LEAD as f64) as usize;
        let lead = if random.u8(..4) == 0 { far } else { random.usize(..20) };
        let Some(end) = moment(trace, lead + FUTURE, random) else { return };
        let remembered = match random.u8(..8) {
            0 => log_uniform(random, 1.0, HISTORY as f64) as usize - 1,
            1..4 => random.usize(500..HISTORY),
            _ => HISTORY,
        };
        rows.extend(features(&trace[end.saturating_sub(remembered)..end], lead));
        future.extend(&trace[end + lead..][..FUTURE]);
    });
    let tensors = vec![("features", Tensor::Floats(rows, SCHEMA.width)), ("future", Tensor::Flags(future, FUTURE))];
    Fitting { network: "fec.lstm.Forecaster", schema: &SCHEMA, tensors, steps, seed, initial }
}

pub fn paper_fitting(traces: &[Trace], steps: usize, seed: u64) -> Fitting {
    let mut rows = Vec::new();
    let mut future = Vec::new();
    let lead = SHAPE.gap * SHAPE.block;
    draw(traces, steps * EXAMPLES_PER_STEP, seed, |trace, random| {
        let end = random.usize(DEEP_RS.width..trace.len() - lead - SHAPE.block);
        rows.extend(deeprs::features(&trace[..end]));
        future.extend(&trace[end + lead..][..SHAPE.block]);
    });
    let tensors =
        vec![("features", Tensor::Floats(rows, DEEP_RS.width)), ("future", Tensor::Flags(future, SHAPE.block))];
    Fitting { network: "fec.lstm.DeepRs", schema: &DEEP_RS, tensors, steps, seed, initial: None }
}
