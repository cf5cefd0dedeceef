//! Parses the times in requests and in training logs.

use serde::Deserialize;
use utoipa::ToSchema;

/// Times must lie before this one, in the year 5138. A Unix time in milliseconds lies past it, and so is refused.
pub const LATEST_SECOND: f64 = 1e11;

/// Parses ISO 8601 into Unix seconds. The text is taken as UTC unless it names an offset.
pub fn parse_date(text: &str) -> Option<i64> {
    let pieces = jiff::fmt::temporal::Pieces::parse(text.trim_end_matches(" UTC")).ok()?;
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let offset = pieces.to_numeric_offset().unwrap_or(jiff::tz::Offset::UTC);
    Some(offset.to_timestamp(civil).ok()?.as_second())
}

/// A time, as Unix seconds or as RFC 3339 text.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "a time must be Unix seconds or RFC 3339")]
pub enum Written {
    Seconds(f64),
    Text(String),
}

/// A time in Unix seconds.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Written")]
pub struct Time(pub i64);

impl TryFrom<Written> for Time {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        match written {
            Written::Seconds(seconds) if (0.0..LATEST_SECOND).contains(&seconds) => Ok(Self(seconds as i64)),
            Written::Seconds(seconds) => Err(format!("{seconds} is no time in Unix seconds")),
            Written::Text(text) => match parse_date(&text) {
                Some(seconds) => Written::Seconds(seconds as f64).try_into(),
                None => Err(format!("{text:?} is no time in RFC 3339")),
            },
        }
    }
}
