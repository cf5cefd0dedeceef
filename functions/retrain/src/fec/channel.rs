use fastrand::Rng;

use crate::chance::log_uniform;

/// A made-up link.
#[derive(Debug, Clone)]
pub enum Channel {
    /// Gilbert and Elliott's: two states, each with its own loss rate and its own chance of ending.
    TwoStates { loss: [f64; 2], ends: [f64; 2] },
    /// Two links by turns, each for its own mean number of packets.
    Spells(Box<[(Channel, f64); 2]>),
}

impl Channel {
    pub fn memoryless(loss: f64) -> Self {
        Self::TwoStates { loss: [loss; 2], ends: [0.5; 2] }
    }

    /// Everything is lost in a burst, and nothing outside one.
    pub fn bursty(loss: f64, mean_burst: f64) -> Self {
        Self::TwoStates { loss: [0.0, 1.0], ends: [(loss / (1.0 - loss) / mean_burst).min(1.0), 1.0 / mean_burst] }
    }

    /// Calm, but for spells of congestion, as Wi-Fi is.
    pub fn congested() -> Self {
        Self::Spells(Box::new([(Self::bursty(0.002, 1.5), 1500.0), (Self::bursty(0.35, 7.0), 300.0)]))
    }

    /// Anything from fibre to a failing radio.
    pub fn random(random: &mut Rng) -> Self {
        let kind = random.u8(..10);
        let mut between = |least, most| log_uniform(random, least, most);
        match kind {
            0..3 => Self::memoryless(between(0.002, 0.5)),
            3..6 => Self::bursty(between(0.005, 0.7), between(1.0, 40.0)),
            6..8 => Self::TwoStates {
                loss: [between(0.0003, 0.05), between(0.15, 1.0)],
                ends: [between(0.001, 0.1), between(0.01, 0.5)],
            },
            _ => Self::Spells(Box::new([
                (Self::bursty(between(0.0003, 0.05), between(1.0, 4.0)), between(200.0, 5000.0)),
                (Self::bursty(between(0.05, 0.7), between(1.0, 30.0)), between(50.0, 2000.0)),
            ])),
        }
    }

    /// True where a packet is lost.
    pub fn play(&self, packets: usize, random: &mut Rng) -> Vec<bool> {
        match self {
            Self::TwoStates { loss, ends } => {
                let mut state = usize::from(random.f64() * (ends[0] + ends[1]) < ends[0]);
                let mut next = || {
                    state ^= usize::from(random.f64() < ends[state]);
                    random.f64() < loss[state]
                };
                (0..packets).map(|_| next()).collect()
            }
            Self::Spells(spells) => {
                let mut trace = Vec::new();
                let mut turns = spells.iter().cycle();
                while let Some((channel, mean)) = turns.next().filter(|_| trace.len() < packets) {
                    let length = (-mean * (1.0 - random.f64()).ln()) as usize;
                    trace.extend(channel.play(length.min(packets - trace.len()), random));
                }
                trace
            }
        }
    }
}
