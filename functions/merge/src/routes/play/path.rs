//! Reads the parts of a path under `/v1/play/`.

use braidcast_http::Problem;
use braidcast_media::{Grid, Presentation, Rendition};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::paths::Edition;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct PlayPath {
    /// A viewer token, or `-`.
    pub token: String,
    /// The video's key in unpadded base64url.
    pub video: String,
    pub edition: String,
    /// The name of a quality, of an audio or subtitle track, or `clips`.
    pub rendition: String,
    pub file: String,
}

impl PlayPath {
    pub fn no_such_file(&self) -> Problem {
        Problem::not_found(format_args!("there is no file {:?}", self.file))
    }

    /// The number that the file's name holds before `suffix`.
    pub fn number(&self, suffix: &str) -> Result<u64, Problem> {
        self.file.strip_suffix(suffix).and_then(|number| number.parse().ok()).ok_or_else(|| self.no_such_file())
    }

    /// Finds the path's rendition, given the source's `edition`. If the rendition's settings have changed since the
    /// path was given out, it counts as gone.
    pub fn rendition_in<'a>(
        &self,
        presentation: &'a Presentation,
        edition: &Edition,
        key: &str,
    ) -> Result<&'a Rendition, Problem> {
        match presentation.named(&self.rendition) {
            Some(rendition) if edition.with(rendition).is(&self.edition) => Ok(rendition),
            Some(_) => Err(Problem::gone(key)),
            None => Err(Problem::not_found(format_args!("{key:?} has no rendition {:?}", self.rendition))),
        }
    }
}

pub fn check_segment(cuts: &Grid, segment: u64) -> Result<u32, Problem> {
    let count = cuts.segment_count();
    if segment >= count.into() {
        return Err(Problem::not_found(format_args!(
            "segment {segment} is past the end: there are {count}, counted from 0"
        )));
    }
    Ok(segment as u32)
}
