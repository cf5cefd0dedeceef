//! A stream's validated name, and the video key that stands for it.

use std::fmt;

use braidcast_http::{Problem, check_name};

/// A hidden name is never served from the library, so no file has such a key.
const KEY_PREFIX: &str = ".live/";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamName(String);

impl StreamName {
    pub fn new(name: &str) -> Result<Self, Problem> {
        check_name("stream", name)?;
        if name.contains(|letter: char| letter == '/' || letter.is_control()) || [".", ".."].contains(&name) {
            return Err(Problem::bad_request(
                "a stream's name holds no slash or control character, and is not . or ..",
            ));
        }
        Ok(Self(name.into()))
    }

    pub fn of_video_key(key: &str) -> Option<Self> {
        Self::new(key.strip_prefix(KEY_PREFIX)?).ok()
    }

    /// Returns the key that stands for the stream wherever a video's key is used: in tokens, swarms and the cache.
    pub fn video_key(&self) -> String {
        format!("{KEY_PREFIX}{}", self.0)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Shows the name in quotes, for messages.
impl fmt::Display for StreamName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}
