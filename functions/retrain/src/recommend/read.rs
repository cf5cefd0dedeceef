//! Reads viewing logs from CSV files as people export them.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use braidcast_recommend::{LATEST_SECOND, parse_date};

use super::{Log, LogBuilder};
use crate::table::{TOP_LINES, Table, TopLine, column_positions};

const COLUMNS: [&str; 4] = ["user", "channel", "start", "stop"];
/// All the columns but `stop` are required.
const REQUIRED: usize = 3;
const START_COLUMN: usize = 2;
/// This second is in 1973. A smaller number probably counts ticks or days, and is not a Unix time.
const EARLIEST_LIKELY_SECOND: f64 = 1e8;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Viewing logs")]
pub struct Layout {
    /// The file's columns in order, if its header is missing or uses other names. Example: user,-,channel,start,stop
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true, value_name = "NAMES")]
    pub columns: Vec<String>,
    /// The length in seconds of one unit of the file's times, if they are numbers [default: 1]
    #[arg(long, value_name = "SECONDS")]
    pub tick: Option<f64>,
}

impl Layout {
    fn parse_time(&self, text: &str) -> Result<i64> {
        // A comma after more than eight digits must be a decimal comma. The fraction is dropped.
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
            return Table::open(path, |line| column_positions(line.iter(), &COLUMNS, REQUIRED).map(TopLine::Header))?
                .with_context(|| {
                    format!(
                        "none of its first {TOP_LINES} lines names the columns user, channel and start, once each: \
                     say which is which, as in --columns user,-,channel,start,stop"
                    )
                });
        }
        let given = column_positions(self.columns.iter().map(String::as_str), &COLUMNS, REQUIRED);
        let given = given.context("--columns must name user, channel and start, once each")?;
        let is_contradicted = Cell::new(false);
        let table = Table::open(path, |line| {
            let start = line.get(given[START_COLUMN]?)?.trim();
            if line.len() < self.columns.len() || start.is_empty() {
                return None;
            }
            let in_header = column_positions(line.iter(), &COLUMNS[..REQUIRED], REQUIRED);
            if in_header.is_some_and(|in_header| in_header != given[..REQUIRED]) {
                is_contradicted.set(true);
            }
            // The test is loose, so that a first row with a damaged time is not mistaken for a header.
            let looks_like_a_time = start.starts_with(char::is_numeric) || start.matches(char::is_numeric).count() > 2;
            Some(if looks_like_a_time { TopLine::FirstRow(given.clone()) } else { TopLine::Header(given.clone()) })
        })?;
        ensure!(
            !is_contradicted.get(),
            "its header names user, channel and start, but in other places than --columns does"
        );
        table.with_context(|| {
            format!("none of its first {TOP_LINES} lines has the {} cells that --columns names", self.columns.len())
        })
    }

    fn read(&self, path: &Path) -> Result<Log> {
        let mut log = LogBuilder::default();
        self.open(path)?.for_each_row(|cells| {
            if let Some(missing) = cells[..REQUIRED].iter().position(|cell| cell.is_empty()) {
                bail!("it has no {}", COLUMNS[missing]);
            }
            let &[user, channel, start, stop] = cells else { unreachable!("there is a cell for each of the columns") };
            let start = self.parse_time(start)?;
            let stop = if stop.is_empty() { None } else { Some(self.parse_time(stop)?) };
            ensure!(stop.is_none_or(|stop| stop >= start), "it stops before it starts");
            log.add(user, channel, start, stop);
            Ok(())
        })?;
        let log = log.finish();
        ensure!(!log.rows.is_empty(), "it has no rows");
        Ok(log)
    }
}

pub fn read(path: &Path, layout: &Layout) -> Result<Log> {
    ensure!(layout.tick.is_none_or(|tick| tick.is_normal() && tick > 0.0), "--tick must be above 0");
    layout.read(path).with_context(|| format!("cannot read {}", path.display()))
}
