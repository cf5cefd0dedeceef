//! Viewing logs, as people export them.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use braidcast_recommend::{LATEST_SECOND, parse_date};

use super::{Log, LogBuilder};
use crate::table::{Line, TOP_LINES, Table, places};

/// All but the last are needed.
const COLUMNS: [&str; 4] = ["user", "channel", "start", "stop"];
/// In 1973. Smaller numbers are ticks or days, and not Unix time.
const EARLIEST_LIKELY_SECOND: f64 = 1e8;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Viewing logs")]
pub struct Layout {
    /// The file's columns in order, if it names them otherwise or not at all: user,-,channel,start,stop
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true, value_name = "NAMES")]
    pub columns: Vec<String>,
    /// The seconds in one unit of its times, if they are numbers [default: 1]
    #[arg(long, value_name = "SECONDS")]
    pub tick: Option<f64>,
}

impl Layout {
    fn time(&self, text: &str) -> Result<i64> {
        // A comma can only be a decimal one after so many digits, and the fraction is dropped.
        let whole = text.split_once(',').filter(|(whole, _)| whole.len() > 8).map_or(text, |(whole, _)| whole);
        let Some(number) = whole.parse::<f64>().ok().filter(|number| number.is_finite()) else {
            return parse_date(text)
                .with_context(|| format!("{text:?} is neither a number nor a date such as 2026-07-01T18:30:00Z"));
        };
        ensure!(!text.contains(['e', 'E']), "{text} was rounded by a spreadsheet: export the times in full");
        let seconds = number * self.tick.unwrap_or(1.0);
        ensure!(
            seconds.abs() < LATEST_SECOND,
            "{text} is too large for Unix seconds: for milliseconds give --tick 0.001"
        );
        ensure!(
            self.tick.is_some() || seconds >= EARLIEST_LIKELY_SECOND,
            "{text} is too small for Unix seconds: give --tick, with the seconds in one unit"
        );
        Ok(seconds.floor() as i64)
    }

    fn open(&self, path: &Path) -> Result<Table> {
        if self.columns.is_empty() {
            return Table::open(path, |line| places(line.iter(), &COLUMNS, 3).map(Line::Header))?.with_context(|| {
                format!(
                    "none of its first {TOP_LINES} lines names the columns user, channel and start, once each: \
                     say which is which, as in --columns user,-,channel,start,stop"
                )
            });
        }
        let given = places(self.columns.iter().map(String::as_str), &COLUMNS, 3);
        let given = given.context("--columns must name user, channel and start, once each")?;
        let contradicted = Cell::new(false);
        let table = Table::open(path, |line| {
            let start =
                line.get(given[2]?).filter(|cell| line.len() >= self.columns.len() && !cell.trim().is_empty())?.trim();
            contradicted
                .set(places(line.iter(), &COLUMNS[..3], 3).is_some_and(|own| own != given[..3]) || contradicted.get());
            // A damaged first row must not pass for a header.
            let is_like_a_time = start.starts_with(char::is_numeric) || start.matches(char::is_numeric).count() > 2;
            Some(if is_like_a_time { Line::FirstRow(given.clone()) } else { Line::Header(given.clone()) })
        })?;
        ensure!(
            !contradicted.get(),
            "its header names user, channel and start, but in other places than --columns does"
        );
        table.with_context(|| {
            format!("none of its first {TOP_LINES} lines has the {} cells that --columns names", self.columns.len())
        })
    }

    fn read(&self, path: &Path) -> Result<Log> {
        let mut log = LogBuilder::default();
        self.open(path)?.each(|cells| {
            if let Some(missing) = cells[..3].iter().position(|cell| cell.is_empty()) {
                bail!("it has no {}", COLUMNS[missing]);
            }
            let start = self.time(cells[2])?;
            let stop = (!cells[3].is_empty()).then(|| self.time(cells[3])).transpose()?;
            ensure!(stop.is_none_or(|stop| stop >= start), "it stops before it starts");
            log.add(cells[0], cells[1], start, stop);
            Ok(())
        })?;
        Some(log.finish()).filter(|log| !log.rows.is_empty()).context("it has no rows")
    }
}

pub fn read(path: &Path, layout: &Layout) -> Result<Log> {
    ensure!(layout.tick.is_none_or(|tick| tick.is_normal() && tick > 0.0), "--tick must be above 0");
    layout.read(path).with_context(|| format!("cannot read {}", path.display()))
}
