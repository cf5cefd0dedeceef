//! Measures recovery when parity can be lost too. A parity packet is lost if the trace shows a loss at the moment when
//! it is sent.

use std::ops::AddAssign;

use anyhow::{Result, ensure};
use braidcast_fec::{Outlook, Plan, plan};
use braidcast_fec_codec::limits::HISTORY;
use braidcast_fec_codec::{Budget, Policy, Shape, Situation};
use braidcast_models::Model;

use super::curve::geometric;
use super::{Curve, DEEP_RS, Trace, deeprs};

/// The block size and gap come from the DeepRS paper. At 10 ms per packet, a block and its deadline take 200 ms.
pub const SHAPE: Shape = Shape { block: 6, gap: 1, deadline: 14 };
/// The overheads at which methods are compared.
pub const OVERHEADS: [f64; 2] = [0.1, 0.2];
/// The packets between the end of a history and the block that is planned from it.
pub(super) const LEAD: usize = SHAPE.gap * SHAPE.block;
const PACKETS_PER_SECOND: usize = 100;
/// The window rule tries the loss rate over each of these numbers of recent packets.
const WINDOWS: [usize; 7] = [3, 6, 12, 30, 100, 300, 1200];
const BLOCKS_PER_MODEL_RUN: usize = 256;

pub(super) struct Block<'a> {
    /// What the sender knows when it plans this block.
    pub history: &'a [bool],
    pub lost: usize,
    /// For each slot after the block, whether a parity packet sent in it would be lost.
    after: &'a [bool],
}

/// What parity cost and achieved, in one block or summed over many.
#[derive(Clone, Copy, Default)]
pub(super) struct Outcome {
    pub parity_sent: usize,
    pub recovered: usize,
}

impl AddAssign for Outcome {
    fn add_assign(&mut self, other: Self) {
        self.parity_sent += other.parity_sent;
        self.recovered += other.recovered;
    }
}

impl Block<'_> {
    /// Sends one parity packet in each of `slots`, which count from 1.
    fn outcome(&self, slots: impl Iterator<Item = usize>) -> Outcome {
        let mut parity_sent = 0;
        let mut arrived = 0;
        for slot in slots {
            parity_sent += 1;
            arrived += usize::from(!self.after[slot - 1]);
        }
        Outcome { parity_sent, recovered: if arrived >= self.lost { self.lost } else { 0 } }
    }
}

fn count_lost(packets: &[bool]) -> usize {
    packets.iter().filter(|lost| **lost).count()
}

fn blocks_of(trace: &[bool]) -> impl Iterator<Item = Block<'_>> {
    let ends = DEEP_RS.width..trace.len().saturating_sub(LEAD + SHAPE.block + SHAPE.deadline);
    ends.step_by(SHAPE.block).map(|end| {
        let (block, after) = trace[end + LEAD..].split_at(SHAPE.block);
        Block { history: &trace[end.saturating_sub(HISTORY)..end], lost: count_lost(block), after }
    })
}

pub(super) fn blocks(traces: &[Trace]) -> Result<Vec<Block<'_>>> {
    let blocks: Vec<_> = traces.iter().flat_map(|trace| blocks_of(&trace.lost)).collect();
    ensure!(blocks.iter().any(|block| block.lost > 0), "the traces hold no loss to recover");
    Ok(blocks)
}

/// Sums the outcomes of `blocks`, and returns the overhead and the recovery.
pub(super) fn curve_point(blocks: &[Block], outcomes: impl Iterator<Item = Outcome>) -> (f64, f64) {
    let mut total = Outcome::default();
    for outcome in outcomes {
        total += outcome;
    }
    let lost: usize = blocks.iter().map(|block| block.lost).sum();
    let overhead = total.parity_sent as f64 / (blocks.len() * SHAPE.block) as f64;
    (overhead, total.recovered as f64 / lost as f64)
}

pub(super) fn plans(model: &Model, blocks: &[Block]) -> Result<Vec<Plan>> {
    let mut plans = Vec::new();
    for batch in blocks.chunks(BLOCKS_PER_MODEL_RUN) {
        let outlooks = Outlook::of(model, &batch.iter().map(|block| block.history).collect::<Vec<_>>(), LEAD)?;
        plans.extend(outlooks.into_iter().map(|outlook| plan(&[outlook], SHAPE.block, SHAPE.deadline)));
    }
    Ok(plans)
}

/// The prices that trace out a curve. A parity packet is sent if the number of packets that it is expected to recover
/// is at least the price.
pub(super) fn prices() -> impl Iterator<Item = f32> {
    geometric(1.0, 0.0005, 80)
}

pub fn model_curve(model: &Model, traces: &[Trace]) -> Result<Curve> {
    let blocks = blocks(traces)?;
    let plans = plans(model, &blocks)?;
    let point_at = |price| {
        let outcomes =
            blocks.iter().zip(&plans).map(|(block, plan)| block.outcome(plan.parity_after(price).into_iter()));
        curve_point(&blocks, outcomes)
    };
    Ok(Curve::new(prices().map(point_at)))
}

/// Sends parity in proportion to an estimate of each block's losses. It takes the first slots, or the last ones if
/// `late` is set.
fn proportional_curve(blocks: &[Block], estimates: &[f32], late: bool) -> Curve {
    let outcome = |block: &Block, count: f32| {
        let slots = 1..=(count.round() as usize).min(SHAPE.deadline);
        block.outcome(slots.map(|slot| if late { SHAPE.deadline + 1 - slot } else { slot }))
    };
    let at = |scale: f32| {
        curve_point(blocks, blocks.iter().zip(estimates).map(|(block, lost)| outcome(block, lost * scale)))
    };
    Curve::new(geometric(0.05, 100.0, 60).map(at))
}

/// Calls `each` with every block and the policy table that a sender would hold at that time.
fn for_each_block_with_table<'a>(
    model: Option<&Model>,
    traces: &'a [Trace],
    mut each: impl FnMut(&Block<'a>, &Policy),
) -> Result<()> {
    for trace in traces {
        let mut table = Policy::rule_of_thumb(SHAPE);
        let mut packets_left = 0;
        for block in blocks_of(&trace.lost) {
            if let Some(model) = model
                && packets_left < SHAPE.block
            {
                table = braidcast_fec::policy(model, block.history, SHAPE, 0.0)?;
                packets_left = table.lifetime_s as usize * PACKETS_PER_SECOND;
            }
            packets_left = packets_left.saturating_sub(SHAPE.block);
            each(&block, &table);
        }
    }
    Ok(())
}

/// Measures a sender that uses policy tables. Without a model, its table is the rule of thumb.
///
/// Returns a curve, each point of which holds one price throughout. Also returns a point for each of [`OVERHEADS`],
/// measured as a real sender works: it varies the price to stay within that overhead at every moment.
pub fn sender_with_tables(model: Option<&Model>, traces: &[Trace]) -> Result<(Curve, [(f64, f64); 2])> {
    let mut at_prices: Vec<_> = prices().map(|price| (price, Outcome::default())).collect();
    let mut in_budget = OVERHEADS.map(|overhead| (Budget::new(overhead as f32), Outcome::default()));
    for_each_block_with_table(model, traces, |block, table| {
        let now = Situation::of(block.history.iter().copied());
        let send = |parity: &[braidcast_fec_codec::Parity]| block.outcome(parity.iter().map(|parity| parity.0));
        for (price, total) in &mut at_prices {
            *total += send(table.parity(now, *price));
        }
        for (budget, total) in &mut in_budget {
            for _ in 0..SHAPE.block {
                budget.earn(1);
            }
            let wanted = table.parity(now, budget.price());
            *total += send(&wanted[..budget.buy(wanted.len(), 1)]);
        }
    })?;
    let blocks = blocks(traces)?;
    let point = |total| curve_point(&blocks, std::iter::once(total));
    let curve = Curve::new(at_prices.into_iter().map(|(_, total)| point(total)));
    Ok((curve, in_budget.map(|(_, total)| point(total))))
}

/// Returns two upper bounds on recovery. The first fills every parity slot of every block. The second does so only
/// for the blocks that have a loss within the longest of the `WINDOWS` before them.
pub fn ceilings(traces: &[Trace]) -> Result<[f64; 2]> {
    let blocks = blocks(traces)?;
    let recovery = |is_protected: fn(&Block) -> bool| {
        let outcomes = blocks.iter().filter(|block| is_protected(block)).map(|block| block.outcome(1..=SHAPE.deadline));
        let (_, recovery) = curve_point(&blocks, outcomes);
        recovery
    };
    let follows_loss = |block: &Block| block.history.iter().rev().take(WINDOWS[WINDOWS.len() - 1]).any(|lost| *lost);
    Ok([recovery(|_| true), recovery(follows_loss)])
}

/// Sends the same number of parity packets straight after every block.
pub fn fixed_curve(traces: &[Trace]) -> Result<Curve> {
    let blocks = blocks(traces)?;
    Ok(Curve::new(
        (1..=SHAPE.block).map(|count| curve_point(&blocks, blocks.iter().map(|block| block.outcome(1..=count)))),
    ))
}

/// Returns the curves of the methods that the model is compared with. The window rule has the benefit of hindsight: at
/// each overhead it uses the window that does best on these same traces.
pub fn baseline_curves(traces: &[Trace]) -> Result<Vec<(&'static str, Curve)>> {
    let blocks = blocks(traces)?;
    let estimate = |rate: &dyn Fn(&[bool]) -> f32| -> Vec<f32> {
        blocks.iter().map(|block| rate(block.history) * SHAPE.block as f32).collect()
    };
    let rate = |packets: &[bool]| count_lost(packets) as f32 / packets.len() as f32;
    let worst_second = estimate(&|history| history.rchunks(PACKETS_PER_SECOND).take(10).map(rate).fold(0.0, f32::max));
    let mut window_curves = Vec::new();
    for size in WINDOWS {
        let recent = estimate(&|history| rate(&history[history.len().saturating_sub(size)..]));
        window_curves.extend([false, true].map(|late| proportional_curve(&blocks, &recent, late)));
    }
    let best = |overhead: f64| (overhead, window_curves.iter().map(|curve| curve.at(overhead)).fold(0.0, f64::max));
    let deep_rs_losses = deeprs::expected_losses(blocks.iter().map(|block| block.history))?;
    Ok(vec![
        ("fixed parity", fixed_curve(traces)?),
        ("worst second of 10", proportional_curve(&blocks, &worst_second, false)),
        ("DeepRS, scaled", proportional_curve(&blocks, &deep_rs_losses, false)),
        ("best window rule", Curve::new((1..=100).map(|percent| best(f64::from(percent) / 100.0)))),
    ])
}
