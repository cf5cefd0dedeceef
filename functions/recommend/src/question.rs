//! The recommender's input, with channels as numbers. Times are Unix seconds.

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;

/// A channel's index in the catalogue. Channels that are not in the catalogue get the numbers after its end.
pub type ChannelId = u32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Viewing {
    pub start: i64,
    pub channel: ChannelId,
}

#[derive(Debug, Clone, Copy)]
pub struct Live {
    pub channel: ChannelId,
    pub viewers: Option<f32>,
}

/// What the recommender is asked: which of the live channels will this viewer watch now?
#[derive(Clone, Copy)]
pub struct Question<'a> {
    /// The viewer's viewings, oldest first. None starts after `now`.
    pub history: &'a [Viewing],
    /// The channels on air, with no duplicates.
    pub live: &'a [Live],
    pub now: i64,
}
