//! Viewing logs, as people export them.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use braidcast_recommend::{LATEST_SECOND, parse_date};
use csv::StringRecord;

use super::{Log, LogBuilder};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header, or the first row, is looked for.
const TOP_LINES: usize = 20;
const TOP_BYTES: u64 = 1 << 16;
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

#[derive(Clone, Copy)]
struct Columns {
    user: usize,
    channel: usize,
    start: usize,
    stop: Option<usize>,
}

impl Columns {
    fn named<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Option<Self> {
        let find = |wanted: &str| {
            let mut found = names.clone().enumerate().filter(|(_, name)| name.trim().eq_ignore_ascii_case(wanted));
            found.next().filter(|_| found.next().is_none()).map(|(place, _)| place)
        };
        Some(Self { user: find("user")?, channel: find("channel")?, start: find("start")?, stop: find("stop") })
    }
}

fn records(text: impl Read, separator: u8) -> csv::Reader<impl Read> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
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

    /// The separator, the columns, and how many records come before the rows.
    fn discover(&self, top: &[u8]) -> Result<(u8, Columns, usize)> {
        let given = Columns::named(self.columns.iter().map(String::as_str));
        ensure!(given.is_some() || self.columns.is_empty(), "--columns must name user, channel and start, once each");
        let opening = |record: &StringRecord| match given {
            // Titles and headers have no digit at the start of a time's place. A damaged first row must not pass for one.
            Some(columns) => record
                .get(columns.start)?
                .trim()
                .starts_with(|first: char| first.is_ascii_digit())
                .then_some((columns, 0)),
            None => Some((Columns::named(record.iter())?, 1)),
        };
        let first_with = |separator| {
            let lines = records(top, separator).into_byte_records().take(TOP_LINES).map_while(Result::ok);
            lines.map(StringRecord::from_byte_record_lossy).enumerate().find_map(|(nth, record)| {
                opening(&record)
                    .filter(|_| record.len() >= self.columns.len())
                    .map(|(columns, header)| (separator, columns, nth + header))
            })
        };
        match SEPARATORS.into_iter().filter_map(first_with).min_by_key(|(_, _, skipped)| *skipped) {
            Some(found) => Ok(found),
            None if given.is_some() => {
                bail!("none of its first {TOP_LINES} lines has {} columns and a time in `start`", self.columns.len())
            }
            None => bail!(
                "none of its first {TOP_LINES} lines names the columns user, channel and start, once each: \
                 say which is which, as in --columns user,-,channel,start,stop"
            ),
        }
    }

    fn add(&self, record: &StringRecord, columns: Columns, log: &mut LogBuilder) -> Result<()> {
        let cell = |place: usize| record.get(place).map(str::trim).filter(|text| !text.is_empty());
        let needed = |name, place| cell(place).with_context(|| format!("it has no {name}"));
        let (user, channel) = (needed("user", columns.user)?, needed("channel", columns.channel)?);
        let start = self.time(needed("start", columns.start)?)?;
        let stop = columns.stop.and_then(cell).map(|text| self.time(text)).transpose()?;
        ensure!(stop.is_none_or(|stop| stop >= start), "it stops before it starts");
        log.add(user, channel, start, stop);
        Ok(())
    }
}

pub fn read(path: &Path, layout: &Layout) -> Result<Log> {
    ensure!(layout.tick.is_none_or(|tick| tick.is_normal() && tick > 0.0), "--tick must be above 0");
    read_rows(path, layout).with_context(|| format!("cannot read {}", path.display()))
}

fn read_rows(path: &Path, layout: &Layout) -> Result<Log> {
    let (mut text, mut top) = (crate::text::open(path)?, Vec::new());
    text.by_ref().take(TOP_BYTES).read_to_end(&mut top)?;
    let (separator, columns, skipped) = layout.discover(&top)?;
    let (mut reader, mut record, mut log) =
        (records(top.chain(text), separator), StringRecord::new(), LogBuilder::default());
    let mut widest = layout.columns.len();
    for line in reader.byte_records().take(skipped) {
        widest = layout.columns.len().max(line?.len());
    }
    while reader.read_record(&mut record)? {
        let (line, filled) = (record.position().map_or(0, csv::Position::line), |cell: &str| !cell.trim().is_empty());
        if record.iter().any(filled) {
            let is_too_wide = layout.columns.is_empty() && record.iter().skip(widest).any(filled);
            ensure!(
                !is_too_wide,
                "line {line} has more cells than the header: a name that holds the separator needs quotes"
            );
            layout.add(&record, columns, &mut log).with_context(|| format!("line {line}"))?;
        }
    }
    let log = log.finish();
    ensure!(!log.rows.is_empty(), "it has no rows");
    Ok(log)
}
