//! The distribution of viewers' internet rates, fitted to bandwidth traces.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::table::Table;

/// Lower samples are raised to this, because 0 has no logarithm.
const MIN_MBPS: f64 = 0.05;

/// A log-normal distribution of the rate that a viewer gets from the internet.
#[derive(Debug, Clone, Copy)]
pub struct Rates {
    pub median_mbps: f64,
    /// The standard deviation of the rate's logarithm between viewers.
    pub between: f64,
    /// The standard deviation of the rate's logarithm over time, for one viewer.
    pub within: f64,
}

impl Rates {
    /// The fit to the traces that the model card names.
    pub const FITTED: Self = Self { median_mbps: 1.25, between: 0.71, within: 0.39 };

    /// Fits to every file under `paths` that has the columns `seconds` and `mbps`.
    pub fn fit(paths: &[PathBuf]) -> Result<Self> {
        let mut traces = Vec::new();
        for path in crate::text::files_under(paths)? {
            let logarithms = read_log_rates(&path).with_context(|| format!("cannot read {}", path.display()))?;
            if logarithms.len() > 1 {
                traces.push(mean_and_deviation(&logarithms));
            }
        }
        ensure!(traces.len() > 1, "the data needs at least two bandwidth traces: CSV with the header seconds,mbps");
        let (means, mut spreads): (Vec<f64>, Vec<f64>) = traces.into_iter().unzip();
        spreads.sort_by(f64::total_cmp);
        let (mean, between) = mean_and_deviation(&means);
        Ok(Self { median_mbps: mean.exp(), between, within: spreads[spreads.len() / 2] })
    }
}

fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64;
    (mean, variance.sqrt())
}

/// Returns the logarithm of each rate in a file. The list is empty if the file lacks the two columns.
fn read_log_rates(path: &Path) -> Result<Vec<f64>> {
    let Some(mut table) = Table::with_columns(path, &["seconds", "mbps"])? else { return Ok(Vec::new()) };
    let mut logarithms = Vec::new();
    table.for_each_row(|cells| {
        let mbps = cells[1].replace(',', ".").parse::<f64>().ok().filter(|mbps| (0.0..1e6).contains(mbps));
        logarithms.push(mbps.with_context(|| format!("{:?} is no rate", cells[1]))?.max(MIN_MBPS).ln());
        Ok(())
    })?;
    Ok(logarithms)
}
