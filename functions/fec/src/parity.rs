//! Plans which parity packets to send, and when.
//!
//! A block is recovered once its parity arrivals equal its losses. The planner therefore tracks the block's *debt*: its
//! losses, less the parity that has arrived. It also tracks whether the last packet was lost. A *slot* is a packet
//! interval after the block, in which one parity packet may be sent.

use std::array::from_fn;

use braidcast_fec_codec::Parity;

use crate::Outlook;
use crate::outlook::{CHAINS, Lanes};

/// A value for each chain, in two cases: the last packet arrived, or it was lost.
type State = [Lanes; 2];
const ZERO: State = [[0.0; CHAINS]; 2];

/// Each pass removes one in this many of the remaining packets, so that a long deadline takes few passes.
const REMOVAL_DIVISOR: usize = 8;
/// Smaller chances are rounded to zero. Otherwise they would become subnormal numbers, which are slow.
const NEGLIGIBLE_CHANCE: f32 = 1e-20;

pub struct Plan {
    /// A parity packet for every slot up to the deadline, the most valuable first.
    pub parity: Vec<Parity>,
    /// The chance of each number of losses in the block, starting with zero.
    pub losses: Vec<f32>,
}

impl Plan {
    pub fn expected_lost(&self) -> f32 {
        self.losses.iter().enumerate().map(|(count, chance)| count as f32 * chance).sum()
    }

    /// Returns the slots of the packets that are worth at least `price`, earliest first.
    pub fn parity_after(&self, price: f32) -> Vec<usize> {
        let mut after: Vec<_> =
            self.parity.iter().take_while(|parity| parity.1 >= price).map(|parity| parity.0).collect();
        after.sort_unstable();
        after
    }
}

/// Plans one block's parity. Each of `outlooks` is taken to be equally likely.
///
/// The planner starts with every slot filled, and repeatedly removes the packets that add least. Adding packets one by
/// one would fail in a burst, where no packet is of any use without five others.
pub fn plan(outlooks: &[Outlook], block: usize, deadline: usize) -> Plan {
    let share = 1.0 / outlooks.len() as f32;
    let mut scenarios: Vec<_> = outlooks.iter().map(|outlook| Scenario::new(outlook, block, deadline)).collect();
    let mut sent = vec![true; deadline];
    let mut parity = Vec::with_capacity(deadline);
    let mut recover = |sent: &[bool], marginal_worth: &mut [f32]| {
        let max_debt = block.min(sent.iter().filter(|sent| **sent).count());
        marginal_worth.fill(0.0);
        scenarios.iter_mut().map(|scenario| scenario.recovery(sent, max_debt, marginal_worth)).sum::<f32>()
    };
    let mut marginal_worth = vec![0.0; deadline];
    let mut recovery = recover(&sent, &mut marginal_worth);
    while parity.len() < deadline {
        // Among equal packets the latest is removed first, so that the receiver does not wait needlessly.
        let mut weakest: Vec<usize> = (0..deadline).rev().filter(|slot| sent[*slot]).collect();
        weakest.sort_by(|a, b| marginal_worth[*a].total_cmp(&marginal_worth[*b]));
        weakest.truncate((weakest.len() / REMOVAL_DIVISOR).max(1));
        for slot in &weakest {
            sent[*slot] = false;
        }
        let alone = marginal_worth[weakest[0]];
        let before = recovery;
        recovery = recover(&sent, &mut marginal_worth);
        let worth = if weakest.len() == 1 { alone } else { (before - recovery) / weakest.len() as f32 };
        parity.extend(weakest.iter().map(|slot| Parity(slot + 1, worth.max(0.0) * share)));
    }
    parity.reverse();
    pool_worths(&mut parity);
    let chance =
        |count: usize| scenarios.iter().flat_map(|scenario| scenario.losses[count].as_flattened()).sum::<f32>();
    Plan { parity, losses: (0..=block).map(|count| chance(count) * share).collect() }
}

/// Averages the worth of packets that are only useful together, so that any price selects all of them or none. Such a
/// group ends in a packet that is worth more than those before it.
fn pool_worths(parity: &mut [Parity]) {
    let mut start = 0;
    while start < parity.len() {
        let means = parity[start..].iter().zip(1..).scan(0.0, |sum, (packet, count)| {
            *sum += packet.1;
            Some((count, *sum / count as f32))
        });
        let (count, worth) = means.max_by(|a, b| a.1.total_cmp(&b.1)).expect("some are left");
        for packet in &mut parity[start..start + count] {
            packet.1 = worth;
        }
        start += count;
    }
}

/// Advances every chain by one packet.
fn step([arrived, lost]: State, [onset, persistence]: State) -> State {
    let kept = |chance: f32| if chance > NEGLIGIBLE_CHANCE { chance } else { 0.0 };
    [
        from_fn(|lane| kept(arrived[lane] * (1.0 - onset[lane]) + lost[lane] * (1.0 - persistence[lane]))),
        from_fn(|lane| kept(arrived[lane] * onset[lane] + lost[lane] * persistence[lane])),
    ]
}

/// One outlook, applied to one block.
struct Scenario<'a> {
    outlook: &'a Outlook,
    block: usize,
    /// The chance of each state at the block's end, indexed by the number of packets lost.
    losses: Vec<State>,
    /// Indexed by slot and debt: the block's losses, weighted by the chance that it has this debt and that this slot's
    /// packet arrives.
    at_stake: Vec<Lanes>,
}

impl<'a> Scenario<'a> {
    fn new(outlook: &'a Outlook, block: usize, deadline: usize) -> Self {
        let mut losses = vec![ZERO; block + 2];
        losses[0][0] = outlook.weights();
        for packet in 0..block {
            for count in (0..=packet).rev() {
                let [arrived, lost] = step(losses[count], outlook.chances(packet));
                losses[count] = [arrived, ZERO[1]];
                losses[count + 1][1] = lost;
            }
        }
        Self { outlook, block, losses, at_stake: vec![ZERO[0]; deadline * (block + 1)] }
    }

    /// Returns how many lost packets the parity in the `sent` slots is expected to recover. Also adds each slot's
    /// contribution to `marginal_worth`: how many fewer would be recovered without that slot.
    fn recovery(&mut self, sent: &[bool], max_debt: usize, marginal_worth: &mut [f32]) -> f32 {
        // The forward pass follows the lost packets from debt to debt. Those that reach zero debt are recovered.
        let weighted = |debt: usize| self.losses[debt].map(|lanes| lanes.map(|chance| chance * debt as f32));
        let mut owing: Vec<State> = (0..=max_debt).map(weighted).collect();
        let mut recovery = 0.0;
        for (slot, at_stake) in self.at_stake.chunks_mut(self.block + 1).enumerate() {
            let chances = self.outlook.chances(self.block + slot);
            for debt in 1..=max_debt {
                owing[debt] = step(owing[debt], chances);
                if sent[slot] {
                    at_stake[debt] = std::mem::take(&mut owing[debt][0]);
                    owing[debt - 1][0] = at_stake[debt];
                }
            }
            recovery += std::mem::take(&mut owing[0][0]).iter().sum::<f32>();
        }

        // The backward pass finds the chance that the remaining slots pay off each debt.
        let mut will_pay = vec![ZERO; max_debt + 1];
        will_pay[0] = [[1.0; CHAINS]; 2];
        for (slot, at_stake) in self.at_stake.chunks(self.block + 1).enumerate().rev() {
            let chances = self.outlook.chances(self.block + slot);
            let mut recovered = ZERO[0];
            for debt in (1..=max_debt).rev() {
                let [mut if_arrived, if_lost] = will_pay[debt];
                if sent[slot] {
                    let paid = will_pay[debt - 1][0];
                    recovered =
                        from_fn(|lane| recovered[lane] + at_stake[debt][lane] * (paid[lane] - if_arrived[lane]));
                    if_arrived = paid;
                }
                will_pay[debt] = chances
                    .map(|loss| from_fn(|lane| if_arrived[lane] + loss[lane] * (if_lost[lane] - if_arrived[lane])));
            }
            marginal_worth[slot] += recovered.iter().sum::<f32>();
        }
        recovery
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worth_is_what_counting_every_pattern_gives() {
        let block = 4;
        let deadline = 7;
        for (first_lost, onset, persistence) in [(0.05, 0.05, 0.05), (0.7, 0.02, 0.8), (0.3, 0.3, 0.5)] {
            let outlook = [Outlook::of_chain(first_lost, onset, persistence)];
            let plan = plan(&outlook, block, deadline);
            for price in plan.parity.iter().map(|parity| parity.1) {
                let after = plan.parity_after(price);
                let mut recovered = 0.0;
                let mut lost = 0.0;
                for bits in 0..1 << (block + deadline) {
                    let pattern: Vec<bool> = (0..block + deadline).map(|packet| bits >> packet & 1 == 1).collect();
                    let losses = pattern[..block].iter().filter(|lost| **lost).count();
                    let at_stake = outlook[0].log_likelihood(&pattern).exp() * losses as f64;
                    let arrived = after.iter().filter(|after| !pattern[block - 1 + **after]).count();
                    lost += at_stake;
                    recovered += if arrived >= losses { at_stake } else { 0.0 };
                }
                let promised: f32 = plan.parity[..after.len()].iter().map(|parity| parity.1).sum();
                assert!((f64::from(promised) - recovered).abs() < 1e-4, "{promised} against {recovered}");
                assert!((f64::from(plan.expected_lost()) - lost).abs() < 1e-4);
            }
        }
    }

    #[test]
    fn with_a_long_deadline_worth_still_adds_up_to_the_losses() {
        let plan = plan(&[Outlook::of_chain(0.1, 0.1, 0.1)], 12, 100);
        assert!((plan.parity.iter().map(|parity| parity.1).sum::<f32>() - 1.2).abs() < 1e-3);
        assert!(plan.parity.is_sorted_by(|a, b| a.1 >= b.1));
    }

    #[test]
    fn in_a_burst_parity_comes_late_and_all_or_none() {
        let plan = plan(&[Outlook::of_chain(1.0, 0.001, 0.92)], 6, 14);
        assert!(plan.parity_after(0.6).is_empty());
        assert_eq!(plan.parity_after(0.4), [9, 10, 11, 12, 13, 14]);
    }
}
