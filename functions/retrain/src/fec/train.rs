//! Draws training examples for the loss model and for DeepRS, and packs them as tensors.

use braidcast_fec::SCHEMA;
use braidcast_fec::features::{LONGEST_LEAD, features};
use braidcast_fec_codec::limits::HISTORY;
use bytes::Bytes;
use fastrand::Rng;

use super::deeprs::{self, DEEP_RS};
use super::{Channel, SHAPE, Trace};
use crate::distributions::log_uniform;
use crate::torch::{Fitting, Tensor};

pub const SHIPPED_WEIGHTS: &[u8] = include_bytes!("../../../../models/fec/weights.pt");

/// The packets that one example forecasts. It must equal `HORIZON` in `models/fec/lstm.py`.
const FUTURE_PACKETS: usize = 128;
const EXAMPLES_PER_STEP: usize = 40;
const MAX_EXAMPLES: usize = 400_000;
const EXAMPLES_PER_CHANNEL: usize = 25;
/// Most examples would follow a long run without loss, and those teach little. So only this share of them is kept.
const CALM_KEPT_SHARE: f64 = 0.2;
const LONG_CALM_PACKETS: usize = 300;

/// Calls `example` alternately with one of the traces and with a simulated one. The simulated channels keep a model
/// general, even if the traces show few kinds of link.
fn draw_examples(traces: &[Trace], count: usize, seed: u64, mut example: impl FnMut(&[bool], &mut Rng)) {
    let mut random = Rng::with_seed(seed);
    // A trace is drawn in proportion to its length, by drawing one packet from all the traces laid end to end.
    let mut ends = Vec::new();
    let mut all_packets = 0;
    for trace in traces {
        all_packets += trace.lost.len();
        ends.push(all_packets);
    }
    for _ in 0..count.div_ceil(2 * EXAMPLES_PER_CHANNEL) {
        let simulated = Channel::random(&mut random).play(3 * HISTORY, &mut random);
        for _ in 0..EXAMPLES_PER_CHANNEL {
            let packet = random.usize(..all_packets);
            example(&traces[ends.partition_point(|end| *end <= packet)].lost, &mut random);
            example(&simulated, &mut random);
        }
    }
}

/// Draws the end of a history, leaving at least `after` packets after it. The draw looks only at earlier packets, so it
/// does not bias the forecast.
fn draw_history_end(trace: &[bool], after: usize, random: &mut Rng) -> Option<usize> {
    let latest = trace.len().checked_sub(after)?;
    loop {
        let end = random.usize(..=latest);
        if trace[end.saturating_sub(LONG_CALM_PACKETS)..end].contains(&true) || random.f64() < CALM_KEPT_SHARE {
            return Some(end);
        }
    }
}

/// Prepares the fitting of our model. `initial` holds the weights to start from.
pub fn fitting(traces: &[Trace], steps: usize, seed: u64, initial: Option<Bytes>) -> Fitting {
    let mut rows = Vec::new();
    let mut future = Vec::new();
    draw_examples(traces, (steps * EXAMPLES_PER_STEP).min(MAX_EXAMPLES), seed, |trace, random| {
        // Most senders get their feedback quickly, but a quarter of the examples cover slow feedback.
        let long_lead = log_uniform(random, 1.0, LONGEST_LEAD as f64) as usize;
        let lead = if random.u8(..4) == 0 { long_lead } else { random.usize(..20) };
        let Some(end) = draw_history_end(trace, lead + FUTURE_PACKETS, random) else { return };
        // A sender that has only just started has a short history.
        let remembered = match random.u8(..8) {
            0 => log_uniform(random, 1.0, HISTORY as f64) as usize - 1,
            1..4 => random.usize(500..HISTORY),
            _ => HISTORY,
        };
        rows.extend(features(&trace[end.saturating_sub(remembered)..end], lead));
        future.extend(&trace[end + lead..][..FUTURE_PACKETS]);
    });
    let tensors =
        vec![("features", Tensor::Floats(rows, SCHEMA.width)), ("future", Tensor::Flags(future, FUTURE_PACKETS))];
    Fitting { network: "fec.lstm.Forecaster", schema: &SCHEMA, tensors, steps, seed, initial }
}

/// Prepares the fitting of the DeepRS baseline.
pub fn paper_fitting(traces: &[Trace], steps: usize, seed: u64) -> Fitting {
    let mut rows = Vec::new();
    let mut future = Vec::new();
    let lead = SHAPE.gap * SHAPE.block;
    draw_examples(traces, steps * EXAMPLES_PER_STEP, seed, |trace, random| {
        let end = random.usize(DEEP_RS.width..trace.len() - lead - SHAPE.block);
        rows.extend(deeprs::features(&trace[..end]));
        future.extend(&trace[end + lead..][..SHAPE.block]);
    });
    let tensors =
        vec![("features", Tensor::Floats(rows, DEEP_RS.width)), ("future", Tensor::Flags(future, SHAPE.block))];
    Fitting { network: "fec.lstm.DeepRs", schema: &DEEP_RS, tensors, steps, seed, initial: None }
}
