//! Infers from a log which channels were on air at any moment. It looks at later rows too, so it is used only to choose
//! candidates and negative examples.

use braidcast_recommend::{ChannelId, DAY, HOUR, Live};
use fastrand::Rng;
use foldhash::HashMap;

use super::log::Row;

/// If a viewing has no stop time, its channel counts as on air for this long before and after its start.
const START_MARGIN: i64 = 3 * HOUR;
/// If it has a stop time, the channel counts as on air for this long before and after the viewing. Without this margin,
/// a channel with no viewers would be on air only when it is about to be chosen.
const VIEWING_MARGIN: i64 = HOUR / 2;
/// A viewing without a stop time is taken to last this long.
const USUAL_VIEWING: i64 = HOUR;
/// No viewing counts towards a channel's audience for longer than this.
const LONGEST_VIEWING: i64 = 8 * HOUR;
/// Spans are indexed by slots of this length.
const SLOT: i64 = 4 * HOUR;

/// A stretch of time during which a channel was on air.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    channel: ChannelId,
    after: i64,
    until: i64,
}

pub struct Airtime<'a> {
    rows: &'a [Row],
    /// The spans that overlap each slot, sorted by channel.
    slots: HashMap<i64, Vec<Span>>,
}

impl<'a> Airtime<'a> {
    pub fn of(rows: &'a [Row]) -> Self {
        let span = |row: &Row| {
            let margin = if row.stop.is_some() { VIEWING_MARGIN } else { START_MARGIN };
            Span {
                channel: row.channel,
                after: row.start - margin,
                until: row.stop.unwrap_or(row.start).min(row.start + DAY) + margin,
            }
        };
        let mut spans: Vec<Span> = rows.iter().map(span).collect();
        spans.sort_unstable();
        spans.dedup_by(|next, joined| {
            let touches = next.channel == joined.channel && next.after <= joined.until;
            if touches {
                joined.until = joined.until.max(next.until);
            }
            touches
        });
        let mut slots = HashMap::<_, Vec<_>>::default();
        for span in spans {
            for slot in span.after.div_euclid(SLOT)..=span.until.div_euclid(SLOT) {
                slots.entry(slot).or_default().push(span);
            }
        }
        Self { rows, slots }
    }

    fn spans_near(&self, time: i64) -> &[Span] {
        self.slots.get(&time.div_euclid(SLOT)).map_or(&[], |spans| spans)
    }

    fn rows_starting(&self, from: i64, before: i64) -> &[Row] {
        let at = |time| self.rows.partition_point(|row| row.start < time);
        &self.rows[at(from)..at(before)]
    }

    /// Returns the channels on air at `time`, sorted by ID. Only viewers who started before `time` are counted.
    pub fn live(&self, time: i64) -> Vec<Live> {
        let on_air = self.spans_near(time).iter().filter(|span| span.after < time && time <= span.until);
        let mut live: Vec<_> = on_air.map(|span| Live { channel: span.channel, viewers: Some(0.0) }).collect();
        let is_watching = |row: &&Row| row.stop.map_or(row.start + USUAL_VIEWING >= time, |stop| stop > time);
        for row in self.rows_starting(time - LONGEST_VIEWING, time).iter().filter(is_watching) {
            if let Ok(index) = live.binary_search_by_key(&row.channel, |live| live.channel) {
                live[index].viewers = live[index].viewers.map(|viewers| viewers + 1.0);
            }
        }
        live
    }

    /// Draws uniformly from the channels on air at `time`, which must be the start of one of the rows.
    pub fn any_channel(&self, time: i64, random: &mut Rng) -> ChannelId {
        let mut spans = std::iter::repeat_with(|| random.choice(self.spans_near(time))).map_while(|span| span);
        spans.find(|span| span.after < time && time <= span.until).expect("the row's own channel is on air").channel
    }

    /// Returns the viewings that started near `time`. Drawing from them gives channels that were on air, weighted by
    /// popularity.
    pub fn viewings_around(&self, time: i64) -> &[Row] {
        self.rows_starting(time - VIEWING_MARGIN, time + VIEWING_MARGIN)
    }
}
