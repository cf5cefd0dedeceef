/// The price with nothing saved, and with all that may be.
const DEAREST: f64 = 0.5;
const CHEAPEST: f64 = 0.003;
/// Savings stop growing at the earnings of this many packets, and at this share of all earnings so far.
const SAVED_PACKETS: f64 = 100_000.0;
const SAVED_SHARE: f64 = 0.5;

/// Source earns credit and parity spends it, so parity never exceeds its share of all that was sent.
///
/// Losses come in spells, so credit is saved while the link is calm. The price of parity falls exponentially as the
/// savings grow, which is the usual threshold for filling a knapsack without knowing what comes next.
pub struct Budget {
    overhead: f64,
    packets: f64,
    earned: f64,
    credit: f64,
}

impl Budget {
    pub fn new(overhead: f32) -> Self {
        Self { overhead: overhead.into(), packets: 0.0, earned: 0.0, credit: 0.0 }
    }

    fn most_saved(&self) -> f64 {
        self.earned * SAVED_SHARE.min(SAVED_PACKETS / self.packets)
    }

    /// For one source packet.
    pub fn earn(&mut self, bytes: usize) {
        let income = self.overhead * bytes as f64;
        self.packets += 1.0;
        self.earned += income;
        // A young stream may keep all, or it could not afford its first parity.
        self.credit = (self.credit + income).min(self.most_saved().max(self.earned * (100.0 / self.packets)));
    }

    /// How many packets a parity packet must be expected to recover.
    pub fn price(&self) -> f32 {
        let saved = (self.credit / self.most_saved().max(f64::MIN_POSITIVE)).min(1.0);
        (DEAREST * (CHEAPEST / DEAREST).powf(saved)) as f32
    }

    /// Pays for as many of `wanted` packets as it can, and returns how many.
    pub fn buy(&mut self, wanted: usize, bytes_each: usize) -> usize {
        let count = wanted.min((self.credit / bytes_each as f64) as usize);
        self.credit -= (count * bytes_each) as f64;
        count
    }
}
