//! Tables of measurements, printed as Markdown or JSON.

use std::fmt;

/// A table of measurements.
pub struct Figures {
    pub columns: &'static [&'static str],
    pub rows: Vec<(String, Vec<f64>)>,
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// NaN stands for what was not measured.
fn cell(value: Option<&f64>) -> String {
    match value.filter(|value| !value.is_nan()) {
        None => String::new(),
        Some(value) if *value >= 100.0 || value.fract() == 0.0 => format!("{value:.0}"),
        Some(value @ ..=1.0) => format!("{value:.3}"),
        Some(value) => format!("{value:.2}"),
    }
}

impl Figures {
    pub fn new(columns: &'static [&'static str]) -> Self {
        Self { columns, rows: Vec::new() }
    }

    pub fn row(&mut self, name: impl Into<String>, values: impl IntoIterator<Item = f64>) {
        self.rows.push((name.into(), values.into_iter().collect()));
    }

    /// Adds a row that holds each column's median over the runs.
    pub fn add(&mut self, name: impl Into<String>, runs: &[Vec<f64>]) {
        let medians = (0..self.columns.len()).map(|column| median(runs.iter().map(|run| run[column]).collect()));
        self.row(name, medians);
    }

    pub fn to_json(&self) -> serde_json::Value {
        let row =
            |values: &[f64]| self.columns.iter().copied().zip(values.iter().copied()).collect::<serde_json::Value>();
        self.rows.iter().map(|(name, values)| (name.as_str(), row(values))).collect()
    }
}

/// Prints a Markdown table that also lines up in a terminal.
impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width = self.rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let widths = self.columns.iter().map(|column| column.chars().count().max(5)).enumerate();
        let mut line = |name: &str, text: &dyn Fn(usize, usize) -> String| {
            let cells = widths.clone().map(|(column, width)| format!(" {:>width$} |", text(column, width)));
            writeln!(f, "| {name:width$} |{}", cells.collect::<String>())
        };
        line("", &|column, _| self.columns[column].into())?;
        line(&"-".repeat(width), &|_, width| "-".repeat(width - 1) + ":")?;
        for (name, values) in &self.rows {
            line(name, &|column, _| cell(values.get(column)))?;
        }
        Ok(())
    }
}
