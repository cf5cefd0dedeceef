//! Builds the policy table: the model's plan for each situation that a link may get into.

use anyhow::Result;
use braidcast_fec_codec::limits::HISTORY;
use braidcast_fec_codec::{Parity, Policy, Row, Shape, Situation};
use braidcast_models::Model;
use fastrand::Rng;

use crate::limits::POLICY_LIFETIME_SECONDS;
use crate::{Outlook, plan};

/// Each row is planned for this many random continuations of the history, all of which end in that row.
const CONTINUATIONS: usize = 3;
/// Packets that are worth less than this are left out of the table, so the price is never lower.
const MIN_WORTH: f32 = 0.002;
/// Worths are rounded to four decimal places.
const WORTH_SCALE: f32 = 1e4;
/// Adding this to a rounded worth gives a price that excludes that worth and admits the next one up.
const HALF_A_WORTH_STEP: f32 = 5e-5;

pub fn policy(model: &Model, history: &[bool], shape: Shape, overhead: f32) -> Result<Policy> {
    let lost = history.iter().filter(|lost| **lost).count();
    let bursts = history.windows(2).filter(|pair| pair[1] && !pair[0]).count();
    let mean_burst = (lost + 2) as f32 / (bursts + 1) as f32;
    let mut random = Rng::with_seed(0);
    let row = |from: Situation| {
        let continued = [(); CONTINUATIONS].map(|()| {
            let more = continuation(from, mean_burst, &mut random);
            [&history[history.len().saturating_sub(HISTORY - more.len())..], &more].concat()
        });
        let outlooks = Outlook::of(model, &continued, shape.gap.saturating_mul(shape.block))?;
        let all = plan(&outlooks, shape.block, shape.deadline).parity.into_iter();
        let rounded = all.map(|Parity(after, worth)| Parity(after, (worth * WORTH_SCALE).round() / WORTH_SCALE));
        Ok(Row { from, parity: rounded.take_while(|parity| parity.1 >= MIN_WORTH).collect() })
    };
    let rows = Situation::all().map(row).collect::<Result<_>>()?;
    let table = Policy { shape, lifetime_s: POLICY_LIFETIME_SECONDS, price: MIN_WORTH, rows };
    Ok(Policy { price: affordable_price(&table, history, overhead), ..table })
}

/// Returns a random value from `start` up to the next of `starts`. The last row reaches to twice its start.
fn random_in_row(starts: &[usize], start: usize, random: &mut Rng) -> usize {
    let end = starts.iter().copied().find(|next| *next > start).unwrap_or(2 * start);
    random.usize(start..end)
}

/// Invents packets that would put the link in the row `from`. Their bursts of loss are about as long as the link's own.
fn continuation(from: Situation, mean_burst: f32, random: &mut Rng) -> Vec<bool> {
    let quiet = random_in_row(&Situation::QUIET, from.quiet, random);
    let lost = random_in_row(&Situation::LOST, from.lost, random);
    let earlier = random_in_row(&Situation::LOST, from.earlier, random);
    // These spans come before the final calm. Each is a length and a number of losses.
    let spans = match quiet / Situation::SPAN {
        0 => vec![(Situation::SPAN, earlier), (Situation::SPAN - quiet, lost)],
        1 => vec![(2 * Situation::SPAN - quiet, earlier)],
        _ => vec![(Situation::SPAN, mean_burst.ceil() as usize)],
    };
    let mut packets = Vec::new();
    for (nth, (length, lost)) in spans.iter().enumerate() {
        let mut runs: Vec<Vec<bool>> = vec![Vec::new()];
        for placed in 0..*lost.min(length) {
            if placed > 0 && random.f32() * mean_burst < 1.0 {
                runs.push(Vec::new());
            }
            runs.last_mut().expect("there is one").push(true);
        }
        // The last span must end with a loss, so that the calm is exactly `quiet` packets long.
        let last = if nth + 1 == spans.len() { runs.pop() } else { None };
        runs.extend(vec![vec![false]; length.saturating_sub(*lost)]);
        random.shuffle(&mut runs);
        packets.extend(runs.into_iter().chain(last).flatten());
    }
    [packets, vec![false; quiet]].concat()
}

/// Returns the lowest price at which the table would have stayed within `overhead` over the history.
fn affordable_price(table: &Policy, history: &[bool], overhead: f32) -> f32 {
    let ends = (0..history.len() + 1).rev().step_by(table.shape.block);
    let allowed = overhead * (ends.len() * table.shape.block) as f32;
    let wanted = ends.flat_map(|end| table.parity(Situation::of(history[..end].iter().copied()), MIN_WORTH));
    let mut worths: Vec<f32> = wanted.map(|parity| parity.1).collect();
    worths.sort_unstable_by(|a, b| b.total_cmp(a));
    worths.get(allowed as usize).map_or(MIN_WORTH, |unaffordable| unaffordable + HALF_A_WORTH_STEP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_continuation_ends_in_its_own_row() {
        let shape = Shape { block: 6, gap: 1, deadline: 14 };
        let mut random = Rng::with_seed(1);
        let rows = Situation::all().zip(1..).map(|(from, nth)| Row { from, parity: vec![Parity(nth, 1.0)] }).collect();
        let table = Policy { shape, lifetime_s: 1, price: 0.0, rows };
        for row in table.rows.iter().cycle().take(2000) {
            let reached = Situation::of(continuation(row.from, 1.0 + random.f32() * 9.0, &mut random).into_iter());
            // A long calm may leave too little room for the row's losses.
            if reached.lost >= row.from.lost && reached.earlier >= row.from.earlier {
                assert_eq!(table.parity(reached, 0.0), row.parity, "{reached:?}");
            }
        }
    }
}
