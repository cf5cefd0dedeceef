//! Recovery where a parity packet shares the fate of the trace's packet at the moment it leaves.

use anyhow::{Result, ensure};
use braidcast_fec::{Outlook, Plan, plan};
use braidcast_fec_codec::limits::HISTORY;
use braidcast_fec_codec::{Budget, Policy, Shape, Situation};
use braidcast_models::Model;

use super::curve::geometric;
use super::{Curve, DEEP_RS, Trace, deeprs};

/// The paper's blocks and gap. With 10 ms between packets, a block and its deadline make 200 ms.
pub const SHAPE: Shape = Shape { block: 6, gap: 1, deadline: 14 };
pub const OVERHEADS: [f64; 2] = [0.1, 0.2];
const LEAD: usize = SHAPE.gap * SHAPE.block;
const PACKETS_PER_SECOND: usize = 100;
const WINDOWS: [usize; 7] = [3, 6, 12, 30, 100, 300, 1200];

pub(super) struct Block<'a> {
    pub history: &'a [bool],
    pub lost: usize,
    /// The fate of a parity packet in each slot.
    after: &'a [bool],
}

impl Block<'_> {
    /// The parity that is sent, and the packets that come back.
    fn outcome(&self, parity_after: impl Iterator<Item = usize>) -> (usize, usize) {
        let (sent, arrived) = parity_after
            .fold((0, 0), |(sent, arrived), after| (sent + 1, arrived + usize::from(!self.after[after - 1])));
        (sent, if arrived >= self.lost { self.lost } else { 0 })
    }
}

fn count(packets: &[bool]) -> usize {
    packets.iter().filter(|lost| **lost).count()
}

fn blocks_of(trace: &[bool]) -> impl Iterator<Item = Block<'_>> {
    let ends = DEEP_RS.width..trace.len().saturating_sub(LEAD + SHAPE.block + SHAPE.deadline);
    ends.step_by(SHAPE.block).map(|end| {
        let (block, after) = trace[end + LEAD..].split_at(SHAPE.block);
        Block { history: &trace[end.saturating_sub(HISTORY)..end], lost: count(block), after }
    })
}

pub(super) fn blocks(traces: &[Trace]) -> Result<Vec<Block<'_>>> {
    let blocks: Vec<_> = traces.iter().flat_map(|trace| blocks_of(&trace.lost)).collect();
    ensure!(blocks.iter().any(|block| block.lost > 0), "the traces hold no loss to recover");
    Ok(blocks)
}

/// The overhead and the recovery, from each block's parity and recovered packets.
pub(super) fn point(blocks: &[Block], outcomes: impl Iterator<Item = (usize, usize)>) -> (f64, f64) {
    let (sent, recovered) = outcomes.fold((0, 0), |sum, each| (sum.0 + each.0, sum.1 + each.1));
    let lost: usize = blocks.iter().map(|block| block.lost).sum();
    (sent as f64 / (blocks.len() * SHAPE.block) as f64, recovered as f64 / lost as f64)
}

pub(super) fn plans(model: &Model, blocks: &[Block]) -> Result<Vec<Plan>> {
    let mut plans = Vec::new();
    for batch in blocks.chunks(256) {
        let outlooks = Outlook::of(model, &batch.iter().map(|block| block.history).collect::<Vec<_>>(), LEAD)?;
        plans.extend(outlooks.into_iter().map(|outlook| plan(&[outlook], SHAPE.block, SHAPE.deadline)));
    }
    Ok(plans)
}

pub(super) fn prices() -> impl Iterator<Item = f32> {
    geometric(1.0, 0.0005, 80)
}

pub fn model_curve(model: &Model, traces: &[Trace]) -> Result<Curve> {
    let blocks = blocks(traces)?;
    let plans = plans(model, &blocks)?;
    let outcome = |block: &Block, plan: &Plan, price| block.outcome(plan.parity_after(price).into_iter());
    Ok(Curve::new(
        prices()
            .map(|price| point(&blocks, blocks.iter().zip(&plans).map(|(block, plan)| outcome(block, plan, price)))),
    ))
}

/// Parity in proportion to an estimate of each block's losses, at once or as late as may be.
fn proportional(blocks: &[Block], estimates: &[f32], late: bool) -> Curve {
    let outcome = |block: &Block, count: f32| {
        let slots = 1..=(count.round() as usize).min(SHAPE.deadline);
        block.outcome(slots.map(|slot| if late { SHAPE.deadline + 1 - slot } else { slot }))
    };
    let at = |scale: f32| point(blocks, blocks.iter().zip(estimates).map(|(block, lost)| outcome(block, lost * scale)));
    Curve::new(geometric(0.05, 100.0, 60).map(at))
}

/// Each block with the table that a sender would hold by then.
fn with_tables<'a>(
    model: Option<&Model>,
    traces: &'a [Trace],
    mut each: impl FnMut(&Block<'a>, &Policy),
) -> Result<()> {
    for trace in traces {
        let mut table = Policy::rule_of_thumb(SHAPE);
        let mut packets_left = 0;
        for block in blocks_of(&trace.lost) {
            if let Some(model) = model.filter(|_| packets_left < SHAPE.block) {
                table = braidcast_fec::policy(model, block.history, SHAPE, 0.0)?;
                packets_left = table.lifetime_s as usize * PACKETS_PER_SECOND;
            }
            packets_left = packets_left.saturating_sub(SHAPE.block);
            each(&block, &table);
        }
    }
    Ok(())
}

/// Tables at one price throughout, and then as the sender uses them, within each of [`OVERHEADS`] at every moment.
/// Without a model the table is the rule of thumb.
pub fn sender_with_tables(model: Option<&Model>, traces: &[Trace]) -> Result<(Curve, [(f64, f64); 2])> {
    let mut at_prices: Vec<_> = prices().map(|price| (price, (0, 0))).collect();
    let mut in_budget = OVERHEADS.map(|overhead| (Budget::new(overhead as f32), (0, 0)));
    with_tables(model, traces, |block, table| {
        let now = Situation::of(block.history.iter().copied());
        let add = |sum: &mut (usize, usize), parity: &[braidcast_fec_codec::Parity]| {
            let (sent, recovered) = block.outcome(parity.iter().map(|parity| parity.0));
            *sum = (sum.0 + sent, sum.1 + recovered);
        };
        at_prices.iter_mut().for_each(|(price, sum)| add(sum, table.parity(now, *price)));
        for (budget, sum) in &mut in_budget {
            (0..SHAPE.block).for_each(|_| budget.earn(1));
            let wanted = table.parity(now, budget.price());
            add(sum, &wanted[..budget.buy(wanted.len(), 1)]);
        }
    })?;
    let blocks = blocks(traces)?;
    let point = |sum| point(&blocks, [sum].into_iter());
    Ok((Curve::new(at_prices.into_iter().map(|(_, sum)| point(sum))), in_budget.map(|(_, sum)| point(sum))))
}

/// The most that any plan can recover: with every slot filled after every block, and after only those that follow a
/// loss within the longest window.
pub fn ceilings(traces: &[Trace]) -> Result<[f64; 2]> {
    let blocks = blocks(traces)?;
    let filled = |block: &Block, is_sent: bool| block.outcome((1..=SHAPE.deadline).filter(|_| is_sent));
    let is_warned = |block: &Block| block.history.iter().rev().take(WINDOWS[WINDOWS.len() - 1]).any(|lost| *lost);
    Ok([true, false]
        .map(|always| point(&blocks, blocks.iter().map(|block| filled(block, always || is_warned(block)))).1))
}

pub fn fixed_curve(traces: &[Trace]) -> Result<Curve> {
    let blocks = blocks(traces)?;
    Ok(Curve::new((1..=SHAPE.block).map(|count| point(&blocks, blocks.iter().map(|block| block.outcome(1..=count))))))
}

/// The window rule is tuned on these very traces, for each overhead anew.
pub fn baseline_curves(traces: &[Trace]) -> Result<Vec<(&'static str, Curve)>> {
    let blocks = blocks(traces)?;
    let estimate = |rate: &dyn Fn(&[bool]) -> f32| -> Vec<f32> {
        blocks.iter().map(|block| rate(block.history) * SHAPE.block as f32).collect()
    };
    let rate = |packets: &[bool]| count(packets) as f32 / packets.len() as f32;
    let worst = estimate(&|history| history.rchunks(PACKETS_PER_SECOND).take(10).map(rate).fold(0.0, f32::max));
    let mut windows = Vec::new();
    for size in WINDOWS {
        let recent = estimate(&|history| rate(&history[history.len().saturating_sub(size)..]));
        windows.extend([false, true].map(|late| proportional(&blocks, &recent, late)));
    }
    let best = |overhead: f64| (overhead, windows.iter().map(|curve| curve.at(overhead)).fold(0.0, f64::max));
    let counted = deeprs::expected_losses(blocks.iter().map(|block| block.history))?;
    Ok(vec![
        ("fixed parity", fixed_curve(traces)?),
        ("worst second of 10", proportional(&blocks, &worst, false)),
        ("DeepRS, scaled", proportional(&blocks, &counted, false)),
        ("best window rule", Curve::new((1..=100).map(|percent| best(f64::from(percent) / 100.0)))),
    ])
}
