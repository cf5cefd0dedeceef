//! CSV as people export it: any usual separator, columns in any order and letter case, a title, and blank rows.

use std::io::{BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use csv::StringRecord;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header, or the first row, is looked for.
pub const TOP_LINES: usize = 20;
const TOP_BYTES: u64 = 1 << 16;

pub struct Table {
    path: PathBuf,
    reader: csv::Reader<Box<dyn Read>>,
    /// Of each wanted column, if the file has it.
    places: Vec<Option<usize>>,
    /// Of the header, if there is one.
    width: Option<usize>,
}

/// What a line near the top is.
pub enum Line {
    Header(Vec<Option<usize>>),
    FirstRow(Vec<Option<usize>>),
}

/// Where each wanted name stands. `None` unless the first `needed` are there, and none is there twice.
pub fn places<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    wanted: &[&str],
    needed: usize,
) -> Option<Vec<Option<usize>>> {
    let find = |(nth, wanted): (usize, &&str)| {
        let mut found = names.clone().enumerate().filter(|(_, name)| name.trim().eq_ignore_ascii_case(wanted));
        let place = found.next().map(|(place, _)| place);
        (found.next().is_none() && (place.is_some() || nth >= needed)).then_some(place)
    };
    wanted.iter().enumerate().map(find).collect()
}

fn records<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

/// The reader places a record where the one before it ended, which may be blank lines earlier.
fn line_at(path: &Path, byte: u64) -> usize {
    let bytes = crate::text::open(path).into_iter().flat_map(|text| BufReader::new(text).bytes()).map_while(Result::ok);
    let before = bytes.zip(0..).take_while(|(own, at)| *at < byte || b"\r\n".contains(own));
    let mut line = 1;
    let mut previous = 0;
    for (own, _) in before {
        line += usize::from(own == b'\r' || (own == b'\n' && previous != b'\r'));
        previous = own;
    }
    line
}

impl Table {
    /// `None` if no line near the top names them all.
    pub fn with_columns(path: &Path, wanted: &[&str]) -> Result<Option<Self>> {
        Self::open(path, |line| places(line.iter(), wanted, wanted.len()).map(Line::Header))
    }

    /// With whichever separator lets `recognise` know a line soonest.
    pub fn open(path: &Path, recognise: impl Fn(&StringRecord) -> Option<Line>) -> Result<Option<Self>> {
        let mut text = crate::text::open(path)?;
        let mut top = Vec::new();
        text.by_ref().take(TOP_BYTES).read_to_end(&mut top)?;
        let first_with = |separator| {
            let lines = records(&top[..], separator).into_byte_records().take(TOP_LINES).map_while(Result::ok);
            let mut lines = lines.map(StringRecord::from_byte_record_lossy).enumerate();
            lines.find_map(|(nth, line)| Some((nth, separator, line.len(), recognise(&line)?)))
        };
        let Some((nth, separator, width, line)) =
            SEPARATORS.into_iter().filter_map(first_with).min_by_key(|found| found.0)
        else {
            return Ok(None);
        };
        let (places, width, skipped) = match line {
            Line::Header(places) => (places, Some(width), nth + 1),
            Line::FirstRow(places) => (places, None, nth),
        };
        let mut reader = records(Box::new(Cursor::new(top).chain(text)) as Box<dyn Read>, separator);
        reader.byte_records().take(skipped).try_for_each(|line| line.map(drop))?;
        Ok(Some(Self { path: path.into(), reader, places, width }))
    }

    /// Calls `row` with each row's wanted cells, trimmed, and empty where there is none. An error gets its line.
    pub fn each(&mut self, mut row: impl FnMut(&[&str]) -> Result<()>) -> Result<()> {
        let mut record = StringRecord::new();
        let filled = |cell: &str| !cell.trim().is_empty();
        while self.reader.read_record(&mut record)? {
            if record.iter().any(filled) {
                let line = || line_at(&self.path, record.position().map_or(0, csv::Position::byte));
                let is_too_wide = self.width.is_some_and(|width| record.iter().skip(width).any(filled));
                ensure!(
                    !is_too_wide,
                    "line {} has more cells than the header: text that holds the separator needs quotes",
                    line()
                );
                let cell = |place: &Option<usize>| place.and_then(|place| record.get(place)).unwrap_or_default().trim();
                row(&self.places.iter().map(cell).collect::<Vec<_>>()).with_context(|| format!("line {}", line()))?;
            }
        }
        Ok(())
    }
}
