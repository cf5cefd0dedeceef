//! The experiment of the DeepRS paper, in which parity is never lost.

use anyhow::Result;
use braidcast_fec::Plan;
use braidcast_models::Model;

use super::lossy_parity::{Block, Outcome, blocks, curve_point, plans, prices};
use super::{Curve, SHAPE, Trace, deeprs};

pub struct PaperResult {
    /// The overhead that DeepRS spends. The other methods are measured at the same overhead.
    pub redundancy: f64,
    /// The recovery of fixed Reed-Solomon, of DeepRS and of our model.
    pub recovery: [f64; 3],
    /// The share of blocks whose number of losses is predicted exactly: by always saying 0, by DeepRS and by our model.
    pub exact: [f64; 3],
}

pub fn paper_experiment(model: &Model, traces: &[Trace]) -> Result<PaperResult> {
    let blocks = blocks(traces)?;
    let point_for = |parity_counts: &[usize]| {
        let outcome = |(block, &parity_sent): (&Block, &usize)| Outcome {
            parity_sent,
            recovered: if parity_sent >= block.lost { block.lost } else { 0 },
        };
        curve_point(&blocks, blocks.iter().zip(parity_counts).map(outcome))
    };
    let exact = |counts: &[usize]| {
        blocks.iter().zip(counts).filter(|(block, count)| block.lost == **count).count() as f64 / blocks.len() as f64
    };
    let plans = plans(model, &blocks)?;
    // For each block, this picks the count with the greatest `gain`.
    let best_counts = |gain: &dyn Fn(&Plan, usize) -> f32| -> Vec<usize> {
        let best = |plan| (0..=SHAPE.block).max_by(|a, b| gain(plan, *a).total_cmp(&gain(plan, *b))).unwrap_or(0);
        plans.iter().map(best).collect()
    };
    let expected_recovered =
        |plan: &Plan, count: usize| (1..=count).map(|lost| lost as f32 * plan.losses[lost]).sum::<f32>();
    let counts_at = |price: f32| best_counts(&|plan, count| expected_recovered(plan, count) - price * count as f32);
    let ours = Curve::new(prices().map(|price| point_for(&counts_at(price))));
    let fixed = Curve::new((1..=SHAPE.block).map(|count| point_for(&vec![count; blocks.len()])));

    let deep_rs_counts = deeprs::expected_losses(blocks.iter().map(|block| block.history))?;
    let deep_rs_counts: Vec<usize> = deep_rs_counts.into_iter().map(|lost| lost.round() as usize).collect();
    let (redundancy, recovery) = point_for(&deep_rs_counts);
    let likeliest_counts = best_counts(&|plan, count| plan.losses[count]);
    Ok(PaperResult {
        redundancy,
        recovery: [fixed.at(redundancy), recovery, ours.at(redundancy)],
        exact: [exact(&vec![0; blocks.len()]), exact(&deep_rs_counts), exact(&likeliest_counts)],
    })
}
