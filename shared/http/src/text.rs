//! Validates names and numbers from callers, escapes paths, and makes random secrets.

use std::fmt::Display;
use std::ops::RangeInclusive;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Problem;
use crate::limits::MAX_NAME_BYTES;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Percent-encodes a path, and leaves its slashes as they are.
pub fn escape_path(path: &str) -> impl Display {
    utf8_percent_encode(path, ESCAPED)
}

pub fn check_name(what: &str, name: &str) -> Result<(), Problem> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err(Problem::bad_request(format_args!("a {what} is named by 1 to {MAX_NAME_BYTES} bytes, not {}", name.len())))
}

pub fn check_range<T: PartialOrd + Display>(what: &str, value: T, range: RangeInclusive<T>) -> Result<(), Problem> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Problem::bad_request(format_args!("{what} must be from {} to {}, not {value}", range.start(), range.end())))
}

/// Returns 128 random bits in hex.
pub fn random_secret() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has random numbers");
    hex::encode(bytes)
}
