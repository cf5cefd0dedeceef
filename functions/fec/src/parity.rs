//! Which parity packets to send, and when.
//!
//! A block is recovered when as many parity packets arrive as it lost. So the state after the block is its debt, the
//! losses less the parity that has arrived, together with whether the last packet was lost.

use std::array::from_fn;

use braidcast_fec_codec::Parity;

use crate::Outlook;
use crate::outlook::{CHAINS, Lanes};

/// By whether the last packet was lost.
type State = [Lanes; 2];
const NOTHING: State = [[0.0; CHAINS]; 2];

/// One in so many of the packets that are left, so that a long deadline takes few passes.
const TAKEN_OUT_AT_ONCE: usize = 8;

pub struct Plan {
    /// Every slot up to the deadline, the most valuable first.
    pub parity: Vec<Parity>,
    /// The chance of each number of losses in the block, from none.
    pub losses: Vec<f32>,
}

impl Plan {
    pub fn expected_lost(&self) -> f32 {
        self.losses.iter().enumerate().map(|(count, chance)| count as f32 * chance).sum()
    }

    /// When the packets leave that are worth `price`, earliest first.
    pub fn parity_after(&self, price: f32) -> Vec<usize> {
        let mut after: Vec<_> =
            self.parity.iter().take_while(|parity| parity.1 >= price).map(|parity| parity.0).collect();
        after.sort_unstable();
        after
    }
}

/// For a future that is any one of `outlooks`, with equal chance.
///
/// It starts with every slot filled and takes out whichever packet is missed least, until none is left. Building up
/// from nothing would fail in a burst, where no packet is of any use without five others.
pub fn plan(outlooks: &[Outlook], block: usize, deadline: usize) -> Plan {
    let share = 1.0 / outlooks.len() as f32;
    let mut futures: Vec<_> = outlooks.iter().map(|outlook| Future::new(outlook, block, deadline)).collect();
    let mut sent = vec![true; deadline];
    let mut parity = Vec::with_capacity(deadline);
    let mut recover = |sent: &[bool], missed: &mut [f32]| {
        let payable = block.min(sent.iter().filter(|sent| **sent).count());
        missed.fill(0.0);
        futures.iter_mut().map(|future| future.recovery(sent, payable, missed)).sum::<f32>()
    };
    let mut missed = vec![0.0; deadline];
    let mut recovery = recover(&sent, &mut missed);
    while parity.len() < deadline {
        // Of equals the latest goes, so that nobody waits for nothing.
        let mut least: Vec<usize> = (0..deadline).rev().filter(|slot| sent[*slot]).collect();
        least.sort_by(|a, b| missed[*a].total_cmp(&missed[*b]));
        least.truncate((least.len() / TAKEN_OUT_AT_ONCE).max(1));
        least.iter().for_each(|slot| sent[*slot] = false);
        let alone = missed[least[0]];
        let before = recovery;
        recovery = recover(&sent, &mut missed);
        let worth = if least.len() == 1 { alone } else { (before - recovery) / least.len() as f32 };
        parity.extend(least.iter().map(|slot| Parity(slot + 1, worth.max(0.0) * share)));
    }
    parity.reverse();
    pool_what_only_works_together(&mut parity);
    let chance = |count: usize| futures.iter().flat_map(|future| future.losses[count].as_flattened()).sum::<f32>();
    Plan { parity, losses: (0..=block).map(|count| chance(count) * share).collect() }
}

/// Where a packet is worth more than those before it, they share their worth, so that a price takes all or none.
fn pool_what_only_works_together(parity: &mut [Parity]) {
    let mut start = 0;
    while start < parity.len() {
        let means = parity[start..].iter().zip(1..).scan(0.0, |sum, (packet, count)| {
            *sum += packet.1;
            Some((count, *sum / count as f32))
        });
        let (count, worth) = means.max_by(|a, b| a.1.total_cmp(&b.1)).expect("some are left");
        parity[start..start + count].iter_mut().for_each(|packet| packet.1 = worth);
        start += count;
    }
}

/// Chances that are too small to matter would become subnormal numbers, which are slow.
fn step([arrived, lost]: State, [onset, persistence]: State) -> State {
    let kept = |chance: f32| if chance > 1e-20 { chance } else { 0.0 };
    [
        from_fn(|lane| kept(arrived[lane] * (1.0 - onset[lane]) + lost[lane] * (1.0 - persistence[lane]))),
        from_fn(|lane| kept(arrived[lane] * onset[lane] + lost[lane] * persistence[lane])),
    ]
}

struct Future<'a> {
    outlook: &'a Outlook,
    block: usize,
    /// The chance of each state after the block, by the number lost.
    losses: Vec<State>,
    /// By slot and debt: the packets at stake, times the chance of that debt and of the slot's packet arriving.
    at_stake: Vec<Lanes>,
}

impl<'a> Future<'a> {
    fn new(outlook: &'a Outlook, block: usize, deadline: usize) -> Self {
        let mut losses = vec![NOTHING; block + 2];
        losses[0][0] = outlook.weights();
        for packet in 0..block {
            for count in (0..=packet).rev() {
                let [arrived, lost] = step(losses[count], outlook.chances(packet));
                losses[count] = [arrived, NOTHING[1]];
                losses[count + 1][1] = lost;
            }
        }
        Self { outlook, block, losses, at_stake: vec![NOTHING[0]; deadline * (block + 1)] }
    }

    /// The packets that `sent` is expected to recover. One pass forwards and one back also give, for every slot, how many
    /// of those would be missed without it.
    fn recovery(&mut self, sent: &[bool], payable: usize, missed: &mut [f32]) -> f32 {
        let weighted = |debt: usize| self.losses[debt].map(|lanes| lanes.map(|chance| chance * debt as f32));
        let mut owing: Vec<State> = (0..=payable).map(weighted).collect();
        let mut recovery = 0.0;
        for (slot, at_stake) in self.at_stake.chunks_mut(self.block + 1).enumerate() {
            let chances = self.outlook.chances(self.block + slot);
            for debt in 1..=payable {
                owing[debt] = step(owing[debt], chances);
                if sent[slot] {
                    at_stake[debt] = std::mem::take(&mut owing[debt][0]);
                    owing[debt - 1][0] = at_stake[debt];
                }
            }
            recovery += std::mem::take(&mut owing[0][0]).iter().sum::<f32>();
        }

        let mut will_pay = vec![NOTHING; payable + 1];
        will_pay[0] = [[1.0; CHAINS]; 2];
        for (slot, at_stake) in self.at_stake.chunks(self.block + 1).enumerate().rev() {
            let chances = self.outlook.chances(self.block + slot);
            let mut recovered = NOTHING[0];
            for debt in (1..=payable).rev() {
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
            missed[slot] += recovered.iter().sum::<f32>();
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
