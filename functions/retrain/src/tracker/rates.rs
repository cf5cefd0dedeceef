use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::table::Table;

/// A sample of nothing would have no logarithm.
const LEAST_MBPS: f64 = 0.05;

/// A log-normal law for the rate that a viewer gets from the internet.
#[derive(Debug, Clone, Copy)]
pub struct Rates {
    pub median_mbps: f64,
    /// The standard deviations of its logarithm: between viewers, and from moment to moment for one.
    pub between: f64,
    pub within: f64,
}

impl Rates {
    /// To the traces that the model's card names.
    pub const FITTED: Self = Self { median_mbps: 1.25, between: 0.71, within: 0.39 };

    /// To every file under `paths` that has the columns `seconds` and `mbps`.
    pub fn fit(paths: &[PathBuf]) -> Result<Self> {
        let mut traces = Vec::new();
        for path in crate::text::files_under(paths)? {
            let logarithms = read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            traces.extend((logarithms.len() > 1).then(|| moments(&logarithms)));
        }
        ensure!(traces.len() > 1, "the data needs at least two bandwidth traces: CSV with the header seconds,mbps");
        let (means, mut spreads): (Vec<f64>, Vec<f64>) = traces.into_iter().unzip();
        spreads.sort_by(f64::total_cmp);
        let (mean, between) = moments(&means);
        Ok(Self { median_mbps: mean.exp(), between, within: spreads[spreads.len() / 2] })
    }
}

fn moments(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt())
}

/// Nothing, for a file without those columns.
fn read(path: &Path) -> Result<Vec<f64>> {
    let Some(mut table) = Table::with_columns(path, &["seconds", "mbps"])? else { return Ok(Vec::new()) };
    let mut logarithms = Vec::new();
    table.each(|cells| {
        let mbps = cells[1].replace(',', ".").parse::<f64>().ok().filter(|mbps| (0.0..1e6).contains(mbps));
        logarithms.push(mbps.with_context(|| format!("{:?} is no rate", cells[1]))?.max(LEAST_MBPS).ln());
        Ok(())
    })?;
    Ok(logarithms)
}
