//! Keeps parity within its share of the bytes sent.

/// The price of parity when no credit is saved.
const HIGHEST_PRICE: f64 = 0.5;
/// The price of parity when the savings are full.
const LOWEST_PRICE: f64 = 0.003;
/// Savings never exceed what this many packets earn.
const MAX_SAVED_PACKETS: f64 = 100_000.0;
/// Savings never exceed this share of all that has been earned.
const MAX_SAVED_SHARE: f64 = 0.5;
/// A stream may always keep what this many packets earn. Otherwise a new one could not afford its first parity.
const ALWAYS_SAVED_PACKETS: f64 = 100.0;

/// Source packets earn credit and parity packets spend it, so parity never exceeds its share of the bytes sent.
///
/// Losses come in spells, so credit is saved while the link is calm. The price of parity falls exponentially as the
/// savings grow. That is the usual threshold for the online knapsack problem.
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

    fn max_savings(&self) -> f64 {
        self.earned * MAX_SAVED_SHARE.min(MAX_SAVED_PACKETS / self.packets)
    }

    /// Adds the credit that one source packet of this size earns.
    pub fn earn(&mut self, bytes: usize) {
        let income = self.overhead * bytes as f64;
        self.packets += 1.0;
        self.earned += income;
        let always_saved = self.earned * (ALWAYS_SAVED_PACKETS / self.packets);
        self.credit = (self.credit + income).min(self.max_savings().max(always_saved));
    }

    /// Returns how many lost packets a parity packet must be expected to recover, to be worth sending now.
    pub fn price(&self) -> f32 {
        let saved = (self.credit / self.max_savings().max(f64::MIN_POSITIVE)).min(1.0);
        (HIGHEST_PRICE * (LOWEST_PRICE / HIGHEST_PRICE).powf(saved)) as f32
    }

    /// Pays for as many of `wanted` packets as it can, and returns how many.
    pub fn buy(&mut self, wanted: usize, bytes_each: usize) -> usize {
        let count = wanted.min((self.credit / bytes_each as f64) as usize);
        self.credit -= (count * bytes_each) as f64;
        count
    }
}
