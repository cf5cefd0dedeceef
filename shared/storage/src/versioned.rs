//! Records that users keep from one release to the next: JSON objects whose first field is `format`.
//!
//! A record from a later release is never misread and never overwritten. Reading it alone is an error, and reading a
//! list skips it.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Record, Result, StoreError};

pub trait Versioned: Serialize + DeserializeOwned {
    /// The format that is written. Every earlier one must still be read.
    const FORMAT: u32;

    fn encode(&self) -> Vec<u8> {
        #[derive(Serialize)]
        struct WithFormat<'a, T> {
            format: u32,
            #[serde(flatten)]
            fields: &'a T,
        }
        serde_json::to_vec(&WithFormat { format: Self::FORMAT, fields: self }).expect("plain data serializes")
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let damaged = || StoreError::unavailable("a record is damaged");
        if format_of(bytes).ok_or_else(damaged)? > Self::FORMAT {
            return Err(StoreError::unavailable("a record was written by a later release of Braidcast"));
        }
        serde_json::from_slice(bytes).map_err(|_| damaged())
    }

    /// Skips the records that this release cannot read.
    fn decode_readable(records: &[Record]) -> Vec<Self> {
        records.iter().filter_map(|record| Self::decode(&record.value).ok()).collect()
    }
}

fn format_of(bytes: &[u8]) -> Option<u32> {
    let digits = bytes.strip_prefix(br#"{"format":"#)?.split(|byte| !byte.is_ascii_digit()).next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, serde::Deserialize)]
    struct Note {
        text: String,
    }

    impl Versioned for Note {
        const FORMAT: u32 = 2;
    }

    #[test]
    fn earlier_formats_are_read_and_later_ones_are_refused() {
        let note = Note { text: "a".into() };
        assert_eq!(note.encode(), br#"{"format":2,"text":"a"}"#);
        assert_eq!(Note::decode(br#"{"format":1,"text":"a"}"#).unwrap(), note);
        assert!(Note::decode(br#"{"format":10,"text":"a"}"#).unwrap_err().to_string().contains("later release"));
        assert!(Note::decode(br#"{"text":"a"}"#).unwrap_err().to_string().contains("damaged"));
    }
}
