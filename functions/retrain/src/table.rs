//! Reads CSV as people export it: with any usual separator, with columns in any order and letter case, and perhaps with
//! a title or blank rows.

use std::io::{BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use csv::StringRecord;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header, or the first row, must be within this many lines of the top.
pub const TOP_LINES: usize = 20;
const TOP_BYTES: u64 = 1 << 16;

pub struct Table {
    path: PathBuf,
    reader: csv::Reader<Box<dyn Read>>,
    /// The position of each wanted column, if the file has it.
    positions: Vec<Option<usize>>,
    /// The number of cells in the header, if there is one.
    width: Option<usize>,
}

/// The line at which a table starts. Both variants hold the position of each wanted column.
pub enum TopLine {
    Header(Vec<Option<usize>>),
    FirstRow(Vec<Option<usize>>),
}

/// Finds each of `wanted` among `names`. Returns `None` if one appears twice, or if any of the first `required` is
/// missing.
pub fn column_positions<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    wanted: &[&str],
    required: usize,
) -> Option<Vec<Option<usize>>> {
    let mut positions = Vec::new();
    for (nth, wanted) in wanted.iter().enumerate() {
        let mut found = names.clone().enumerate().filter(|(_, name)| name.trim().eq_ignore_ascii_case(wanted));
        let position = found.next().map(|(position, _)| position);
        let is_repeated = found.next().is_some();
        if is_repeated || (position.is_none() && nth < required) {
            return None;
        }
        positions.push(position);
    }
    Some(positions)
}

fn csv_reader<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

/// Returns the line number of the record at `offset`. The CSV reader gives the offset at which the previous record
/// ended, so any blank lines after that offset are counted too.
fn line_at(path: &Path, offset: u64) -> usize {
    let bytes = crate::text::open(path).into_iter().flat_map(|text| BufReader::new(text).bytes()).map_while(Result::ok);
    let before = bytes.zip(0..).take_while(|(byte, at)| *at < offset || b"\r\n".contains(byte));
    let mut line = 1;
    let mut previous = 0;
    for (byte, _) in before {
        line += usize::from(byte == b'\r' || (byte == b'\n' && previous != b'\r'));
        previous = byte;
    }
    line
}

impl Table {
    /// Returns `None` if no line near the top names all the `wanted` columns.
    pub fn with_columns(path: &Path, wanted: &[&str]) -> Result<Option<Self>> {
        Self::open(path, |line| column_positions(line.iter(), wanted, wanted.len()).map(TopLine::Header))
    }

    /// Tries each separator, and uses the one with which `recognise` accepts the earliest line.
    pub fn open(path: &Path, recognise: impl Fn(&StringRecord) -> Option<TopLine>) -> Result<Option<Self>> {
        let mut text = crate::text::open(path)?;
        let mut top = Vec::new();
        text.by_ref().take(TOP_BYTES).read_to_end(&mut top)?;
        let first_with = |separator| {
            let lines = csv_reader(&top[..], separator).into_byte_records().take(TOP_LINES).map_while(Result::ok);
            let mut lines = lines.map(StringRecord::from_byte_record_lossy).enumerate();
            lines.find_map(|(nth, line)| Some((nth, separator, line.len(), recognise(&line)?)))
        };
        let Some((nth, separator, width, line)) =
            SEPARATORS.into_iter().filter_map(first_with).min_by_key(|found| found.0)
        else {
            return Ok(None);
        };
        let (positions, width, skipped) = match line {
            TopLine::Header(positions) => (positions, Some(width), nth + 1),
            TopLine::FirstRow(positions) => (positions, None, nth),
        };
        let mut reader = csv_reader(Box::new(Cursor::new(top).chain(text)) as Box<dyn Read>, separator);
        for line in reader.byte_records().take(skipped) {
            line?;
        }
        Ok(Some(Self { path: path.into(), reader, positions, width }))
    }

    /// Calls `row` with the wanted cells of each row, trimmed. A missing cell is empty. Errors are given the line
    /// number.
    pub fn for_each_row(&mut self, mut row: impl FnMut(&[&str]) -> Result<()>) -> Result<()> {
        let mut record = StringRecord::new();
        let is_filled = |cell: &str| !cell.trim().is_empty();
        while self.reader.read_record(&mut record)? {
            if record.iter().any(is_filled) {
                let line = || line_at(&self.path, record.position().map_or(0, csv::Position::byte));
                let is_too_wide = self.width.is_some_and(|width| record.iter().skip(width).any(is_filled));
                ensure!(
                    !is_too_wide,
                    "line {} has more cells than the header: text that holds the separator needs quotes",
                    line()
                );
                let cell = |position: &Option<usize>| {
                    position.and_then(|position| record.get(position)).unwrap_or_default().trim()
                };
                row(&self.positions.iter().map(cell).collect::<Vec<_>>())
                    .with_context(|| format!("line {}", line()))?;
            }
        }
        Ok(())
    }
}
