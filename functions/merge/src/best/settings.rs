//! The prices and limits that decide when best renditions are made.

use std::num::NonZeroUsize;

/// CloudFront's first tier, and Lambda at 1,769 MB, in US dollars.
const EGRESS_PRICE: f64 = 0.085;
const CPU_PRICE: f64 = 0.106;
const BUDGET: f64 = 100.0;
const JOBS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

#[derive(Debug, Clone, Copy, clap::Args)]
#[command(next_help_heading = "Best renditions")]
pub struct BestSettings {
    /// What it costs you to send viewers one GB
    #[arg(long, env = "BRAIDCAST_EGRESS_PRICE", value_name = "PRICE", default_value_t = EGRESS_PRICE, value_parser = money)]
    pub egress_price: f64,

    /// What one core costs you for an hour, in the same currency
    #[arg(long, env = "BRAIDCAST_CPU_PRICE", value_name = "PRICE", default_value_t = CPU_PRICE, value_parser = money)]
    pub cpu_price: f64,

    /// The most to spend on best renditions in a calendar month. With 0, only `prepare` makes them
    #[arg(long, env = "BRAIDCAST_BEST_BUDGET", value_name = "AMOUNT", default_value_t = BUDGET, value_parser = money)]
    pub best_budget: f64,

    /// How many ladders of best renditions are worked on at once
    #[arg(long, env = "BRAIDCAST_BEST_JOBS", value_name = "COUNT", default_value_t = JOBS)]
    pub best_jobs: NonZeroUsize,
}

fn money(text: &str) -> Result<f64, &'static str> {
    let amount = text.parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
    amount.ok_or("it must be a number from 0 up, such as 0.05, without a currency")
}

impl Default for BestSettings {
    fn default() -> Self {
        Self { egress_price: EGRESS_PRICE, cpu_price: CPU_PRICE, best_budget: BUDGET, best_jobs: JOBS }
    }
}

impl BestSettings {
    pub fn cost_of_bytes(&self, bytes: f64) -> f64 {
        self.egress_price * bytes / 1e9
    }

    pub fn cost_of_cpu(&self, seconds: f64) -> f64 {
        self.cpu_price * seconds / 3600.0
    }
}
