//! Reads traces of packet loss from files.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// A shorter trace has no room for a block with a history before it and parity after it.
pub const MIN_PACKETS: usize = 200;

pub struct Trace {
    /// One entry for each packet, which is `true` if the packet was lost.
    pub lost: Vec<bool>,
}

impl Trace {
    /// Splits the trace into nine tenths for training and the last tenth for judging.
    pub fn split(mut self) -> (Self, Self) {
        let later = Self { lost: self.lost.split_off(self.lost.len() * 9 / 10) };
        (self, later)
    }
}

/// Reads every file under `paths`. A file has a `0` or a `1` for each packet, and may have white space or commas
/// between them.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Trace>> {
    let read = |path: PathBuf| read_one(&path).with_context(|| format!("cannot read {}", path.display()));
    let traces: Vec<_> = crate::text::files_under(paths)?.into_iter().map(read).collect::<Result<_>>()?;
    ensure!(!traces.is_empty(), "there is no loss trace in the data");
    Ok(traces)
}

fn read_one(path: &Path) -> Result<Trace> {
    let mut text = String::new();
    let mut lost = Vec::new();
    crate::text::open(path)?.read_to_string(&mut text)?;
    for (line, number) in text.lines().zip(1..) {
        for symbol in line.chars().filter(|symbol| !symbol.is_whitespace() && !",;\"".contains(*symbol)) {
            match symbol {
                '0' | '1' => lost.push(symbol == '1'),
                _ => bail!(
                    "line {number} holds {symbol:?}, and a trace has only 0 for a packet that arrived and 1 for a loss"
                ),
            }
        }
    }
    ensure!(lost.len() >= MIN_PACKETS, "it has {} packets, and a trace needs {MIN_PACKETS}", lost.len());
    Ok(Trace { lost })
}
