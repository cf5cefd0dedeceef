//! The paper's experiment, in which parity is never lost.

use anyhow::Result;
use braidcast_fec::Plan;
use braidcast_models::Model;

use super::lossy_parity::{blocks, plans, point, prices};
use super::{Curve, SHAPE, Trace, deeprs};

pub struct PaperResult {
    /// What DeepRS spends. The others are held to the same.
    pub redundancy: f64,
    /// Of fixed Reed-Solomon, DeepRS and our model.
    pub recovery: [f64; 3],
    /// The share of blocks whose losses are counted exactly by "never any loss", DeepRS and our model.
    pub exact: [f64; 3],
}

pub fn paper_experiment(model: &Model, traces: &[Trace]) -> Result<PaperResult> {
    let blocks = blocks(traces)?;
    let sending = |counts: &[usize]| {
        let recovered = |lost: usize, count: usize| if count >= lost { lost } else { 0 };
        point(&blocks, blocks.iter().zip(counts).map(|(block, count)| (*count, recovered(block.lost, *count))))
    };
    let exact = |counts: &[usize]| {
        blocks.iter().zip(counts).filter(|(block, count)| block.lost == **count).count() as f64 / blocks.len() as f64
    };
    let plans = plans(model, &blocks)?;
    let best = |gain: &dyn Fn(&Plan, usize) -> f32| -> Vec<usize> {
        let best = |plan| (0..=SHAPE.block).max_by(|a, b| gain(plan, *a).total_cmp(&gain(plan, *b))).unwrap_or(0);
        plans.iter().map(best).collect()
    };
    let recovers = |plan: &Plan, count: usize| (1..=count).map(|lost| lost as f32 * plan.losses[lost]).sum::<f32>();
    let ours =
        Curve::new(prices().map(|price| sending(&best(&|plan, count| recovers(plan, count) - price * count as f32))));
    let fixed = Curve::new((1..=SHAPE.block).map(|count| sending(&vec![count; blocks.len()])));

    let counted = deeprs::expected_losses(blocks.iter().map(|block| block.history))?;
    let counted: Vec<usize> = counted.into_iter().map(|lost| lost.round() as usize).collect();
    let (redundancy, recovery) = sending(&counted);
    Ok(PaperResult {
        redundancy,
        recovery: [fixed.at(redundancy), recovery, ours.at(redundancy)],
        exact: [exact(&vec![0; blocks.len()]), exact(&counted), exact(&best(&|plan, count| plan.losses[count]))],
    })
}
