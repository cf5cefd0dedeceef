//! Simulated links that lose packets.

use fastrand::Rng;

use crate::distributions::log_uniform;

#[derive(Debug, Clone)]
pub enum Channel {
    /// A Gilbert-Elliott channel. Each of its two states has a loss rate, and a probability of leaving the state at
    /// each packet.
    TwoStates { loss: [f64; 2], leave: [f64; 2] },
    /// Two channels that take turns. Each comes with the mean length of its turn, in packets.
    Alternating(Box<[(Channel, f64); 2]>),
}

impl Channel {
    pub fn memoryless(loss: f64) -> Self {
        Self::TwoStates { loss: [loss; 2], leave: [0.5; 2] }
    }

    /// A Gilbert channel: every packet in a burst is lost, and none outside one.
    pub fn bursty(loss: f64, mean_burst: f64) -> Self {
        Self::TwoStates { loss: [0.0, 1.0], leave: [(loss / (1.0 - loss) / mean_burst).min(1.0), 1.0 / mean_burst] }
    }

    /// A link like Wi-Fi: mostly calm, with spells of congestion.
    pub fn congested() -> Self {
        Self::Alternating(Box::new([(Self::bursty(0.002, 1.5), 1500.0), (Self::bursty(0.35, 7.0), 300.0)]))
    }

    /// Draws a channel of any kind, from fibre to a failing radio.
    pub fn random(random: &mut Rng) -> Self {
        let kind = random.u8(..10);
        let mut between = |min, max| log_uniform(random, min, max);
        match kind {
            0..3 => Self::memoryless(between(0.002, 0.5)),
            3..6 => Self::bursty(between(0.005, 0.7), between(1.0, 40.0)),
            6..8 => Self::TwoStates {
                loss: [between(0.0003, 0.05), between(0.15, 1.0)],
                leave: [between(0.001, 0.1), between(0.01, 0.5)],
            },
            _ => Self::Alternating(Box::new([
                (Self::bursty(between(0.0003, 0.05), between(1.0, 4.0)), between(200.0, 5000.0)),
                (Self::bursty(between(0.05, 0.7), between(1.0, 30.0)), between(50.0, 2000.0)),
            ])),
        }
    }

    /// Generates a trace, with `true` for each lost packet.
    pub fn play(&self, packets: usize, random: &mut Rng) -> Vec<bool> {
        match self {
            Self::TwoStates { loss, leave } => {
                let mut state = usize::from(random.f64() * (leave[0] + leave[1]) < leave[0]);
                let mut next = || {
                    state ^= usize::from(random.f64() < leave[state]);
                    random.f64() < loss[state]
                };
                (0..packets).map(|_| next()).collect()
            }
            Self::Alternating(channels) => {
                let mut trace = Vec::new();
                for (channel, mean) in channels.iter().cycle() {
                    if trace.len() >= packets {
                        break;
                    }
                    // The length of a turn is exponentially distributed.
                    let length = (-mean * (1.0 - random.f64()).ln()) as usize;
                    trace.extend(channel.play(length.min(packets - trace.len()), random));
                }
                trace
            }
        }
    }
}
