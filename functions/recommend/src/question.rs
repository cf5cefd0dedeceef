/// Times are Unix seconds.
pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;

/// A place in the catalogue. Channels that it does not hold are numbered on from its end.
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

/// What will this viewer watch now?
#[derive(Clone, Copy)]
pub struct Question<'a> {
    /// Oldest first, and none after `now`.
    pub history: &'a [Viewing],
    /// Each channel once.
    pub live: &'a [Live],
    pub now: i64,
}
